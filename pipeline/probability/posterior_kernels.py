"""Bayes' rule on a table of wide floats."""

import math

import numpy as np

from pipeline.numerics.jit import Array, kernel
from pipeline.probability.wide_kernels import LEVEL_BITS, ZERO_LEVEL, add_wide

_MIN_NORMAL_FLOAT = float(np.finfo(float).tiny)
_UNDERFLOW_LEVEL = 8.0


@kernel
def normalize_table(table: Array) -> tuple[Array, bool]:
    """Divide a table of wide floats, (cells, 2) float64, by its sum.

    Return the quotients as floats (an empty array if the sum is 0), and whether any of them underflowed.
    """
    total = 0.0, ZERO_LEVEL
    for cell in range(len(table)):
        total = add_wide(total, (table[cell, 0], table[cell, 1]))
    floats, has_underflow = np.empty(len(table) if total[0] else 0), False
    for cell in range(len(floats)):
        mantissa, level = table[cell, 0] / total[0], table[cell, 1] - total[1]
        table[cell, 0], table[cell, 1] = mantissa, level
        floats[cell] = math.ldexp(mantissa, -LEVEL_BITS * int(min(level, _UNDERFLOW_LEVEL))) if level else mantissa
        has_underflow |= mantissa > 0 and floats[cell] < _MIN_NORMAL_FLOAT
    return floats, has_underflow
