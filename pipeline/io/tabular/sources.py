"""The common interface of data sources, and the typed sources: Parquet files and in-memory tables."""

import logging
import re
import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.io.tabular.cells import encode_pandas_column
from pipeline.io.tabular.dataset import Dataset
from pipeline.numerics.jit import Array
from pipeline.variables.frame import normalize_name

BATCH_ROW_COUNT = 2**18
_INDEX_COLUMN = re.compile(r"__index_level_[0-9]+__|__null_dask_index__")  # the unnamed index of pandas or Dask

BatchReader = Callable[[Sequence[int], int], Iterator[Sequence[Any]]]


@dataclass(frozen=True)
class Source:
    """A file or table whose header is known.

    Attributes
    ----------
    name
        The path, or a name such as "table 1".
    column_names
        One name for each column; empty if the column has none.
    iter_batches
        Takes column indices, and yields one Arrow array for each of them, batch by batch. Call it only once.
    read_head
        Takes a column index and a row count of at most `head_row_count`, and returns the column's first cells.
    head_row_count
        The number of rows that `read_head` can return.
    categorical_indices
        The columns whose type declares their states. The dictionary of each array holds those states.
    has_named_axes
        Whether the source is a pandas data frame whose index and columns both have a name, as `pandas.crosstab` gives.
    counts
        (rows,) the counts of a source that was read with a counts column before.
    header_location
        The prefix of a message about the header, such as "line 3: ".
    find_line
        Takes a column index and a text, and returns the line of the first such cell. None unless the source is text.
    """

    name: str
    column_names: Sequence[str]
    iter_batches: Callable[[Sequence[int]], Iterator[Sequence[Any]]]
    read_head: Callable[[int, int], Any]
    head_row_count: int
    categorical_indices: Collection[int] = ()
    has_named_axes: bool = False
    counts: Array | None = None
    header_location: str = ""
    find_line: Callable[[int, str], int | None] | None = None

    @property
    def is_text(self) -> bool:
        return self.find_line is not None

    def locate_cell(self, column_index: int, text: str) -> str:
        """Return the prefix of a message about the first cell with this text, such as "line 7: "."""
        line = self.find_line and self.find_line(column_index, text)
        return f"line {line}: " if line else ""


def log_note(source_name: str, message: str) -> None:
    """Tell the user how a source was interpreted."""
    logging.getLogger("pipeline").warning("note: %s: %s", source_name, message)


def open_parquet(path: str) -> Source:
    from pyarrow.parquet import ParquetFile, read_schema

    def make_error(error: Exception) -> InputError:
        return InputError(f"this Parquet file is truncated or corrupt ({error})")

    def iter_batches(indices: Sequence[int], batch_size: int) -> Iterator[Sequence[Any]]:
        names = [schema.field(index).name for index in indices]
        try:
            for batch in file.iter_batches(batch_size, columns=names):
                yield [_decode_intervals(batch[name]) if name in interval_names else batch[name] for name in names]
        except (pa.ArrowException, OSError) as error:
            raise make_error(error) from None

    try:
        _register_pandas_types(read_schema(path))
        file = ParquetFile(path, page_checksum_verification=True)
    except (pa.ArrowException, OSError) as error:
        raise make_error(error) from None
    schema = file.schema_arrow
    interval_names = {column.path for column in file.schema if column.converted_type == "INTERVAL"}
    return _make_arrow_source(path, schema, iter_batches, file.metadata.num_rows)


def open_parquet_directory(path: str) -> Source:
    """Open the Parquet files of one table, as Dask and Spark write them. A subdirectory `NAME=VALUE` adds a column."""
    from pyarrow import dataset
    from pyarrow.parquet import read_schema

    def make_error(error: Exception) -> InputError:
        return InputError(f"this directory cannot be read as the Parquet files of one table ({error})")

    def iter_batches(indices: Sequence[int], batch_size: int) -> Iterator[Sequence[Any]]:
        names = [table.schema.field(index).name for index in indices]
        try:
            yield from (batch.columns for batch in table.to_batches(columns=names, batch_size=batch_size) if len(batch))
        except (pa.ArrowException, OSError) as error:
            raise make_error(error) from None

    file_format = dataset.ParquetFileFormat(page_checksum_verification=True)
    try:
        files = dataset.dataset(path, format=file_format).files
        if not files:
            raise InputError("this directory has no Parquet files")
        _register_pandas_types(read_schema(files[0]))
        first_schema, *other_schemas = map(read_schema, files)
        for file, schema in zip(files[1:], other_schemas):
            if set(schema.names) != set(first_schema.names):
                raise InputError(f"{file} and {files[0]} have different columns; name the files one by one")
        # Partition values stay text, so that 01 is not read as 1.
        keys = dataset.dataset(path, format=file_format, partitioning="hive").schema.names[len(first_schema) :]
        partitioning = dataset.partitioning(pa.schema([(key, pa.string()) for key in keys]), flavor="hive")
        schema = pa.unify_schemas([first_schema, *other_schemas, partitioning.schema], promote_options="permissive")
        table = dataset.dataset(path, schema, format=file_format, partitioning=partitioning)
        return _make_arrow_source(path, schema, iter_batches, table.count_rows())
    except (pa.ArrowException, OSError) as error:
        raise make_error(error) from None


