"""Run SQL on a result directory, whose tables are named EXPERIMENT.TABLE."""

import glob
import logging
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any

import duckdb
from fsspec.implementations.dirfs import DirFileSystem

from pipeline.errors import InputError
from pipeline.results.experiment import Results
from pipeline.storage.result_store import ResultStore

TableName = tuple[str, str]  # the experiment and the table


class _NoGlobFileSystem(DirFileSystem):
    """A remote directory for DuckDB, which would otherwise treat `[`, `*` and `?` in its path as a pattern."""

    protocol = "results"

    def glob(self, path: str, **options: Any) -> list[str]:
        return [self._strip_protocol(path)]


def _quote_path(store: ResultStore, path: str) -> str:
    """Return an SQL string literal that matches exactly this file."""
    name = glob.escape(path) if store.is_local else "results://" + path.removeprefix(store.resolve_path(""))
    return "'" + name.replace("'", "''") + "'"


def _find_referenced_tables(tables: list[TableName], sql: str) -> list[TableName]:
    """Return the tables that `sql` uses, or all if that is unclear. Each one costs a verification of its files.

    >>> _find_referenced_tables([("a", "models"), ("a", "statements"), ("b-a", "models")], 'FROM "A".models')
    [('a', 'models')]
    """
    unquoted = sql.replace('"', "")
    referenced = [
        (name, table)
        for name, table in tables
        if re.search(rf"(?<!\w){re.escape(name)}\s*\.\s*{re.escape(table)}\b", unquoted, re.I)
    ]
    may_use_bare_names = re.search(r"\b(use|search_path|schema)\b", sql, re.I)
    return tables if not referenced or may_use_bare_names else referenced


def _create_views(connection: duckdb.DuckDBPyConnection, results: Results, tables: list[TableName]) -> None:
    connection.execute("ATTACH ':memory:' AS _results; USE _results; DETACH memory; SET enable_progress_bar = false")
    store = results.store
    if not store.is_local:
        root = store.resolve_path("").rstrip("/")
        connection.register_filesystem(_NoGlobFileSystem(root, store.filesystem, skip_instance_cache=True))
    for name in dict(tables):
        if not results[name].finished:
            logging.getLogger("pipeline").warning("note: %s is unfinished", name)
    for name, table in tables:
        schema = '"' + name.replace('"', '""') + '"'
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        if results[name].shard_status.done:
            paths = ", ".join(_quote_path(store, path) for path in results[name].list_files(table))
            source = f"read_parquet([{paths}], hive_partitioning = false, union_by_name = true)"
            connection.execute(f"CREATE VIEW {schema}.{table} AS FROM {source}")


@contextmanager
def execute_query(results: Results, sql: str) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """Verify the files that `sql` reads, and yield the column names and an iterator over the rows of its result."""
    tables = [(name, table) for name, experiment in results.items() for table in experiment.tables]
    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            duckdb.connect(config={"temp_directory": scratch, "autoinstall_known_extensions": False}) as connection,
            # DuckDB's own handling of Ctrl-C can wait for the whole query. So the query runs in another thread,
            # and this one interrupts it.
            ThreadPoolExecutor(1) as query_thread,
        ):
            try:
                _create_views(connection, results, _find_referenced_tables(tables, sql))
                cursor = query_thread.submit(connection.execute, sql).result()
                if cursor is None or not cursor.description:
                    raise InputError("the query is empty")
                rows = chain.from_iterable(iter(lambda: query_thread.submit(cursor.fetchmany, 10_000).result(), []))
                yield [column[0] for column in cursor.description], rows
            finally:
                connection.interrupt()
    except duckdb.Error as error:
        raise InputError(_describe_error(error, results, tables, sql)) from None


def _describe_error(error: duckdb.Error, results: Results, tables: list[TableName], sql: str) -> str:
    """Return the message of a failed query, with the tables that exist and the experiments that have no rows."""
    available = [(name, table) for name, table in tables if results[name].shard_status.done]
    lines = [str(error)]
    if isinstance(error, duckdb.CatalogException):
        incomplete = [(name, "models") for name, table in tables if table == "examples"]
        if re.search(r"\bmodels\b", str(error)):
            lines += [results[name].explain_missing_rows() for name, _ in _find_referenced_tables(incomplete, sql)]
        empty_experiments = dict(pair for pair in _find_referenced_tables(tables, sql) if pair not in available)
        hint = "has no rows yet, because none of its shards is finished; `pipeline run` computes them"
        lines = [*(f"the experiment {name!r} {hint}" for name in empty_experiments), *lines]
    if available:
        names = (f"{name}.{table}" if name.isidentifier() else f'"{name}".{table}' for name, table in available)
        lines.append(f"The tables are {', '.join(names)}")
    return "\n".join(lines)
