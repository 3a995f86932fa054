"""Sum-product elimination with one plan for many rows of evidence.

A row allows some states of each variable. Each step visits only those, so an observed variable costs nothing although
the plan is shared. Tables are rescaled by powers of two, so that much evidence does not underflow.
"""

from typing import NamedTuple

import numpy as np

from pipeline.graphs.plan_kernels import NONE, Plan
from pipeline.numerics.jit import Array, inline, kernel, subroutine

SCALE_BITS = 256
MIN_PRODUCT = 2.0**-960  # a smaller product may have lost digits
_SCALE = 2.0**SCALE_BITS


class Tables(NamedTuple):
    """The input factors of a plan, with the last variable of each scope fastest."""

    sizes: Array  # (variables,) int64
    first_states: Array  # (variables,) int64: the column of each variable's first state in a row of evidence
    starts: Array  # (tables,) int64: where each table starts in `entries`
    entries: Array  # (entries,) float64


class _Workspace(NamedTuple):
    counts: Array  # (variables,) int64: the number of allowed states
    states: Array  # (columns,) int64: the allowed states of each variable, from its first column
    strides: Array  # (variables,) int64: in the current factor, and 0 for the variables that it lacks
    axes: Array  # (variables,) int64: those of the current step's product that have several allowed states
    offsets: Array  # (max_work,) int64: the position of each cell of the product in the current factor
    product: Array  # (max_work,) float64
    results: Array  # (max_work,) float64: the result of each step, on the allowed states only
    result_starts: Array  # (steps + 1,) int64


@kernel
def eliminate_rows(plan: Plan, tables: Tables, allowed: Array, max_work: int, out: Array, levels: Array) -> None:
    """Write the marginal on the kept variables for each row of `allowed`, (rows, columns) bool.

    The marginal is out[row] · 2^(-SCALE_BITS · levels[row]). `out` is (rows, kept cells) float64 and must be zero.
    A level is NaN if its row underflows or needs more than `max_work` products. A row must allow all kept states.
    """
    variable_count = len(tables.sizes)
    workspace = _Workspace(
        np.empty(variable_count, np.int64),
        np.empty(allowed.shape[1], np.int64),
        np.zeros(variable_count, np.int64),
        np.empty(variable_count, np.int64),
        np.empty(max_work, np.int64),
        np.empty(max_work),
        np.empty(max_work),
        np.zeros(len(plan.order) + 1, np.int64),
    )
    for row in range(len(allowed)):
        levels[row] = 0.0
        if _list_allowed_states(tables, allowed[row], workspace):
            levels[row] = _run_steps(plan, tables, workspace)
            if not np.isnan(levels[row]):
                for cell in range(out.shape[1]):
                    out[row, cell] = workspace.results[workspace.result_starts[-2] + cell]


@subroutine
def _list_allowed_states(tables: Tables, allowed: Array, workspace: _Workspace) -> bool:
    """Fill `counts` and `states`, and return whether each variable has an allowed state."""
    for v in range(len(tables.sizes)):
        first, count = tables.first_states[v], 0
        for state in range(tables.sizes[v]):
            workspace.states[first + count] = state
            count += allowed[first + state]
        if not count:
            return False
        workspace.counts[v] = count
    return True


@subroutine
def _run_steps(plan: Plan, tables: Tables, workspace: _Workspace) -> float:
    """Run all steps for one row, and return the level of the last result, or NaN."""
    (offsets, members), product = plan.scopes, workspace.product
    level, work = 0.0, 0
    for step in range(len(plan.order)):
        result, eliminated = len(tables.starts) + step, plan.order[step]
        axis_count, cell_count = 0, 1
        for position in range(offsets[result], offsets[result + 1] + (eliminated != NONE)):
            v = members[position] if position < offsets[result + 1] else eliminated
            if workspace.counts[v] > 1:
                workspace.axes[axis_count] = v
                axis_count += 1
                cell_count = min(cell_count * workspace.counts[v], len(product) + 1)
        work += cell_count
        if work > len(product):
            return np.nan
        for cell in range(cell_count):
            product[cell] = 1.0
        factor = plan.first[step]
        while factor != NONE:
            _locate_cells(plan, tables, workspace, factor, axis_count)
            source = tables.entries if factor < len(tables.starts) else workspace.results
            level += _multiply_cells(product, source, workspace.offsets, cell_count)
            factor = plan.next_factor[factor]
        _sum_last_axis(workspace, step, cell_count, 1 if eliminated == NONE else workspace.counts[eliminated])
    return level


@inline
def _locate_cells(plan: Plan, tables: Tables, workspace: _Workspace, factor: int, axis_count: int) -> None:
    """Fill `offsets`. An input table has all states of its variables, and a result only the allowed ones."""
    (offsets, members), is_input = plan.scopes, factor < len(tables.starts)
    start = tables.starts[factor] if is_input else workspace.result_starts[factor - len(tables.starts)]
    stride = 1
    for position in range(offsets[factor + 1] - 1, offsets[factor] - 1, -1):
        v = members[position]
        workspace.strides[v] = stride
        if is_input:
            start += stride * workspace.states[tables.first_states[v]]
        stride *= tables.sizes[v] if is_input else workspace.counts[v]
    workspace.offsets[0], filled_count = start, 1
    for axis in range(axis_count - 1, -1, -1):
        v = workspace.axes[axis]
        first = tables.first_states[v]
        for index in range(1, workspace.counts[v]):
            distance = workspace.states[first + index] - workspace.states[first] if is_input else index
            shift = distance * workspace.strides[v]
            for cell in range(filled_count):
                workspace.offsets[index * filled_count + cell] = workspace.offsets[cell] + shift
        filled_count *= workspace.counts[v]
    for position in range(offsets[factor], offsets[factor + 1]):
        workspace.strides[members[position]] = 0


@inline
def _multiply_cells(product: Array, source: Array, offsets: Array, cell_count: int) -> float:
    """Multiply `product` by a factor and rescale it. Return the change of its level, or NaN if a cell underflows."""
    largest = 0.0
    for cell in range(cell_count):
        left, right = product[cell], source[offsets[cell]]
        product[cell] = left * right
        if product[cell] < MIN_PRODUCT and left > 0 and right > 0:
            return np.nan
        largest = max(largest, product[cell])
    if largest == 0 or 1 / _SCALE <= largest <= _SCALE:
        return 0.0
    if largest > _SCALE:
        return np.nan
    for cell in range(cell_count):
        product[cell] *= _SCALE
    return 1.0


@inline
def _sum_last_axis(workspace: _Workspace, step: int, cell_count: int, state_count: int) -> None:
    end = workspace.result_starts[step]
    for first in range(0, cell_count, state_count):
        total = 0.0
        for cell in range(first, first + state_count):
            total += workspace.product[cell]
        workspace.results[end] = total
        end += 1
    workspace.result_starts[step + 1] = end
