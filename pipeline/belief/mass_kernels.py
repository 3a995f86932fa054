"""Arithmetic on masses, each represented as (float, residue, scale).

The residue is the exact value modulo a prime. The rounding error of the float is proportional to the scale,
which equals the float until a subtraction or an underflow occurs. Arrays of numbers have the shape
(masses, 3), and row indices are int32.
"""

import numpy as np
from numba import uint32

from pipeline.numerics.jit import Array, inline, kernel
from pipeline.numerics.outcomes import FAILS, HOLDS, INDETERMINATE
from pipeline.numerics.residue_kernels import invert_residues, multiply_residues, reduce_residue

Number = tuple[float, float, float]
NOISE_FLOOR = 2.0**-40  # a float below this fraction of its scale may be pure rounding error
UNDERFLOW = 2.0**-1000  # added to the scale of each product, to cover the digits that an underflow loses
_MAX_SCALE = 2.0**30  # masses are at most 1, so a float with a larger scale has no reliable digit


@inline
def load_number(numbers: Array, row: int) -> Number:
    index = uint32(row)
    return numbers[index, 0], numbers[index, 1], numbers[index, 2]


@inline
def store_number(numbers: Array, row: int, a: Number) -> None:
    index = uint32(row)
    numbers[index, 0], numbers[index, 1], numbers[index, 2] = a


@inline
def add_numbers(a: Number, b: Number) -> Number:
    return a[0] + b[0], reduce_residue(a[1] + b[1]), a[2] + b[2]


@inline
def subtract_numbers(a: Number, b: Number) -> Number:
    return add_numbers(a, (-b[0], -b[1], b[2]))


@inline
def multiply_numbers(a: Number, b: Number) -> Number:
    a_float, a_residue, a_scale = a
    b_float, b_residue, b_scale = b
    value = a_float * b_float
    max_b = abs(b_float) + NOISE_FLOOR * b_scale
    scale = a_scale * max_b + abs(a_float) * b_scale - abs(value)
    return value, multiply_residues(a_residue, b_residue), scale + UNDERFLOW


@inline
def compare_to_zero(a: Number) -> int:
    """Return the outcome of the identity a = 0.

    A non-zero residue refutes it. A zero residue confirms it only if the float is within rounding of zero.
    """
    value, residue, scale = a
    if abs(residue) > 0:
        return FAILS
    return HOLDS if residue == 0 and abs(value) <= NOISE_FLOOR * scale and scale < _MAX_SCALE else INDETERMINATE


@kernel
def compare_rows_to_zero(numbers: Array) -> Array:
    outcomes = np.empty(len(numbers), np.uint8)
    for row in range(len(numbers)):
        outcomes[row] = compare_to_zero(load_number(numbers, row))
    return outcomes


@kernel
def accumulate_rows(numbers: Array, rows: Array, targets: Array, out: Array) -> None:
    """Compute `out[targets[i]] += numbers[rows[i]]` for each i."""
    for i in range(len(targets)):
        store_number(out, targets[i], add_numbers(load_number(out, targets[i]), load_number(numbers, rows[i])))


@kernel
def accumulate_products(a: Array, lefts: Array, b: Array, rights: Array, targets: Array, out: Array) -> None:
    """Compute `out[targets[i]] += a[lefts[i]] * b[rights[i]]` for each i."""
    for i in range(len(targets)):
        product = multiply_numbers(load_number(a, lefts[i]), load_number(b, rights[i]))
        store_number(out, targets[i], add_numbers(load_number(out, targets[i]), product))


@kernel
def multiply_rows(a: Array, lefts: Array, b: Array, rights: Array, out: Array) -> None:
    """Compute `out[i] = a[lefts[i]] * b[rights[i]]` for each i."""
    for i in range(len(out)):
        store_number(out, i, multiply_numbers(load_number(a, lefts[i]), load_number(b, rights[i])))


@kernel
def subtract_rows(a: Array, b: Array, rights: Array, out: Array) -> None:
    """Compute `out[i] = a[i] - b[rights[i]]` for each i. The row -1 stands for zero."""
    for i in range(len(out)):
        left = load_number(a, i)
        store_number(out, i, left if rights[i] < 0 else subtract_numbers(left, load_number(b, rights[i])))


@kernel
def subtract_sequentially(numbers: Array, rows: Array, other_rows: Array) -> None:
    """Compute `numbers[rows[i]] -= numbers[other_rows[i]]` for each i in order."""
    for i in range(len(rows)):
        difference = subtract_numbers(load_number(numbers, rows[i]), load_number(numbers, other_rows[i]))
        store_number(numbers, rows[i], difference)


def compute_reciprocals(numbers: Array) -> Array:
    """Return 1/x for each number. The reciprocal of a float below the noise floor has an infinite scale."""
    out = np.empty_like(numbers)
    _invert_rows(numbers, invert_residues(numbers[:, 1].copy()), out)
    return out


@kernel
def _invert_rows(numbers: Array, inverse_residues: Array, out: Array) -> None:
    for i in range(len(out)):
        value, _, scale = load_number(numbers, i)
        new_scale = scale / abs(value) / abs(value) if abs(value) > NOISE_FLOOR * scale else np.inf
        store_number(out, i, (1 / value, inverse_residues[i], new_scale))
