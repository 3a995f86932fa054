"""Verdicts on one network whose table of all marginals does not fit the CPU cache.

Split the variables into a few *inner* ones and the remaining *outer* ones, and take the statements whose x and y are
inner. Each state of the outer variables of z gives a small table over the inner variables. The gap of a statement is
the sum of its gaps in those tables. The small tables occupy the SIMD lanes, as small models do in `dense_kernels`.
"""

from typing import NamedTuple

from numba import uint64

from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.simd_kernels import LANES, extract_lane, has_any_bit, load_row, make_zero_row, store_row
from pipeline.probability.dense_kernels import Layout, copy_joint, fill_marginals, get_spans
from pipeline.probability.identity_kernels import classify_gap, measure_identity, resolve_gap


class Split(NamedTuple):
    """A choice of inner variables, and the statements that are evaluated with it.

    The statements `offsets[mask] : offsets[mask + 1]` have the outer variables of that bit mask in their z.
    """

    inner: Layout
    outer: Layout
    offsets: Array  # (2^outer variables + 1,) int64
    masks: Array  # (statements, 3) uint16: of x, y and z among the inner variables
    rows: Array  # (statements,) uint32: indices in the list of all statements


class Scratch(NamedTuple):
    """Work buffers. Each is a table with LANES columns."""

    outer: Array  # for each LANES cells of the inner joint, a table of all marginals over the outer variables
    inner: Array  # of all marginals over the inner variables, for LANES states of some outer ones
    sums: Array  # for each current statement, a row of residues and a row of gaps


@kernel
def evaluate_split(split: Split, joint: Array, scratch: Scratch, outcomes: Array, gaps: Array) -> None:
    """Fill the split's rows of `outcomes` (uint8) and `gaps`, both (statements,).

    `joint` is a table of joints over the outer variables, with a lane for each cell of the inner joint.
    """
    rows = 2 * len(split.outer.cells)
    for block in range(len(scratch.outer) // rows):
        table = scratch.outer[block * rows : (block + 1) * rows]
        copy_joint(split.outer, joint, block, table)
        fill_marginals(split.outer, table)
    for outer_mask in range(len(split.offsets) - 1):
        _evaluate_conditioning_set(split, outer_mask, scratch, outcomes, gaps)


@subroutine
def _evaluate_conditioning_set(split: Split, outer_mask: int, scratch: Scratch, outcomes: Array, gaps: Array) -> None:
    """Evaluate the statements whose z has exactly the outer variables of `outer_mask`."""
    first = split.offsets[outer_mask]
    count = split.offsets[outer_mask + 1] - first
    sums = scratch.sums
    for row in range(2 * count):
        store_row(sums, row, make_zero_row(sums))
    end = split.outer.offsets[outer_mask + 1]
    for start in range(split.outer.offsets[outer_mask], end, LANES):
        _load_inner_joints(split, start, end, scratch)
        fill_marginals(split.inner, scratch.inner)
        for statement in range(count):
            spans = get_spans(split.inner, split.masks, uint64(first + statement))
            if has_any_bit(load_row(sums, 2 * statement)):  # one non-zero residue proves dependence
                _, gap = measure_identity(scratch.inner, split.inner.cells, spans, False)
            else:
                residues, gap = measure_identity(scratch.inner, split.inner.cells, spans, True)
                store_row(sums, 2 * statement, residues)
            store_row(sums, 2 * statement + 1, load_row(sums, 2 * statement + 1) + gap)
    for statement in range(count):
        row = split.rows[uint64(first + statement)]
        gaps[row] = resolve_gap(_sum_lanes(sums, 2 * statement), _sum_lanes(sums, 2 * statement + 1))
        outcomes[row] = classify_gap(gaps[row])


@inline
def _load_inner_joints(split: Split, start: int, end: int, scratch: Scratch) -> None:
    """Copy the inner joint of each outer cell from `start` on into a lane. Lanes past `end` get zeros."""
    outer_rows, first = 2 * len(split.outer.cells), split.inner.offsets[-2]
    for lane_index in range(LANES):
        is_used = start + lane_index < end
        outer_cell = split.outer.cells[uint64(min(start + lane_index, end - 1))]
        for i in range(split.inner.offsets[-1] - first):
            source = uint64((i // LANES) * outer_rows + 2 * outer_cell)
            target = uint64(2 * split.inner.cells[uint64(first + i)])
            for component in (uint64(0), uint64(1)):
                scratch.inner[target + component, lane_index] = (
                    scratch.outer[source + component, i % LANES] if is_used else 0.0
                )


@inline
def _sum_lanes(table: Array, row: int) -> float:
    total, vector = 0.0, load_row(table, row)
    for lane_index in range(LANES):
        total += extract_lane(vector, lane_index)
    return total
