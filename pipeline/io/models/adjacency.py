"""Read an adjacency matrix in CSV. A non-zero entry is an edge from the node of its row to the node of its column."""

import csv
import math
import re
from typing import NamedTuple

from pipeline.errors import InputError, error_context
from pipeline.graphs.dag import Dag
from pipeline.io.models.graph_builder import GraphBuilder
from pipeline.io.models.tokens import QUOTED
from pipeline.variables.frame import get_variable_indices, make_default_names, normalize_name, validate_names

_KEYWORD_VALUES = {"": 0.0, "false": 0.0, "true": 1.0}


class _Row(NamedTuple):
    location: str
    cells: list[str]


def read_adjacency_matrix(text: str) -> Dag:
    r"""Parse a square matrix with optional column names and row names. Unnamed nodes are called X1, X2, ...

    >>> read_adjacency_matrix("a,b,c\n0,1,0\n0,0,0\n0,1,0\n")
    Dag(3 nodes: a → b, c → b)
    """
    names, rows = _split_names(_read_rows(text))
    edges: dict[tuple[str, str], str] = {}
    for parent, row in rows.items():
        for child, cell in zip(names, row.cells):
            if cell != "0" and _parse_entry(cell, f"{row.location}, column {child!r}"):
                edges[parent, child] = row.location

    builder = GraphBuilder()
    for name in names:
        builder.add_node(name)
    for (parent, child), location in edges.items():
        if parent == child:
            raise InputError(f"{location}: the diagonal entry of {parent!r} is not 0; a DAG has no self-loops")
        if (child, parent) in edges:
            raise InputError(
                f"{location}: the entries ({parent}, {child}) and ({child}, {parent}) are both non-zero, but a DAG "
                "has no undirected or bidirected edges; keep only the entry in the row of the parent"
            )
        builder.add_edges([parent], "->", [child])
    return builder.build()


def _read_rows(text: str) -> list[_Row]:
    """Split the text into cells. Leading comments are dropped, except for a header that numpy.savetxt wrote."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(" ")]
    # The last two lines hold numbers, whereas the header may contain any delimiter inside a name.
    sample = "".join(re.sub(QUOTED, "", line) for _, line in lines[-2:])
    delimiter = next((candidate for candidate in "\t;," if candidate in sample), " ")

    def split_line(number: int, line: str) -> _Row:
        line = line.strip() if delimiter == " " else line
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        except csv.Error as error:
            raise InputError(f"line {number}: invalid CSV ({error})") from None
        return _Row(f"line {number}", [normalize_name(cell) for cell in cells])

    comment_count = next((index for index, (_, line) in enumerate(lines) if not line.startswith("# ")), 0)
    rows = [split_line(number, line) for number, line in lines[comment_count:]]
    if comment_count and all(map(_is_entry, rows[0].cells)):
        number, comment = lines[comment_count - 1]
        header = split_line(number, comment.removeprefix("# "))
        if len(header.cells) == len(rows) == len(rows[0].cells):
            return [header, *rows]
    return rows


def _split_names(rows: list[_Row]) -> tuple[tuple[str, ...], dict[str, _Row]]:
    """Return the node names in column order, and the entries of each node's row."""
    header, *body = rows
    has_no_header = len(header.cells) == len(rows) and header.cells[0] and all(map(_is_entry, header.cells))
    if has_no_header:
        names, body = make_default_names(len(rows)), rows
    elif body and (len(header.cells) == len(body) or _has_corner_cell(header, body)):
        with error_context(header.location):
            names = validate_names(header.cells[-len(body) :], "the column names")
    else:
        raise InputError(
            f"an adjacency matrix must be square, but this table has {len(header.cells):,} columns and "
            f"{len(body):,} rows below its first line; for a data file, use 'pipeline test' or 'pipeline fit'"
        )

    # R's write.table gives the column of row names no header cell.
    has_row_names = not has_no_header and len(names) + 1 in (len(header.cells), len(body[0].cells))
    expected_count = len(names) + has_row_names
    for row in body:
        if len(row.cells) != expected_count:
            raise InputError(
                f"{row.location}: expected {expected_count:,} cells in this row of the adjacency matrix, "
                f"got {len(row.cells):,}"
            )
    if not has_row_names:
        return names, dict(zip(names, body))
    row_names = _resolve_row_names([row.cells[0] for row in body], names)
    return names, {name: _Row(row.location, row.cells[1:]) for name, row in zip(row_names, body)}


def _has_corner_cell(header: _Row, body: list[_Row]) -> bool:
    """Return whether the first column holds row names. Otherwise a surplus column means that a row is missing."""
    if len(header.cells) != len(body) + 1:
        return False
    labels = [row.cells[0] for row in body]
    return not header.cells[0] or not all(map(_is_entry, labels)) or sorted(labels) == sorted(header.cells[1:])


def _resolve_row_names(labels: list[str], names: tuple[str, ...]) -> tuple[str, ...]:
    """Match row labels to columns by name. The default row numbers of pandas and R match by position."""
    row_numbers = [str(number) for number in range(len(names) + 1)]
    if set(labels) != set(names) and labels in (row_numbers[:-1], row_numbers[1:]):
        return names
    with error_context("the row names of the adjacency matrix must equal its column names"):
        get_variable_indices(dict.fromkeys(names, 0), labels)
        return validate_names(labels, "the row names")


def _parse_number(cell: str) -> float:
    """Return the value of a cell, or NaN if it has none. A decimal comma is accepted."""
    if cell.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[cell.lower()]
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _is_entry(cell: str) -> bool:
    return math.isfinite(_parse_number(cell))


def _parse_entry(cell: str, location: str) -> bool:
    """Return whether a cell denotes an edge."""
    if not _is_entry(cell):
        raise InputError(f"{location}: expected a number in the adjacency matrix, got {cell[:40]!r}; 0 means no edge")
    return _parse_number(cell) != 0
