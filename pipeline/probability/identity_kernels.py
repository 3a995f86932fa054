"""The identity p(i,j,k)·p(k) = p(i,k)·p(j,k), on a table that holds all four marginals.

Cell c of a table has its float in row 2c and its residue in row 2c + 1. Each variable has an extra
state "summed out", numbered 0. So if p(i), p(j) and p(k) are at the cells i, j and k, then p(i,k)
is at i + k and p(i,j,k) at i + j + k.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from pipeline.numerics.jit import Array, inline
from pipeline.numerics.outcomes import FAILS, HOLDS, INDETERMINATE
from pipeline.numerics.residue_kernels import reduce_residue, subtract_products
from pipeline.numerics.simd_kernels import fabs, load_row, make_zero_row, select_positive, store_row

GAP_ERROR = 1e-15  # the approximate absolute error of a gap that is computed in floats
SMALL_GAP = GAP_ERROR / 2  # represents any gap that is proved positive and is below GAP_ERROR
MAX_FLOAT_GAP = 1e-12  # float arithmetic cannot produce a larger gap if the identity holds
_SLICES_PER_TILE = 64
_DIVISOR_OFFSET = 1e-300  # added to a divisor, so that 0/0 is 0

Span = tuple[int, int]


class Spans(NamedTuple):
    """The half-open ranges of a cell list that hold all i, all j and all k of a statement."""

    x: Span
    y: Span
    z: Span


@inline
def sum_out(table: Array, cell: int, stride: int, states: int) -> None:
    """Fill a cell whose variable is summed out with the sum over that variable's states."""
    value, residue = load_row(table, 2 * (cell + stride)), load_row(table, 2 * (cell + stride) + 1)
    for state in range(2, states + 1):
        value += load_row(table, 2 * (cell + state * stride))
        residue = reduce_residue(residue + load_row(table, 2 * (cell + state * stride) + 1))
    store_row(table, 2 * cell, value)
    store_row(table, 2 * cell + 1, residue)


@inline
def _compute_cell_residue(table: Array, i: int, j: int, k: int) -> Any:
    """Return the residue of p(i,j,k)·p(k) - p(i,k)·p(j,k)."""
    ijk, ik, jk = 2 * (i + j + k) + 1, 2 * (i + k) + 1, 2 * (j + k) + 1
    return subtract_products(load_row(table, ijk), load_row(table, 2 * k + 1), load_row(table, ik), load_row(table, jk))


@inline
def _compute_cell_distance(table: Array, i: int, j: int, k: int) -> Any:
    """Return |p(i,j,k) - p(i,k)·p(j,k)/p(k)|, where 0/0 is 0. Underflow causes an error below 1e-150."""
    product = load_row(table, 2 * (i + k)) * load_row(table, 2 * (j + k))
    return fabs(load_row(table, 2 * (i + j + k)) - product / (load_row(table, 2 * k) + _DIVISOR_OFFSET))


@inline
def _sum_over_slices(table: Array, cells: Array, a: int, b: int, z_span: Span, with_residues: bool) -> tuple[Any, Any]:
    """Sum the absolute residues and the distances over k, at i = cells[a] and j = cells[b]."""
    residues = distances = make_zero_row(table)
    i, j, c = int64(cells[uint64(a)]), int64(cells[uint64(b)]), z_span[0]
    while True:  # a frame is never empty
        k = int64(cells[uint64(c)])
        distances += _compute_cell_distance(table, i, j, k)
        if with_residues:
            residues += fabs(_compute_cell_residue(table, i, j, k))
        c += 1
        if c == z_span[1]:
            return residues, distances


@inline
def _sum_over_binary_slices(table: Array, cells: Array, spans: Spans, with_residues: bool) -> tuple[Any, Any]:
    """The special case of `measure_identity` in which x and y have two points each.

    In a slice with the rows (a, b) and (c, d), all four differences of the identity are ±(a·d - b·c).
    This reads only p(i,j,k) and p(k), and statements on the same variables share p(i,j,k) in the CPU cache.
    """
    i0, i1 = int64(cells[uint64(spans.x[0])]), int64(cells[uint64(spans.x[0] + 1)])
    j0, j1 = int64(cells[uint64(spans.y[0])]), int64(cells[uint64(spans.y[0] + 1)])
    residues = distances = make_zero_row(table)
    position = spans.z[0]
    while True:  # a frame is never empty
        k = int64(cells[uint64(position)])
        row_a, row_b, row_c, row_d = 2 * (i0 + j0 + k), 2 * (i0 + j1 + k), 2 * (i1 + j0 + k), 2 * (i1 + j1 + k)
        a, b, c, d = load_row(table, row_a), load_row(table, row_b), load_row(table, row_c), load_row(table, row_d)
        distances += fabs(a * d - b * c) / (load_row(table, 2 * k) + _DIVISOR_OFFSET)
        if with_residues:
            a, b, c, d = (
                load_row(table, row_a + 1),
                load_row(table, row_b + 1),
                load_row(table, row_c + 1),
                load_row(table, row_d + 1),
            )
            residues += fabs(subtract_products(a, d, b, c))
        position += 1
        if position == spans.z[1]:
            return residues, distances * 2.0


@inline
def measure_identity(table: Array, cells: Array, spans: Spans, with_residues: bool) -> tuple[Any, Any]:
    """Return the sum of the absolute residues, which is 0 if the identity holds, and the gap as a float.

    The differences of a slice sum to zero along each row and column, so the first row and column need no residues.
    """
    x_span, y_span, z_span = spans
    if x_span[1] - x_span[0] == 2 and y_span[1] - y_span[0] == 2:
        return _sum_over_binary_slices(table, cells, spans, with_residues)
    residues = gap = make_zero_row(table)
    for first in range(z_span[0], z_span[1], _SLICES_PER_TILE):  # a few slices at a time, to fit the CPU cache
        tile = first, min(first + _SLICES_PER_TILE, z_span[1])
        for a in range(x_span[0], x_span[1]):
            for b in range(y_span[0], y_span[1]):
                needs_residues = with_residues and a > x_span[0] and b > y_span[0]
                tile_residues, distances = _sum_over_slices(table, cells, a, b, tile, needs_residues)
                residues += tile_residues
                gap += distances * 0.5
    return residues, gap


@inline
def resolve_gap(residues: Any, gap: Any) -> Any:
    """Return a positive gap if a residue proves dependence, 0 for independence, and NaN if neither is certain."""
    if_proved = select_positive(gap - GAP_ERROR, gap, SMALL_GAP)
    otherwise = select_positive(MAX_FLOAT_GAP - gap - residues, 0.0, np.nan)
    return select_positive(residues, if_proved, otherwise)


@inline
def compute_gap(table: Array, cells: Array, spans: Spans) -> Any:
    """Return the gap of a statement, encoded as in `resolve_gap`. `cells` is uint32."""
    residues, gap = measure_identity(table, cells, spans, True)
    return resolve_gap(residues, gap)


@inline
def classify_gap(gap: float) -> int:
    return FAILS if gap > 0 else HOLDS if gap == 0 else INDETERMINATE
