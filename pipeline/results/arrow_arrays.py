"""Conversions between Arrow and NumPy arrays. They use DLPack, because `to_numpy` imports pandas, which takes 0.3 s."""

import numpy as np
import pyarrow as pa

from pipeline.conjectures.evaluator import Bits
from pipeline.numerics.jit import Array


def get_validity_mask(values: pa.Array) -> Array:
    """Return (values,) bool: which values are not null."""
    if not values.null_count:
        return np.ones(len(values), bool)
    return np.from_dlpack(values.is_valid().cast(pa.uint8())).view(bool)


def to_integer_array(values: pa.Array, null_value: int) -> Array:
    """Return a writable (values,) int64 array, with `null_value` for each null."""
    if not values.null_count:
        return np.from_dlpack(values).astype(np.int64)
    result = np.full(len(values), null_value, np.int64)
    result[get_validity_mask(values)] = np.from_dlpack(values.drop_null())
    return result


def to_byte_matrix(values: pa.Array, width: int) -> Bits:
    """Return a (values, width) view of a binary array without nulls, whose values all have `width` bytes."""
    _, offsets, data = values.buffers()
    start = int(np.frombuffer(offsets, np.int32)[values.offset])
    return np.frombuffer(data, np.uint8, len(values) * width, start).reshape(len(values), width)