def _register_pandas_types(schema: Any) -> None:
    """Register pandas' period and interval types if the schema has one. Arrow would read a period as an integer."""
    extension_names = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if any(name.startswith(b"pandas.") for name in extension_names):
        import_module("pandas.core.arrays.arrow.extension_types")


def _decode_intervals(cells: Any) -> Any:
    """Convert Parquet's INTERVAL type, which Arrow reads as 12 bytes, to text."""
    encoded = cells.dictionary_encode()
    texts = ["{} months {} days {} ms".format(*struct.unpack("<3I", value)) for value in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


def open_table(name: str, table: Any) -> Source:
    """Open a pandas or Dask data frame, a mapping from names to columns, or a table with the Arrow stream interface."""
    if hasattr(table, "__dask_graph__") and hasattr(table, "iloc"):
        return _open_pandas(name, table.compute())
    if isinstance(table, Mapping) or hasattr(table, "iloc"):
        return _open_pandas(name, table)
    try:
        arrow_table = pa.RecordBatchReader.from_stream(table).read_all()
    except (TypeError, pa.ArrowException):
        raise InputError(
            f"data must be a path, or a pandas, Dask, Polars or Arrow table, got {type(table).__name__}"
        ) from None

    def iter_batches(indices: Sequence[int], batch_size: int) -> Iterator[Sequence[Any]]:
        return (batch.columns for batch in arrow_table.select(indices).to_batches(batch_size))

    return _make_arrow_source(name, arrow_table.schema, iter_batches, len(arrow_table))


def open_dataset(data: Dataset) -> Source:
    """Open rows that were read before, so that they can be selected from or pooled with others."""

    def iter_batches(indices: Sequence[int]) -> Iterator[Sequence[Any]]:
        yield [read_head(index, len(data)) for index in indices]

    def read_head(index: int, row_count: int) -> Any:
        codes = data.codes[index, :row_count]
        return pa.DictionaryArray.from_arrays(codes, data.frame.states[index], mask=codes < 0)

    names = data.frame.names
    return Source(data.source, names, iter_batches, read_head, len(data), range(len(names)), counts=data.counts)


def _make_arrow_source(name: str, schema: Any, read_batches: BatchReader, row_count: int) -> Source:
    """Make a source of all columns but those that store an unnamed index."""
    schema_indices = [index for index, field in enumerate(schema) if not _INDEX_COLUMN.fullmatch(field.name)]
    fields = [schema.field(index) for index in schema_indices]

    def iter_batches(indices: Sequence[int]) -> Iterator[Sequence[Any]]:
        return read_batches([schema_indices[index] for index in indices], BATCH_ROW_COUNT)

    def read_head(index: int, row_count: int) -> Any:
        arrays = []
        for (cells,) in read_batches([schema_indices[index]], row_count):
            arrays.append(cells)
            if sum(map(len, arrays)) >= row_count:
                break
        return pa.chunked_array(arrays)[:row_count]

    column_names = [normalize_name(field.name) for field in fields]
    categorical_indices = {index for index, field in enumerate(fields) if pa.types.is_dictionary(field.type)}
    return Source(name, column_names, iter_batches, read_head, min(row_count, BATCH_ROW_COUNT), categorical_indices)


def _open_pandas(name: str, table: Any) -> Source:
    import pandas

    try:
        frame = table if isinstance(table, pandas.DataFrame) else pandas.DataFrame(table)
    except ValueError as error:
        raise InputError(f"the columns do not form a table ({error})") from None

    def read_cells(index: int, start: int, stop: int) -> Any:
        column = frame.iloc[start:stop, index]
        return pa.array(column) if isinstance(column.dtype, pandas.ArrowDtype) else encode_pandas_column(column)

    def iter_batches(indices: Sequence[int]) -> Iterator[Sequence[Any]]:
        for start in range(0, len(frame), BATCH_ROW_COUNT):
            yield [read_cells(index, start, start + BATCH_ROW_COUNT) for index in indices]

    def read_head(index: int, row_count: int) -> Any:
        return read_cells(index, 0, row_count)

    def is_categorical(dtype: Any) -> bool:
        if isinstance(dtype, pandas.ArrowDtype):
            return bool(pa.types.is_dictionary(dtype.pyarrow_dtype))
        return isinstance(dtype, pandas.CategoricalDtype)

    return Source(
        name,
        list(map(normalize_name, frame.columns)),
        iter_batches,
        read_head,
        min(len(frame), BATCH_ROW_COUNT),
        {index for index, dtype in enumerate(frame.dtypes) if is_categorical(dtype)},
        has_named_axes=None not in (*frame.index.names, *frame.columns.names),
    )
