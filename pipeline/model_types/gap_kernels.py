"""The order of magnitude of a gap."""

import numpy as np

from pipeline.numerics.jit import Array, inline, kernel

INDEPENDENT = 15


@inline
def _scale_if_below_one(gap: float, decade: int, factor: float, power: int) -> tuple[float, int]:
    return (gap * factor, decade + power) if gap * factor < 1 else (gap, decade)


@kernel
def compute_gap_decades(gaps: Array) -> Array:
    """Return for each gap the d with 10^-(d+1) ≤ gap < 10^-d, as (gaps,) uint8.

    All gaps below 1e-14 get 14, and zero gets INDEPENDENT.
    A gap within rounding of a power of ten counts as that power.
    """
    decades = np.empty(len(gaps), np.uint8)
    for i in range(len(gaps)):
        gap, decade = _scale_if_below_one(gaps[i] + 1.000001e-15, 0, 1e8, 8)
        gap, decade = _scale_if_below_one(gap, decade, 1e4, 4)
        gap, decade = _scale_if_below_one(gap, decade, 1e2, 2)
        decades[i] = _scale_if_below_one(gap, decade, 1e1, 1)[1] if gaps[i] > 0 else INDEPENDENT
    return decades
