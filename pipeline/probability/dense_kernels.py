"""Verdicts on small networks, from one table of all their marginals, a block of models at a time.

A *table* has the shape (rows,) for one model and (rows, LANES) for a block, as in `simd_kernels`.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.residue_kernels import multiply_residues
from pipeline.numerics.simd_kernels import (
    INDEX_BIAS,
    LANES,
    extract_lane,
    gather_pairs,
    load_row,
    make_zero_row,
    store_row,
)
from pipeline.probability.elimination_kernels import NetworkArrays
from pipeline.probability.identity_kernels import Span, Spans, classify_gap, compute_gap, sum_out


class Layout(NamedTuple):
    """The layout of a table of all marginals. Each variable has the extra state "summed out", before its states.

    The marginal on the variables of a bit mask is at `cells[offsets[mask] : offsets[mask + 1]]`, last variable fastest.
    """

    sizes: Array  # (variables,) int64
    strides: Array  # (variables,) int64
    cells: Array  # (cells of the table,) uint32
    offsets: Array  # (2^variables + 1,) int64


@kernel
def build_layout(sizes: Array) -> Layout:
    count = len(sizes)
    strides = np.empty(count, np.int64)
    total = 1
    for v in range(count - 1, -1, -1):
        strides[v] = total
        total *= sizes[v] + 1
    cells, offsets = np.zeros(total, np.uint32), np.zeros((1 << count) + 1, np.int64)
    offsets[1] = cell_count = 1
    for mask in range(1, 1 << count):
        first = 0
        while not mask >> first & 1:
            first += 1
        others = mask ^ 1 << first
        for state in range(1, sizes[first] + 1):
            for i in range(offsets[others], offsets[others + 1]):
                cells[cell_count] = cells[i] + state * strides[first]
                cell_count += 1
        offsets[mask + 1] = cell_count
    return Layout(sizes, strides, cells, offsets)


@kernel
def multiply_tables(network: NetworkArrays, joints: Array, entry_indices: Array, strides: Array) -> None:
    """Fill the table `joints`, block after block, with p(cell) = Π over the nodes of p(node | parents).

    The other two tables are work buffers. For each cell of a joint, `entry_indices` holds the index of its entry
    in the current node's table. For each variable, `strides` holds its stride in that table.
    """
    sizes, cells = network.sizes, len(entry_indices)
    # Cell c is cell `predecessors[c]` with the variable `incremented[c]` incremented by one state.
    predecessors, incremented = np.zeros(cells, np.uint32), np.zeros(cells, np.uint32)
    filled_count = 1
    for v in range(len(sizes) - 1, -1, -1):
        for cell in range(filled_count, filled_count * sizes[v]):
            predecessors[cell], incremented[cell] = cell - filled_count, v
        filled_count *= sizes[v]
    for block in range(len(joints) // (2 * cells)):
        for v in range(len(sizes)):
            _locate_tables(network, block, v, entry_indices, strides)
            for cell in range(1, cells):
                store_row(
                    entry_indices,
                    cell,
                    load_row(entry_indices, predecessors[uint64(cell)]) + load_row(strides, incremented[uint64(cell)]),
                )
            for cell in range(cells):
                row = 2 * (block * cells + cell)
                value, residue = gather_pairs(network.numbers, entry_indices, cell)
                store_row(joints, row, value * load_row(joints, row) if v else value)
                store_row(joints, row + 1, multiply_residues(residue, load_row(joints, row + 1)) if v else residue)


@inline
def _locate_tables(network: NetworkArrays, block: int, v: int, entry_indices: Array, strides: Array) -> None:
    """In each lane, set the entry index of cell 0 and the stride of each variable for the table of node v."""
    sizes, starts, parents, table_starts, _ = network
    lane_count, count = LANES if entry_indices.ndim == 2 else 1, len(sizes)
    last_model = (len(starts) - 1) // count - 1  # it also fills the unused lanes of the last block
    for other in range(count):
        store_row(strides, other, make_zero_row(strides) + (other == v))
    for lane_index in range(lane_count):
        node, stride = uint64(min(block * lane_count + lane_index, last_model) * count + v), sizes[v]
        entry_indices.flat[lane_index] = INDEX_BIAS + table_starts[node]
        for edge in range(starts[node + uint64(1)] - 1, starts[node] - 1, -1):
            parent = uint32(parents[uint64(edge)])
            strides.flat[parent * lane_count + lane_index] = stride
            stride *= sizes[parent]


@subroutine
def copy_joint(layout: Layout, joints: Array, block: int, table: Array) -> None:
    """Copy the joints of one block into a table of all marginals."""
    first, count = layout.offsets[-2], layout.offsets[-1] - layout.offsets[-2]
    for i in range(count):
        for row in range(2):
            store_row(table, 2 * layout.cells[uint64(first + i)] + row, load_row(joints, 2 * (block * count + i) + row))


@subroutine
def fill_marginals(layout: Layout, table: Array) -> None:
    """Compute all marginals from the joint, by summing out the variables from the last to the first."""
    for v in range(len(layout.sizes) - 1, -1, -1):
        stride, states, earlier = layout.strides[v], layout.sizes[v], (1 << v) - 1
        for i in range(layout.offsets[earlier], layout.offsets[earlier + 1]):
            first = int64(layout.cells[uint64(i)])
            for cell in range(first, first + stride):
                if states == 2:  # with a constant, the loop inside unrolls
                    sum_out(table, cell, stride, 2)
                else:
                    sum_out(table, cell, stride, states)


@inline
def _get_span(layout: Layout, mask: int) -> Span:
    return layout.offsets[uint64(mask)], layout.offsets[uint64(mask) + uint64(1)]


@inline
def get_spans(layout: Layout, masks: Array, statement: int) -> Spans:
    """Return the spans of a statement. Its bit masks are a row of `masks`, (statements, 3) int64."""
    return Spans(
        _get_span(layout, masks[statement, 0]),
        _get_span(layout, masks[statement, 1]),
        _get_span(layout, masks[statement, 2]),
    )


@subroutine
def _evaluate_block(layout: Layout, masks: Array, order: Array, table: Array, outcomes: Array, gaps: Array) -> None:
    lane_count, count = LANES if table.ndim == 2 else 1, len(masks)
    for statement in order:
        gap = compute_gap(table, layout.cells, get_spans(layout, masks, statement))
        for lane_index in range(lane_count):
            store_row(gaps, lane_index * count + statement, extract_lane(gap, lane_index))
    for i in range(lane_count * count):
        outcomes[i] = classify_gap(gaps[i])


@kernel
def evaluate_joints(
    layout: Layout, joints: Array, masks: Array, order: Array, table: Array, outcomes: Array, gaps: Array
) -> None:
    """Fill the flat arrays `outcomes` (uint8) and `gaps`, model after model, for complete blocks.

    `masks` is (models or 1, statements, 3) int64. `order`, (statements,) uint32, is the order of evaluation.
    """
    block_length = (LANES if table.ndim == 2 else 1) * masks.shape[1]
    for block in range(len(gaps) // max(block_length, 1)):
        copy_joint(layout, joints, block, table)
        fill_marginals(layout, table)
        block_masks = masks[min(block, len(masks) - 1)]
        _evaluate_block(
            layout, block_masks, order, table, outcomes[block * block_length :], gaps[block * block_length :]
        )
