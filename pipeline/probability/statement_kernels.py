"""Verdicts on large networks, from one elimination for each statement.

No evidence is entered, so the tables hold probabilities and no value shrinks with the length of a chain.
Callers run `compute_marginal` themselves, because each kernel that contains it takes seconds to compile.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from pipeline.numerics.jit import Array, inline, kernel
from pipeline.numerics.outcomes import TOO_LARGE
from pipeline.probability.elimination_kernels import WITH_RESIDUES, NetworkArrays, compute_marginal
from pipeline.probability.identity_kernels import Spans, classify_gap, compute_gap, sum_out
from pipeline.variables.batch_kernels import get_statement_members

_MARGIN_FACTOR = 2.25  # a table with its margins has at most (3/2)² times as many cells


class StatementTable(NamedTuple):
    """p(x, y, z) with its margins, as `compute_gap` takes it. The table is empty if it exceeds the limit."""

    table: Array  # (2 · cells,) float64
    cells: Array  # uint32
    spans: Spans
    required_cells: float


@kernel
def build_statement_table(
    sizes: Array, joint: Array, required_cells: float, members: Array, x_end: int, y_end: int, max_cells: float
) -> StatementTable:
    """Add the margins to `joint`, the marginal on `members` (int32). x ends at `x_end`, y at `y_end`; z follows."""
    required_cells += _MARGIN_FACTOR * len(joint)
    if required_cells > max_cells:
        empty_span = int64(0), int64(0)
        return StatementTable(
            np.empty(0), np.empty(0, np.uint32), Spans(empty_span, empty_span, empty_span), required_cells
        )

    row_count, column_count = _count_points(sizes, members[:x_end]), _count_points(sizes, members[x_end:y_end])
    slice_count = _count_points(sizes, members[y_end:])
    row_stride, column_stride = (column_count + 1) * slice_count, slice_count
    table, cells = (
        np.empty(2 * (row_count + 1) * row_stride),
        np.empty(row_count + column_count + slice_count, np.uint32),
    )
    for i in range(row_count):
        cells[i] = (i + 1) * row_stride
    for j in range(column_count):
        cells[row_count + j] = (j + 1) * column_stride
    for k in range(slice_count):
        cells[row_count + column_count + k] = k

    for i in range(row_count):
        for jk in range(column_count * slice_count):
            source, target = i * column_count * slice_count + jk, cells[i] + column_stride + jk
            table[2 * target], table[2 * target + 1] = joint[source, 0], joint[source, 1]
        for k in range(slice_count):
            sum_out(table, cells[i] + k, column_stride, column_count)
    for cell in range(row_stride):
        sum_out(table, cell, row_stride, row_count)
    spans = Spans((int64(0), row_count), (row_count, row_count + column_count), (row_count + column_count, len(cells)))
    return StatementTable(table, cells, spans, required_cells)


@inline
def _count_points(sizes: Array, variables: Array) -> int:
    point_count = 1
    for v in variables:
        point_count *= sizes[v]
    return point_count


@kernel
def evaluate_statement(
    sizes: Array, joint: Array, required_cells: float, members: Array, x_end: int, y_end: int, max_cells: float
) -> tuple[int, float, float]:
    """Return the outcome, the gap and the required cells. The arguments are those of `build_statement_table`."""
    result = build_statement_table(sizes, joint, required_cells, members, x_end, y_end, max_cells)
    if not len(result.table):
        return TOO_LARGE, 0.0, result.required_cells
    gap = compute_gap(result.table, result.cells, result.spans)
    return classify_gap(gap), gap, result.required_cells


@kernel
def evaluate_statements(
    network: NetworkArrays, members: Array, bounds: Array, shared: bool, max_cells: float, outcomes: Array, gaps: Array
) -> None:
    """Fill `outcomes` (uint8) and `gaps`, both (models, statements), for the arrays of a `StatementBatch`."""
    model_count, count = gaps.shape
    for model in range(model_count):
        for statement in range(count):
            variables, x_end, y_end = get_statement_members(
                members, bounds, statement if shared else model * count + statement
            )
            joint, required_cells = compute_marginal(network, model, variables, variables[:0], WITH_RESIDUES, max_cells)
            outcomes[model, statement], gaps[model, statement], _ = evaluate_statement(
                network.sizes, joint, required_cells, variables, x_end, y_end, max_cells
            )
