"""An order of a sequence's components in which a sweep holds few variables at a time.

Under ▷, two adjacent components may swap unless the first introduces a variable of the second (Jiroušek, Lemma 2).
So the joint is the same for any order that starts with the first component and keeps each component after those that
introduce its earlier variables. A sequence fitted along a graph is often much narrower in another such order.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import log2
from typing import NamedTuple

from pipeline.belief.batch import Assignments
from pipeline.belief.components import ComponentList
from pipeline.belief.rules import RULES

_NARROW_BITS = 6  # all frames that fit in one word have the same cost


class Reordered(NamedTuple):
    sequence: ComponentList
    original_indices: Sequence[int]  # the index of each component in the original sequence

    def restore_obstacle_index(self, m: Assignments) -> Assignments:
        """Return `m` with its obstacle's component index converted to that of the original sequence."""
        if m.obstacle is None or m.obstacle.component is None:
            return m
        return replace(m, obstacle=replace(m.obstacle, component=self.original_indices[m.obstacle.component]))


def reorder_for_sweep(sequence: ComponentList, kept: Sequence[int], observed: Sequence[int] = ()) -> Reordered:
    """Return the narrower of the given order and a greedy one. Both have the same marginal on `kept` and `observed`."""
    rule, all_indices = RULES[sequence.rule], range(len(sequence.components))
    if rule.allows_reordering:
        used = (
            sorted({0} | sequence.find_ancestral_components([*kept, *observed]))
            if rule.has_vacuous_case
            else all_indices
        )
        if (given_width := compute_sweep_width(sequence, used, kept)) > _NARROW_BITS:
            order = _order_greedily(sequence, used, kept)
            if compute_sweep_width(sequence, order, kept) < given_width:
                scopes, components = [sequence.scopes[t] for t in order], [sequence.components[t] for t in order]
                return Reordered(replace(sequence, scopes=scopes, components=components), order)
    return Reordered(sequence, all_indices)


def _count_bits(sequence: ComponentList, variables: Sequence[int]) -> float:
    return sum(log2(sequence.sizes[v]) for v in variables)


def compute_sweep_width(sequence: ComponentList, order: Sequence[int], kept: Sequence[int]) -> float:
    """Return log2 of the number of points in the largest frame of a sweep in this `order`."""
    last_use = {v: t for t in order for v in sequence.variables[t]} | dict.fromkeys(kept, -1)
    width = max_width = 0.0
    for t in order:
        width += _count_bits(sequence, [v for v in sequence.variables[t] if sequence.first_use[v] == t])
        max_width = max(max_width, width)
        width -= _count_bits(sequence, [v for v in sequence.variables[t] if last_use[v] == t])
    return round(max_width, 6)


def _order_greedily(sequence: ComponentList, used: Sequence[int], kept: Sequence[int]) -> list[int]:
    """Build the order backwards, always choosing the component that leaves the fewest live bits before it."""
    earlier = {t: sequence.get_earlier_variables(t) for t in used}
    parents = {t: {sequence.first_use[v] for v in earlier[t]} for t in used}
    remaining_children = Counter(parent for t in used for parent in parents[t])
    components_by_variable = defaultdict(list)
    for t in used:
        for v in earlier[t]:
            components_by_variable[v].append(t)
    rank = _rank_depth_first(parents)
    live, backwards = set(kept), dict[int, None]()
    candidates: list[tuple[float, int, int]] = []

    def push_candidate(t: int) -> None:
        if t and not remaining_children[t]:
            added = [v for v in earlier[t] if v not in live]
            released = [v for v in sequence.variables[t] if v in live and v not in earlier[t]]
            heapq.heappush(
                candidates, (round(_count_bits(sequence, added) - _count_bits(sequence, released), 6), -rank[t], t)
            )

    for t in used:
        push_candidate(t)
    while candidates:
        _, _, t = heapq.heappop(candidates)
        if t in backwards:  # an outdated heap entry
            continue
        backwards[t] = None
        added = [v for v in earlier[t] if v not in live]
        live.update(added)
        remaining_children.subtract(parents[t])
        for changed in {*parents[t], *(user for v in added for user in components_by_variable[v])}:
            push_candidate(changed)
    return [0, *reversed(backwards)]


def _rank_depth_first(parents: dict[int, set[int]]) -> dict[int, int]:
    """Return the rank of each component in a depth-first order. Breaking ties by rank finishes one branch at a time."""
    children = defaultdict(list)
    for t, component_parents in parents.items():
        children[max(component_parents, default=-1)].append(t)
    ranks: dict[int, int] = {}
    stack = children[-1]
    while stack:
        t = stack.pop()
        ranks[t] = len(ranks)
        stack += children[t]
    return ranks
