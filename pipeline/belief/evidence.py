"""Projecting out observed variables while recording whether they agreed with the evidence.

Conditioning does not commute with ▷, and the bounds on P(A | E) depend on which sets are subsets of E. So evidence
is never applied to a component. Instead, observed variables that are no longer needed merge into one binary
variable, the *agreement*, whose state says whether all of them had their observed states. Like a projection, this
maps each point to a point, so it commutes with the operators wherever projection does.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from pipeline.belief.batch import Assignments
from pipeline.belief.space import Space
from pipeline.graphs.elimination import Evidence
from pipeline.numerics.jit import Array

NO_EVIDENCE: Evidence = MappingProxyType({})
AGREES = 1  # the second of an agreement's two states


class Agreement:
    """An agreement variable. Each instance is distinct, so no other assignment shares it."""


def find_agreements(m: Assignments) -> list[Agreement]:
    return [v for v in m.space.variables if isinstance(v, Agreement)]


def marginalize_onto(m: Assignments, variables: Collection[object], evidence: Evidence = NO_EVIDENCE) -> Assignments:
    """Return one model's marginal over the space of `variables`, plus an agreement if observed ones are dropped."""
    kept = [v for v in m.space.variables if v in variables]
    if evidence:
        # A variable with one state cannot disagree. As an agreement it could, once the vacuous case extends a set.
        dropped = [v for v, size in zip(m.space.variables, m.space.sizes) if size > 1 and v not in variables]
        observed: dict[object, int] = {v: evidence[v] for v in m.variables if v in evidence and v in dropped}
        earlier = find_agreements(m)
        if observed or len(earlier) > 1:
            observed |= dict.fromkeys(earlier, AGREES)
            m = _add_agreement(marginalize_onto(m, [*kept, *observed]), observed)
            kept.append(m.space.variables[-1])
        else:
            kept += earlier
    return m.marginal(m.space.mask(kept)).to_minimal_space()


def observe_kept_variables(m: Assignments, observed: Mapping[Any, tuple[int, ...]]) -> Assignments:
    """Add evidence on variables that are not marginalized out.

    The agreement variable of the result also records whether each variable in `observed` is in its set of states.
    """
    earlier = find_agreements(m)
    m = _add_agreement(m, {**observed, **dict.fromkeys(earlier, AGREES)})
    return marginalize_onto(m, [v for v in m.space.variables if v not in earlier])


def _add_agreement(m: Assignments, observed: Mapping[Any, Any]) -> Assignments:
    """Append an agreement variable, which says at each point whether the variables have their `observed` states."""
    agreement = Agreement()
    m = m.to_space(m.space.union(Space((agreement,), (2,))))
    mismatches = _select_points(m.space, observed) ^ _select_points(m.space, {agreement: AGREES})
    return replace(m, scope=m.scope | m.space.mask([agreement]), sets=m.sets & ~mismatches)


def _select_points(space: Space, states: Mapping[Any, int | tuple[int, ...]]) -> Array:
    """Return the bitset of the points where each variable has its state, or one of its tuple of `states`."""
    state_arrays = list(map(np.atleast_1d, states.values()))
    counts = list(map(len, state_arrays))
    axes = np.repeat([space.variables.index(v) for v in states], counts)
    cylinders = space.compute_cylinders(axes, np.concatenate(state_arrays))
    return np.bitwise_and.reduce(np.bitwise_or.reduceat(cylinders, np.cumsum(counts) - counts))


def drop_contradicting_sets(m: Assignments) -> Assignments:
    """Drop the sets that contradict the evidence so far, and normalize so that much evidence does not underflow.

    No later join of such a set intersects the evidence, and every answer is a ratio of masses of sets that do.
    """
    if not (agreements := find_agreements(m)):
        return m
    agreeing = _select_points(m.space, dict.fromkeys(agreements, AGREES))
    return m.only(np.asarray((m.sets & agreeing).any(axis=1))).normalize()
