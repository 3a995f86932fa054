"""Outcomes for a sequence with inexact masses.

The criteria are first evaluated on the numbers as given. A criterion that fails there stays false only if one
of these tests shows that the error bounds cannot explain the failure. Otherwise its outcome becomes
WITHIN_ERROR_BOUNDS.

1. Interval arithmetic on the two sides of the identity.
2. Interval arithmetic on an equivalent determinant, which is tighter if the first test is close.
3. Perturbation of the input (`sensitivity`), which finds the tiny gap between the ends of a long chain.

If the joint is small, the first test runs on many statements at once, which decides most of them.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np

from pipeline.belief import criteria
from pipeline.belief.batch import Assignments, merge_focal_sets, stack_focal_sets
from pipeline.belief.components import ComponentList
from pipeline.belief.criteria import CRITERIA, StatementMarginals
from pipeline.belief.error_propagation import ErrorBounds
from pipeline.belief.masses import Masses
from pipeline.belief.rules import RULES, compute_marginal, find_inexact_dependencies
from pipeline.belief.sensitivity import SensitivityTest
from pipeline.belief.witness import compute_added_points
from pipeline.errors import TooLarge
from pipeline.numerics.exact_fallback import ExactArithmeticRequired, run_with_exact_fallback
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import FAILS, HOLDS, TOO_LARGE, WITHIN_ERROR_BOUNDS
from pipeline.variables.batch import StatementBatch

_FACTORIZES, _NON_INTERACTIVE, _RECTANGULAR = range(3)
_PLACEHOLDER_FRACTION = 2.0**-40  # a listed zero becomes a focal set with this fraction of its error bound as mass
_CLOSE_RATIO = 1 / 64  # the determinant is tried at sets whose gap exceeds this fraction of the first test's bound
_MAX_DETERMINANT_SETS = 256
_MAX_BATCHED_FRAME_POINTS = 1024
_MAX_BATCHED_SETS = 2**13
_CLEAR_GAP_FACTOR = 2  # a gap above this multiple of its error bound is a failure without further tests


def mark_indeterminate(outcomes: Array, sequence: ComponentList, statements: StatementBatch) -> Array:
    """Return `outcomes` with WITHIN_ERROR_BOUNDS wherever the error bounds leave a criterion indeterminate.

    outcomes: (criteria, 1, statements) uint8, on the numbers as given. An inexact sequence is always a batch of one.
    """
    if not sequence.inexact:
        return outcomes
    outcomes = outcomes.copy()
    by_criterion = outcomes[:, 0]

    # Both criteria need rectangular focal sets, so a non-rectangular set is decisive unless its mass may be zero.
    in_question = (by_criterion == FAILS).any(axis=0)
    if (by_criterion[_RECTANGULAR] == FAILS).any() and not _has_uncertain_focal_sets(sequence):
        in_question &= by_criterion[_RECTANGULAR] == HOLDS
    if _has_uncertain_signs(sequence):
        in_question[:] = True
    in_question &= by_criterion[_FACTORIZES] != TOO_LARGE
    if not in_question.any():
        return outcomes

    if not RULES[sequence.rule].subtracts:  # under a subtracting rule, further sets could cause a negative mass
        sequence = replace(sequence, components=list(map(_add_zero_mass_sets, sequence.components)))
    float_sequence = replace(sequence, components=[m.drop_fractions() for m in sequence.components])

    if not _has_uncertain_signs(sequence):
        in_question &= ~_find_clear_failures(by_criterion, in_question, float_sequence, statements)

    indices_by_variables = defaultdict(list)
    for s in np.flatnonzero(in_question).tolist():
        indices_by_variables[frozenset(v for part in statements.get_set_indices(s) for v in part)].append(s)
    for variables, indices in indices_by_variables.items():
        marginal = _InexactMarginal(sequence, float_sequence, sorted(variables))
        for s in indices:
            try:
                by_criterion[:, s] = marginal.update_outcomes(by_criterion[:, s], statements.get_set_indices(s))
            except TooLarge:
                by_criterion[:, s] = TOO_LARGE
    return outcomes


def _has_uncertain_signs(sequence: ComponentList) -> bool:
    return RULES[sequence.rule].subtracts or any(m.masses.adjusted for m in sequence.components)


def _find_clear_failures(outcomes: Array, mask: Array, sequence: ComponentList, statements: StatementBatch) -> Array:
    """Return a mask of the statements in `mask` whose failed criteria all fail by far more than the joint's bounds.

    outcomes: (criteria, statements) uint8. mask: (statements,) bool. Non-rectangular statements are not tested.
    """
    is_clear = np.zeros_like(mask)
    indices = np.flatnonzero(mask & (outcomes[_RECTANGULAR] == HOLDS))
    variable_count = len(sequence.sizes)
    if len(indices) < 2 or variable_count > 62 or prod(map(int, sequence.sizes)) > _MAX_BATCHED_FRAME_POINTS:
        return is_clear
    masks = statements.masks[0]
    if 2**variable_count - 1 not in masks.sum(axis=1):  # no statement needs the joint, which may be costly
        return is_clear
    with suppress(TooLarge, ExactArithmeticRequired):  # the remaining statements are tested one by one
        joint = compute_marginal(sequence, range(variable_count))
        batch_size = _MAX_BATCHED_SETS // max(1, len(joint.sets))
        if batch_size < 2 or not len(joint.sets):
            return is_clear
        for start in range(0, len(indices), batch_size):
            batch = indices[start : start + batch_size]
            marginals = criteria.compute_marginals(_repeat_model(joint, len(batch)), masks[batch])
            is_decided = [
                (outcomes[index, batch] != FAILS) | _has_clear_gap(CRITERIA[index], marginals)
                for index in (_FACTORIZES, _NON_INTERACTIVE)
            ]
            is_clear[batch] = np.all(is_decided, axis=0)
    return is_clear


def _repeat_model(m: Assignments, count: int) -> Assignments:
    """Return a batch of `count` copies of a batch of one."""
    rows = np.tile(np.arange(len(m.sets)), count)
    starts = len(m.sets) * np.arange(count + 1)
    return Assignments(m.space, m.scope.repeat(count), m.sets[rows], starts, m.masses.take(rows))


def _has_clear_gap(criterion: str, marginals: StatementMarginals) -> Array:
    """Return (models,) bool: whether floats alone show a gap far beyond the error bounds at some focal set."""
    left, right = criteria.compute_sides(criterion, marginals)
    gaps = left.masses.subtract(right.masses, left.find(right))
    bounds = gaps.bounds_or_zeros
    return left.any(gaps.min_magnitudes > _CLEAR_GAP_FACTOR * (bounds.values + bounds.unlisted))


def _has_uncertain_focal_sets(sequence: ComponentList) -> bool:
    """Return whether the error bounds allow a focal set of a component to vanish, or another one to appear."""
    return any(
        bounds.unlisted > 0 or not (bounds.values < m.masses.min_magnitudes).all()
        for m in sequence.components
        if (bounds := m.masses.error_bounds)
    )


def _add_zero_mass_sets(m: Assignments) -> Assignments:
    """Turn the listed zeros of a component into focal sets, with negligible masses and their own error bounds."""
    if (zeros := m.zero_mass_sets) is None:
        return m
    bounds = np.maximum(zeros.error_bounds, np.finfo(float).tiny)
    numerators, denominators = np.array([b.as_integer_ratio() for b in bounds * _PLACEHOLDER_FRACTION], object).T
    masses = Masses.from_ratios(numerators, denominators, exact=m.masses.fractions is not None)
    added = Assignments(
        m.space, m.scope, zeros.sets, np.array([0, len(masses)]), masses.with_error_bounds(ErrorBounds(bounds))
    )
    listed = replace(m, masses=m.masses.with_error_bounds(m.masses.bounds_or_zeros._replace(unlisted=0.0)))
    enlarged = stack_focal_sets(listed, added)
    return enlarged.project(enlarged.scope)[0]  # projecting merges a set that is listed twice


class _InexactMarginal:
    """The marginal, with error bounds, on the variables of one or more statements."""

    def __init__(self, sequence: ComponentList, float_sequence: ComponentList, kept: list[int]) -> None:
        self._sequence = sequence
        self._float_sequence = float_sequence
        self._kept = kept
        self._marginals: dict[bool, Assignments] = {}

    def _get_marginal(self, exact: bool) -> Assignments:
        if exact and any(m.masses.fractions is None for m in self._sequence.components):
            raise ExactArithmeticRequired
        if exact not in self._marginals:
            sequence = self._sequence if exact else self._float_sequence
            self._marginals[exact] = compute_marginal(sequence, self._kept)
        return self._marginals[exact]

    @cached_property
    def _sensitivity_test(self) -> SensitivityTest | None:
        """None where perturbation would show no more than interval arithmetic, or cannot cover all errors."""
        dependencies = RULES[self._sequence.rule].find_dependencies(self._sequence, self._kept)
        inexact = find_inexact_dependencies(self._sequence, self._kept)
        components = [self._sequence.components[t] for t in inexact]
        if len(dependencies) < 2 or not inexact:
            return None
        if any(m.masses.bounds_or_zeros.unlisted and not m.zero_mass_sets for m in components):
            return None
        sequence = replace(self._sequence, components=list(map(_add_zero_mass_sets, self._sequence.components)))
        return SensitivityTest(sequence, self._kept, inexact)

    def update_outcomes(self, outcomes: Array, parts: list[list[int]]) -> list[int]:
        """Return the three `outcomes` of the statement on `parts`, with WITHIN_ERROR_BOUNDS where that applies."""
        result = run_with_exact_fallback(
            lambda exact: _apply_interval_tests(outcomes, self._get_marginal(exact), parts)
        )
        for index in (_FACTORIZES, _NON_INTERACTIVE):
            if outcomes[index] == FAILS and result[index] == WITHIN_ERROR_BOUNDS:
                test = self._sensitivity_test
                if test is None or not test.has_stable_gap(CRITERIA[index], parts):
                    break  # if errors explain the gap of one criterion, the other one is not searched for a smaller gap
                result[index] = FAILS
        return result


def _apply_interval_tests(outcomes: Array, marginal: Assignments, parts: list[list[int]]) -> list[int]:
    if not marginal.masses.inexact or not len(marginal.sets):
        return outcomes.tolist()
    marginals = criteria.compute_marginals(marginal, np.array([marginal.space.mask(part) for part in parts]))
    # An adjusted joint does not exist on the numbers as given, so no identity is certain to hold in it.
    result = np.where(marginal.masses.adjusted & (outcomes == HOLDS), WITHIN_ERROR_BOUNDS, outcomes).tolist()
    if result[_RECTANGULAR] == FAILS:
        non_rectangular = marginals.xyz.only(np.asarray(compute_added_points(marginals).any(axis=1)))
        if not non_rectangular.masses.is_within_bounds().all():
            return result
        result[_RECTANGULAR] = WITHIN_ERROR_BOUNDS
    for index in (_FACTORIZES, _NON_INTERACTIVE):
        if result[index] == FAILS and not _has_gap_beyond_bounds(CRITERIA[index], marginals):
            result[index] = WITHIN_ERROR_BOUNDS
    return result


def _has_gap_beyond_bounds(criterion: str, marginals: StatementMarginals) -> bool:
    """Return whether the two sides of `criterion` differ at some set by more than the error bounds."""
    left, right = criteria.compute_sides(criterion, marginals)
    sets = merge_focal_sets(left, right)
    left_masses, right_masses = left.get_masses_at(sets), right.get_masses_at(sets)
    if not left_masses.is_within_bounds(right_masses).all():
        return True
    gaps = left_masses.subtract(right_masses)
    with np.errstate(all="ignore"):
        ratios = abs(gaps.numbers[:, 0]) / gaps.bounds_or_zeros.values
    if not (ratios > _CLOSE_RATIO).any() or compute_added_points(marginals).any():
        return False
    closest = np.argsort(-ratios)[:_MAX_DETERMINANT_SETS]
    close_sets = sets.only(np.isin(np.arange(len(ratios)), closest) & (ratios > _CLOSE_RATIO))
    return _has_nonzero_determinant(criterion, marginals, close_sets)


def _has_nonzero_determinant(criterion: str, marginals: StatementMarginals, sets: Assignments) -> bool:
    """Return whether xyz·z - xz·yz exceeds its error bound at one of `sets`. All focal sets must be rectangular.

    The four numbers are masses or commonalities. They are overlapping sums of the masses of m_xyz, so interval
    arithmetic counts each error several times. With the disjoint sums a = xyz, b = xz - a, c = yz - a and
    d = z - a - b - c, the same difference is a·d - b·c, which counts each error once.
    """
    if criterion == "factorizes":
        xyz, xz, yz, z = (_get_projected_masses(m, sets) for m in marginals)
    else:
        xyz, xz, yz, z = (m.commonality(sets) for m in marginals)
    b = _remove_terms(xz, xyz)
    c = _remove_terms(yz, xyz)
    d = _remove_terms(_remove_terms(z, xz), c)
    unlisted = z.bounds_or_zeros.unlisted
    a, b, c, d = (
        term.with_error_bounds(ErrorBounds(term.bounds_or_zeros.values + unlisted)) for term in (xyz, b, c, d)
    )
    return not a.multiply(d).is_within_bounds(b.multiply(c)).all()


def _get_projected_masses(m: Assignments, sets: Assignments) -> Masses:
    """Return the mass in `m`, which may be zero, of the projection of each of `sets`."""
    projections, rows = sets.project(m.scope)
    return m.get_masses_at(projections).take(rows)


def _remove_terms(total: Masses, terms: Masses) -> Masses:
    """Return `total` minus some of its own `terms`. Their errors leave the sum with them."""
    total_bounds = total.bounds_or_zeros.values
    with np.errstate(invalid="ignore"):
        bounds = abs(total_bounds - terms.bounds_or_zeros.values) + 2.0**-40 * total_bounds
    return total.subtract(terms).with_error_bounds(ErrorBounds(bounds))
