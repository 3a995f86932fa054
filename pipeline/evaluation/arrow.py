"""Arrow arrays built directly from NumPy buffers.

`pa.array` is several times slower on large boolean or masked arrays, and it imports pandas in every worker.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.io.models.packed import RaggedBytes
from pipeline.numerics.jit import Array

TEXT = pa.dictionary(pa.int32(), pa.string())


def _pack_validity(valid: Array | None) -> Any:
    return None if valid is None or valid.all() else pa.py_buffer(np.packbits(valid, axis=None, bitorder="little"))


def build_array(values: Array, data_type: pa.DataType, valid: Array | None = None) -> pa.Array:
    """Convert numbers or booleans of any shape to a flat array, which is null where `valid` is false."""
    if data_type == pa.bool_():
        data = np.packbits(values, axis=None, bitorder="little")
    else:
        data = np.ascontiguousarray(values, f"{'f' if pa.types.is_floating(data_type) else 'i'}{data_type.byte_width}")
    return pa.Array.from_buffers(data_type, values.size, [_pack_validity(valid), pa.py_buffer(data)])


def build_dictionary_array(codes: Array, labels: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(build_array(codes, pa.int32()), labels, safe=False)


def build_string_array(strings: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(encoded), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


@lru_cache(maxsize=24, typed=True)
def build_constant_array(value: Any, data_type: pa.DataType, count: int) -> pa.Array:
    if value is None:
        return pa.nulls(count, data_type)
    if data_type == TEXT:
        return build_dictionary_array(np.zeros(count, np.int32), build_string_array([str(value)]))
    return build_array(np.full(count, value), data_type)


def build_binary_array(parts: Sequence[RaggedBytes], valid: Array | None = None) -> pa.Array:
    """Concatenate each model's bytes from all `parts`, each of which is (data, offsets)."""
    arrays = [
        pa.Array.from_buffers(
            pa.binary(), len(offsets) - 1, [_pack_validity(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
        )
        for data, offsets in parts
    ]
    if len(arrays) == 1:
        return arrays[0]
    from pyarrow.compute import binary_join_element_wise

    empty_separator = build_binary_array([(np.empty(0, np.uint8), np.zeros(2, np.int32))])[0]
    return binary_join_element_wise(*arrays, empty_separator)
