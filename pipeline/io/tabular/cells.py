"""Convert the typed cells of Arrow and pandas columns to text."""

from math import isnan
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.errors import InputError
from pipeline.numerics.jit import Array


def format_cell(value: Any) -> str:
    r"""Return the text of a cell. 1.0 is `1`, because pandas converts integers to floats when one is missing.

    >>> [format_cell(value) for value in (1.0, 0.5, True, None, float("nan"), b"yes", b"s\xed")]
    ['1', '0.5', 'True', '', '', 'yes', "b's\\xed'"]
    """
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return _format_float(value)
    if isinstance(value, bytes):
        return _format_bytes(value)
    return "" if value is None else str(value)


def _format_float(value: float) -> str:
    if isnan(value):
        return ""
    if value.is_integer():
        return str(int(value))
    float32_value = np.float32(value)  # a value that came from float32 gets the shortest decimal of that type
    return str(float32_value if float(float32_value) == value else value)


def _format_bytes(value: bytes) -> str:
    """Decode printable UTF-8, and return any other value as a Python literal, so that distinct values stay distinct."""
    text = value.decode(errors="backslashreplace")
    return text if text.isprintable() and "\\" not in text else repr(bytes(value))


def encode_cells(cells: Any, column_name: str) -> tuple[list[str], Array]:
    """Dictionary-encode an Arrow array as text.

    Return the texts, and an array (rows,) with the index of each cell's text. The last text is empty and stands for
    null. If `cells` is dictionary-encoded already, the texts include the values that no cell has.
    """
    try:
        dictionary, indices = _encode_dictionary(cells)
        texts = [*map(format_cell, _convert_to_python(dictionary)), ""]
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(
            f"the values of column {column_name!r}, of type {cells.type}, cannot be read as states ({error}); "
            "convert them to UTF-8 text, or leave the column out with --ignore"
        ) from None
    return texts, indices.cast(pa.int32()).fill_null(len(texts) - 1).to_numpy()


def _encode_dictionary(cells: Any) -> tuple[Any, Any]:
    """Return the dictionary and the indices of an Arrow array. Arrow's own kernel lacks some types."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary, cells.indices
    if _is_pandas_extension(cells.type):
        return _encode_dictionary(encode_pandas_column(_convert_to_pandas(cells)))
    if isinstance(cells.type, pa.BaseExtensionType):
        dictionary, indices = _encode_dictionary(cells.storage)
        return cells.type.wrap_array(dictionary), indices
    if pa.types.is_nested(cells.type):
        raise ValueError("they are lists or records")
    return _encode_dictionary(cells.dictionary_encode())


def _is_pandas_extension(arrow_type: Any) -> bool:
    """Test for periods and intervals, whose Arrow storage is an ordinal or a record and not the value."""
    return isinstance(arrow_type, pa.BaseExtensionType) and arrow_type.extension_name.startswith("pandas.")


def _convert_to_pandas(cells: Any) -> Any:
    return cells.type.to_pandas_dtype().__from_arrow__(cells)


def _convert_to_python(values: Any) -> Any:
    return _convert_to_pandas(values) if _is_pandas_extension(values.type) else values.to_pylist()


def encode_pandas_column(column: Any) -> Any:
    """Convert a pandas column to an Arrow dictionary array of text. A categorical keeps all its categories."""
    import pandas

    if isinstance(column.dtype, pandas.CategoricalDtype):
        codes, values = column.array.codes, column.dtype.categories
    else:
        if column.dtype == object:  # pandas would take True and 1 as one value
            column = column.map(format_cell, na_action="ignore").astype(object)
        codes, values = pandas.factorize(column)
    texts = [format_cell(value).encode(errors="backslashreplace") for value in values]
    return pa.DictionaryArray.from_arrays(codes, pa.array(texts, pa.string()), mask=codes < 0)
