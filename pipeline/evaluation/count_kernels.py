"""Counts and hashes over the statements of each model."""

import numpy as np
from numba import uint8, uint16, uint32, uint64

from pipeline.numerics.hash_kernels import GOLDEN_GAMMA, mix_bits
from pipeline.numerics.jit import Array, kernel


@kernel
def count_rows(mask: Array, among: Array) -> Array:
    """Count the entries of each row that are 1 in both arrays, which are (models, statements) uint8."""
    counts = np.empty(len(mask), np.int64)
    for model in range(len(mask)):
        count = uint32(0)
        for statement in range(mask.shape[1]):
            count = uint32(count + (mask[model, statement] & among[model, statement]))
        counts[model] = count
    return counts


@kernel
def hash_statements(members: Array, bounds: Array) -> Array:
    """Return a uint64 hash of each statement in `members` and `bounds`, the arrays of a `StatementBatch`."""
    keys = np.zeros((len(bounds) - 1) // 3, np.uint64)
    for part in range(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            keys[part // 3] += mix_bits(uint64(3 * members[i] + part % 3 + 1) * GOLDEN_GAMMA)
    for statement in range(len(keys)):
        keys[statement] = mix_bits(keys[statement])
    return keys


@kernel
def sum_keys(mask: Array, keys: Array) -> Array:
    """Sum, modulo 2^64, the keys of the statements at which each model's `mask` is 1.

    mask: (models, statements) uint8; keys: (models or 1, statements) uint64
    """
    totals = np.empty(len(mask), np.uint64)
    for model in range(len(mask)):
        key_row, total = min(model, len(keys) - 1), uint64(0)
        for statement in range(mask.shape[1]):
            total += keys[key_row, statement] & uint64(0) - uint64(mask[model, statement])
        totals[model] = total
    return totals


@kernel
def combine_signatures(signatures: Array, totals: Array) -> Array:
    """Mix `totals` into `signatures`, both (models,) uint64, and return the result."""
    combined = np.empty_like(signatures)
    for model in range(len(signatures)):
        combined[model] = mix_bits(signatures[model] + GOLDEN_GAMMA) ^ totals[model]
    return combined


@kernel
def compute_histogram(values: Array) -> Array:
    """Count the uint8 `values` from 0 to 15. Comparisons vectorise, where an indexed count would not."""
    counts = np.zeros(16, np.int64)
    for start in range(0, len(values), 4096):
        block = values[start : start + 4096]
        for value in range(16):
            count = uint16(0)
            for i in range(len(block)):
                count = uint16(count + (block[i] == uint8(value)))
            counts[value] += count
    return counts
