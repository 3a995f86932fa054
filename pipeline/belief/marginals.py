"""Algorithms for a marginal of one generating sequence. `rules` chooses one for each rule.

Each `marginalize_*` function returns the marginal on the `kept` variables, in any order. If there is evidence
on other variables, the result also has an agreement variable; see `evidence`. A *sweep* applies the operator to
the components in order, and projects out each variable after its last use.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.belief.batch import Assignments
from pipeline.belief.components import ComponentList
from pipeline.belief.evidence import NO_EVIDENCE, drop_contradicting_sets, marginalize_onto
from pipeline.belief.operators import compute_conditional, dempster
from pipeline.graphs.elimination import Algebra, Elimination, Evidence

Operator = Callable[[Assignments, Assignments], Assignments]
SMALL_JOINT_BITS = 13


def apply_operator(operator: Operator, joint: Assignments, component: Assignments, t: int) -> Assignments:
    """Apply `operator` to the joint so far and component `t`. A new obstacle records `t`."""
    result = operator(joint, component)
    if result.obstacle and not joint.obstacle:
        return replace(result, obstacle=replace(result.obstacle, component=t))
    return result


def iter_sweep(
    sequence: ComponentList,
    operator: Operator,
    kept: Sequence[int],
    used: Sequence[int],
    evidence: Evidence = NO_EVIDENCE,
) -> Iterator[Assignments]:
    """Yield the joint after each of the `used` components, without the variables that no later one needs.

    This is correct because (m1 ▷ m2)↓L = m1↓L ▷ m2↓L if L contains the shared variables.
    """
    last_use = {v: t for t in used for v in sequence.variables[t]} | dict.fromkeys(kept, len(sequence.components))
    joint = None
    for t in used:
        needed = [v for v in sequence.variables[t] if last_use[v] > t or sequence.first_use[v] < t]
        component = marginalize_onto(sequence.components[t], needed, evidence)
        joint = component if joint is None else apply_operator(operator, joint, component, t)
        joint = marginalize_onto(joint, [v for v in joint.space.variables if last_use.get(v, t) > t], evidence)
        joint = drop_contradicting_sets(joint)
        yield joint


def marginalize_by_sweep(
    sequence: ComponentList, operator: Operator, kept: Sequence[int], evidence: Evidence
) -> Assignments:
    """Sweep through all components, because any of them may make the joint undefined."""
    return _get_last(iter_sweep(sequence, operator, kept, range(len(sequence.components)), evidence))


def marginalize_by_ancestral_sweep(
    sequence: ComponentList, operator: Operator, kept: Sequence[int], evidence: Evidence
) -> Assignments:
    """Sweep through the components that introduce ancestors of the kept and observed variables."""
    used = sorted({0} | sequence.find_ancestral_components([*kept, *evidence]))
    return _get_last(iter_sweep(sequence, operator, kept, used, evidence))


def _get_last(joints: Iterator[Assignments]) -> Assignments:
    return reduce(lambda _, later: later, joints)


def marginalize_by_elimination(
    sequence: ComponentList, _operator: Operator, kept: Sequence[int], evidence: Evidence
) -> Assignments:
    """Use variable elimination, which is valid because Dempster's rule is commutative and associative."""
    return _eliminate_variables(sequence, dict(enumerate(sequence.components)), kept, evidence)


def marginalize_by_conditionals(
    sequence: ComponentList, _operator: Operator, kept: Sequence[int], evidence: Evidence
) -> Assignments:
    """Use variable elimination on the first component and the conditionals of the others."""
    factors = {}
    for t, factor in enumerate(_iter_conditionals(sequence)):
        if factor.obstacle:
            return replace(factor, obstacle=replace(factor.obstacle, component=t))
        factors[t] = factor
    return _eliminate_variables(sequence, factors, kept, evidence)


def _iter_conditionals(sequence: ComponentList) -> Iterator[Assignments]:
    """Yield the first component, and then the conditional of each other one given its earlier variables."""
    yield sequence.components[0]
    for t, m in enumerate(sequence.components[1:], 1):
        yield compute_conditional(m, m.space.mask(sequence.get_earlier_variables(t)))


def _eliminate_variables(
    sequence: ComponentList, factors: dict[int, Assignments], kept: Sequence[int], evidence: Evidence
) -> Assignments:
    """Return the marginal of Dempster's combination of `factors`. `factors[t]` has the variables of component t."""

    def eliminate_variable(m: Assignments, variable: int | None) -> Assignments:
        others = [v for v in m.space.variables if v != variable and v in sequence.first_use]
        return drop_contradicting_sets(marginalize_onto(m, others, evidence))

    def combine_pair(m1: Assignments, m2: Assignments) -> Assignments:
        m = dempster(m1, m2)
        return eliminate_variable(m, None) if evidence else m  # merges the two agreement variables

    def combine_bucket(bucket: list[Assignments]) -> Assignments:
        return reduce(combine_pair, sorted(bucket, key=lambda m: m.space.point_count))

    # The plan ignores the evidence, because an observed variable still links its components.
    plan = Elimination([sequence.variables[t] for t in factors], sequence.sizes, kept)
    algebra = Algebra[Assignments](observe=lambda m, _: m, combine=combine_bucket, eliminate=eliminate_variable)
    return plan.run(algebra, [m.to_minimal_space() for m in factors.values()])


def marginalize_extension(
    sequence: ComponentList, operator: Operator, kept: Sequence[int], evidence: Evidence
) -> Assignments:
    """Marginalize under the rule `non-interactive`. The joint is built unless it is known to have no negative mass.

    That is known if no conditional has a negative mass, because the joint's commonality is the product of theirs.
    """
    if np.log2(sequence.sizes).sum() <= SMALL_JOINT_BITS:
        return _marginalize_joint(sequence, operator, kept, evidence)
    factors: dict[int, Assignments] = {}
    adjusted = False
    for t, (m, factor) in enumerate(zip(sequence.components, _iter_conditionals(sequence))):
        if factor.obstacle or factor.masses.adjusted or not m.sets.any(axis=1).all():
            return _marginalize_joint(sequence, operator, kept, evidence)
        if earlier := sequence.get_earlier_variables(t):
            extended = apply_operator(operator, _marginalize_prefix(sequence, factors, earlier), m, t)
            if extended.obstacle:  # the component is not projective with the joint before it
                return extended
            adjusted |= extended.masses.adjusted
        factors[t] = factor
    used = sequence.find_ancestral_components([*kept, *evidence]) or {0}
    marginal = _eliminate_variables(sequence, {t: factors[t] for t in sorted(used)}, kept, evidence)
    return replace(marginal, masses=replace(marginal.masses, adjusted=adjusted or marginal.masses.adjusted))


def _marginalize_prefix(sequence: ComponentList, factors: dict[int, Assignments], kept: list[int]) -> Assignments:
    """Return a marginal of the joint of `factors`.

    Each component is a marginal of that joint, so no elimination is needed if one contains all `kept` variables.
    """
    latest = max(sequence.first_use[v] for v in kept)
    if set(kept) <= set(sequence.variables[latest]):
        return marginalize_onto(sequence.components[latest], kept)
    used = sorted(sequence.find_ancestral_components(kept))
    return _eliminate_variables(sequence, {t: factors[t] for t in used}, kept, NO_EVIDENCE)


def _marginalize_joint(
    sequence: ComponentList, operator: Operator, kept: Sequence[int], evidence: Evidence
) -> Assignments:
    joint = sequence.components[0]
    for t, component in enumerate(sequence.components[1:], 1):
        joint = apply_operator(operator, joint, component, t)
    return marginalize_onto(joint, kept, evidence)
