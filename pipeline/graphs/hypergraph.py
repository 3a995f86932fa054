"""Orders of scopes: the running intersection property, and triangulation."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import accumulate, chain

import numpy as np

from pipeline.graphs.family_kernels import Scopes
from pipeline.graphs.plan_kernels import make_plan
from pipeline.numerics.jit import Array
from pipeline.utils.limits import format_magnitude, get_limit_bytes, make_limit_error


def iter_covering_indices(scopes: Sequence[Collection[Hashable]]) -> Iterator[int | None]:
    """Yield for each scope the index of an earlier scope that contains its shared variables, or None if none does.

    A variable is shared if it occurs in any earlier scope. A scope without shared variables gets the index 0.

    >>> list(iter_covering_indices(["AB", "BC", "CD", "AD"]))
    [0, 0, 1, None]
    """
    scope_sets = list(map(set, scopes))
    indices_by_variable: dict[Hashable, list[int]] = defaultdict(list)
    for index, scope in enumerate(scope_sets):
        shared = {v for v in scope if v in indices_by_variable}
        candidates = min((indices_by_variable[v] for v in shared), key=len, default=[0])
        yield next((candidate for candidate in candidates if shared <= scope_sets[candidate]), None)
        for v in scope:
            indices_by_variable[v].append(index)


def has_running_intersection(scopes: Sequence[Collection[Hashable]]) -> bool:
    """Test whether the variables that each scope shares with earlier scopes all lie in one of them.

    Parameters
    ----------
    scopes : sequence of collections of variables

    Returns
    -------
    bool

    Examples
    --------
    >>> has_running_intersection(["AB", "BC", "CD"]), has_running_intersection(["AB", "CD", "BC"])
    (True, False)
    """
    return None not in iter_covering_indices(scopes)


def is_decomposable(scopes: Sequence[Collection[Hashable]]) -> bool:
    """Test whether some order of the scopes has the running intersection property.

    It suffices to test the order of maximum cardinality search (Tarjan and Yannakakis, 1984), which always takes the
    scope with the most visited variables next.

    Parameters
    ----------
    scopes : sequence of collections of variables

    Returns
    -------
    bool

    Examples
    --------
    >>> is_decomposable(["AB", "CD", "BC"]), is_decomposable(["AB", "BC", "AC"])
    (True, False)
    """
    indices_by_unvisited_variable = defaultdict(list)
    for index, scope in enumerate(scopes):
        for v in scope:
            indices_by_unvisited_variable[v].append(index)
    visited_counts = [0] * len(scopes)
    heap = [(0, index) for index in range(len(scopes))]
    order: dict[int, None] = {}
    while heap:
        _, index = heapq.heappop(heap)
        if index in order:  # an outdated heap entry
            continue
        order[index] = None
        for other in chain.from_iterable(indices_by_unvisited_variable.pop(v, ()) for v in scopes[index]):
            visited_counts[other] += 1
            heapq.heappush(heap, (-visited_counts[other], other))
    return has_running_intersection([scopes[index] for index in order])


def pack_scopes(scopes: Sequence[Sequence[int]]) -> Scopes:
    """Convert lists of variable indices to the arrays that kernels take."""
    offsets = np.fromiter(accumulate(map(len, scopes), initial=0), np.int64)
    return Scopes(offsets, np.fromiter(chain.from_iterable(scopes), np.int64))


def triangulate_scopes(scopes: Sequence[Sequence[int]], sizes: Array) -> list[list[int]]:
    """Return the families [*parents, node] of a DAG whose skeleton is chordal and links the variables of each scope.

    Parents come first. `sizes` is (variables,) int64, and each variable must be in a scope.
    """
    plan = make_plan(sizes, pack_scopes(scopes), 0, 0, get_limit_bytes())
    if not len(plan.order):
        raise make_limit_error(plan.cells, f"tables of {format_magnitude(plan.cells)} cells")
    offsets, members = plan.scopes.offsets[len(scopes) :], plan.scopes.members
    families = [[*members[offsets[step] : offsets[step + 1]].tolist(), v] for step, v in enumerate(plan.order.tolist())]
    return families[-2::-1]  # the last step eliminates nothing
