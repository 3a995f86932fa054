"""Arithmetic modulo a prime. Residues are stored as floats, so that the operations vectorize.

A residue is an integer in (-PRIME, PRIME). Division by a multiple of the prime gives NaN.
NaN propagates to every dependent result, and those results are then computed with fractions.
"""

from typing import Any

import numpy as np

from pipeline.numerics.jit import Array, inline, kernel
from pipeline.numerics.simd_kernels import fma, rint

PRIME = 707_106_781_186_567  # 50 bits, of no special form
_FLOAT_PRIME = float(PRIME)


@inline
def reduce_residue(x: Any) -> Any:
    """Return the residue of an integer below 2^53."""
    return fma(rint(x * (1 / _FLOAT_PRIME)), -_FLOAT_PRIME, x)


@inline
def multiply_residues(a: Any, b: Any) -> Any:
    """Return a·b modulo the prime: reduce the rounded product, then add its rounding error."""
    rounded_product = a * b
    return reduce_residue(rounded_product) - fma(a * -1.0, b, rounded_product)


@inline
def subtract_products(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return a·b - c·d modulo the prime. It is 0.0 exactly when the two products are congruent."""
    rounded_product, subtrahend = a * b, multiply_residues(c, d)
    quotient = rint((rounded_product - subtrahend) * (1 / _FLOAT_PRIME))
    return fma(quotient, -_FLOAT_PRIME, rounded_product) - subtrahend - fma(a * -1.0, b, rounded_product)


@kernel
def invert_residues(residues: Array) -> Array:
    """Invert each residue, with NaN for zero. Batch inversion needs one exponentiation for the whole array."""
    result = np.empty(len(residues))
    prefix_product = 1.0
    for i in range(len(residues)):
        result[i] = prefix_product
        if abs(residues[i]) > 0:
            prefix_product = multiply_residues(prefix_product, residues[i])
    base = prefix_product
    inverse, exponent = 1.0, PRIME - 2
    while exponent:
        if exponent & 1:
            inverse = multiply_residues(inverse, base)
        base = multiply_residues(base, base)
        exponent >>= 1
    for i in range(len(residues) - 1, -1, -1):
        if abs(residues[i]) > 0:
            result[i] = multiply_residues(result[i], inverse)
            inverse = multiply_residues(inverse, residues[i])
        else:
            result[i] = np.nan
    return result


@kernel
def divide_residues(numerators: Array, denominators: Array) -> Array:
    result = invert_residues(denominators)
    for i in range(len(result)):
        result[i] = multiply_residues(result[i], numerators[i])
    return result
