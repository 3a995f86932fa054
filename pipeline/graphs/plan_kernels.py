"""The plan of a bucket elimination (Dechter, 1999): which factors each step combines, and the scope of its result.

A plan depends only on the scopes, so it works for both probability tables and assignments.
"""

from typing import NamedTuple

import numpy as np

from pipeline.graphs.family_kernels import Scopes
from pipeline.graphs.order_kernels import find_best_order
from pipeline.numerics.jit import Array, kernel, subroutine

NONE = -1
_OBSERVED_RANK = 2**62  # the elimination rank of an observed variable, which is never eliminated


class Plan(NamedTuple):
    """Step t combines the factors in bucket t and eliminates `order[t]`; the last step eliminates nothing.

    The input factors are numbered first, followed by the result of each step. A plan whose `cells` exceed `max_cells`
    has no steps.
    """

    order: Array  # (steps,) int64: the variable that each step eliminates, and NONE for the last
    first: Array  # (steps,) int64: a factor in each bucket
    next_factor: Array  # (factors,) int64: the next factor in the same bucket, or NONE
    scopes: Scopes  # of each factor. A result lists its variables in elimination order, the kept ones last
    cells: float  # total size of the results
    work: float  # total size of the products that are summed


@kernel
def make_plan(sizes: Array, scopes: Scopes, kept_count: int, observed_count: int, max_cells: float) -> Plan:
    """Plan an elimination. The kept variables are numbered first, then the observed ones, then the others.

    An observed variable is fixed in each factor beforehand, so it connects no factors and is in no result.
    `sizes` is (variables,) int64.
    """
    order = find_best_order(
        sizes,
        _remove_variables(scopes, kept_count, kept_count + observed_count),
        kept_count + observed_count,
        max_cells,
    )
    kept_cells = 1.0
    for v in range(kept_count):
        kept_cells = min(kept_cells * sizes[v], 1e300)
    cells, work = order.cells + kept_cells, order.work + kept_cells
    if cells > max_cells:
        empty = np.empty(0, np.int64)
        return Plan(empty, empty, empty, Scopes(empty, empty), cells, work)

    input_count, last = len(scopes.offsets) - 1, len(order.variables)
    eliminated, ranks = np.empty(last + 1, np.int64), np.empty(len(sizes), np.int64)
    first, following = np.empty(last + 1, np.int64), np.empty(input_count + last + 1, np.int64)
    for step_index in range(last):
        eliminated[step_index], first[step_index] = order.variables[step_index], NONE
        ranks[order.variables[step_index]] = step_index
    for v in range(kept_count + observed_count):
        ranks[v] = last + v if v < kept_count else _OBSERVED_RANK
    eliminated[last] = first[last] = following[input_count + last] = NONE

    offsets, members = (
        np.empty(input_count + last + 2, np.int64),
        np.empty(len(scopes.members) + order.links + kept_count, np.int64),
    )
    for i in range(len(scopes.offsets)):
        offsets[i] = scopes.offsets[i]
    for i in range(len(scopes.members)):
        members[i] = scopes.members[i]
    plan = Plan(eliminated, first, following, Scopes(offsets, members), cells, work)
    for factor in range(input_count + last + 1):
        if factor >= input_count:
            _merge_scopes(plan, factor - input_count, factor, ranks)
        if factor < input_count + last:
            _add_to_bucket(plan, factor, ranks)
    return plan


@kernel
def _remove_variables(scopes: Scopes, low: int, high: int) -> Scopes:
    """Return `scopes` without the variables in `range(low, high)`."""
    offsets, members, used = np.zeros(len(scopes.offsets), np.int64), np.empty(len(scopes.members), np.int64), 0
    for i in range(len(offsets) - 1):
        for position in range(scopes.offsets[i], scopes.offsets[i + 1]):
            if not low <= scopes.members[position] < high:
                members[used] = scopes.members[position]
                used += 1
        offsets[i + 1] = used
    return Scopes(offsets, members[:used])


@subroutine
def _add_to_bucket(plan: Plan, factor: int, ranks: Array) -> None:
    """Add `factor` to the bucket of whichever of its variables is eliminated first."""
    (offsets, members), bucket = plan.scopes, len(plan.order) - 1
    for position in range(offsets[factor], offsets[factor + 1]):
        bucket = min(bucket, ranks[members[position]])
    plan.next_factor[factor] = plan.first[bucket]
    plan.first[bucket] = factor


@subroutine
def _merge_scopes(plan: Plan, step_index: int, result: int, ranks: Array) -> None:
    """Write the scope of a step's result: the remaining variables of its bucket, insertion-sorted by rank."""
    offsets, members = plan.scopes
    start = end = offsets[result]
    factor = plan.first[step_index]
    while factor != NONE:
        for i in range(offsets[factor], offsets[factor + 1]):
            v, position = members[i], end
            while position > start and ranks[members[position - 1]] > ranks[v]:
                position -= 1
            is_listed = position > start and members[position - 1] == v
            if not (is_listed or v == plan.order[step_index] or ranks[v] == _OBSERVED_RANK):
                for shifted in range(end, position, -1):
                    members[shifted] = members[shifted - 1]
                members[position] = v
                end += 1
        factor = plan.next_factor[factor]
    offsets[result + 1] = end
