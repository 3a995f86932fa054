"""Wide floats, which cannot underflow: a pair (mantissa, level) represents mantissa · 2^(-256 · level).

The mantissa lies between 2^-256 and 1. Zero is (0, infinity), and no sum or product of positive
numbers ever becomes it. Both parts are floats, or vectors of them.
"""

from typing import Any

import numpy as np

from pipeline.numerics.jit import inline
from pipeline.numerics.simd_kernels import select_positive

LEVEL_BITS = 256
ONE_LEVEL = 2.0**-LEVEL_BITS
ZERO_LEVEL = np.inf
Wide = tuple[Any, Any]


@inline
def multiply_wide(a: Wide, b: Wide) -> Wide:
    mantissa, level = a[0] * b[0], a[1] + b[1]
    too_small = ONE_LEVEL - mantissa
    return select_positive(too_small, mantissa * (1 / ONE_LEVEL), mantissa), select_positive(
        too_small, level + 1.0, level
    )


@inline
def add_wide(a: Wide, b: Wide) -> Wide:
    """Add two wide floats. The mantissa may exceed 1 until `normalize_wide` is applied."""
    level = select_positive(a[1] - b[1], b[1], a[1])
    return _scale_to_level(a, level) + _scale_to_level(b, level), level


@inline
def _scale_to_level(a: Wide, level: Any) -> Any:
    """Return the mantissa of a at `level`, which is at most a's level. It is 0 from two levels apart."""
    level_difference = a[1] - level
    return a[0] * select_positive(level_difference, select_positive(level_difference - 1.0, 0.0, ONE_LEVEL), 1.0)


@inline
def normalize_wide(a: Wide) -> Wide:
    too_large = a[0] - 1.0
    return select_positive(too_large, a[0] * ONE_LEVEL, a[0]), select_positive(too_large, a[1] - 1.0, a[1])
