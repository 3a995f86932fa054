"""A perturbation test of whether the error bounds of a sequence can explain a small gap.

Interval arithmetic cannot see that an error moves both sides of an identity alike. The gap between the ends of a
long chain is far below its interval bound, yet it is a product of factors that each barely depend on the errors.

So each inexact mass is shifted at random by a multiple of its bound, once up and once down, and the gap is computed
again with enough decimal digits. Let r₊ and r₋ be the two new gaps divided by the original gap. If errors alone
cause the gap, r₊ and r₋ usually differ in sign, or are both large. For a product of stable factors both are
positive, and r₊·r₋ is at most about 1. The gap is *stable* if one set passes this test in every trial.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pipeline.belief import criteria
from pipeline.belief.batch import Assignments, merge_focal_sets
from pipeline.belief.components import ComponentList
from pipeline.belief.error_propagation import ErrorBounds
from pipeline.belief.masses import Masses
from pipeline.belief.rules import RULES, compute_marginal
from pipeline.errors import TooLarge
from pipeline.numerics.jit import Array


class _Schedule(NamedTuple):
    amplitude: float  # of the shifts, as a multiple of the error bounds
    trial_count: int


# A gap that errors cause passes one trial with a probability of about 1/amplitude. Large shifts need few trials,
# but shifts of many times a large bound would also close a real gap.
_SMALL_BOUND_SCHEDULE = _Schedule(amplitude=64, trial_count=4)
_LARGE_BOUND_SCHEDULE = _Schedule(amplitude=2, trial_count=32)
_MAX_SMALL_BOUND = 2.0**-16

_MIN_MASS_RATIO = Decimal(2) ** -128  # a shift reduces a mass to no less than this fraction, so no focal set vanishes
_MIN_GAP_RATIO = Decimal(2) ** -96  # a gap that shrinks below this fraction has vanished with such a mass
_MAX_RATIO_PRODUCT = 2
_DIGIT_COUNTS = (80, 320, 1_280, 5_120, 20_480, 81_920)
_GUARD_DIGITS = 40
_MAX_BATCHED_SETS = 2**14


class SensitivityTest:
    """The marginal of one sequence on the variables `kept`, as given and with perturbed masses.

    `inexact` has the indices of the components to perturb. All components need their fractions.
    """

    def __init__(self, sequence: ComponentList, kept: list[int], inexact: set[int]) -> None:
        if sequence.rule == "non-interactive":
            # Perturbed components are not projective. This rule gives the same joint without that condition.
            sequence = replace(sequence, rule="d-composition")
        self._sequence = sequence
        self._kept = kept
        self._inexact = sorted(inexact)
        max_bound = max(sequence.components[t].masses.bounds_or_zeros.values.max() for t in inexact)
        self._schedule = _SMALL_BOUND_SCHEDULE if max_bound <= _MAX_SMALL_BOUND else _LARGE_BOUND_SCHEDULE
        self._marginals: dict[tuple[int, range], Assignments] = {}

    def has_stable_gap(self, criterion: str, parts: list[list[int]]) -> bool:
        """Return whether the gap of `criterion`, for the statement with the variables `parts`, survives all trials."""
        try:
            for digit_count in _DIGIT_COUNTS:
                with localcontext(prec=digit_count, Emin=MIN_EMIN, Emax=MAX_EMAX):
                    result = self._run_trials(criterion, parts, digit_count)
                if result is not None:
                    return result
        except TooLarge:
            return False
        return False

    def _run_trials(self, criterion: str, parts: list[list[int]], digit_count: int) -> bool | None:
        """Return whether a gap is stable, or None if `digit_count` digits do not resolve all gaps."""
        marginal = self._get_marginals(digit_count, range(0))
        if not len(marginal.sets):
            return False
        masks = np.array([marginal.space.mask(part) for part in parts])
        left, right = criteria.compute_sides(criterion, criteria.compute_marginals(marginal, masks))
        sets = merge_focal_sets(left, right)
        sets = sets.only(left.get_masses_at(sets).subtract(right.get_masses_at(sets)).has_nonzero_residue())
        left_values, right_values = (side.get_masses_at(sets).get_fractions() for side in (left, right))
        gaps = left_values - right_values
        if (abs(gaps) <= (left_values + right_values) * Decimal(10) ** (_GUARD_DIGITS - digit_count)).any():
            return None

        def compute_ratios(perturbed: Assignments) -> Array:
            left, right = criteria.compute_sides(criterion, criteria.compute_marginals(perturbed, masks))
            return left.get_masses_at(sets).subtract(right.get_masses_at(sets)).get_fractions() / gaps

        stable = np.ones(len(gaps), bool)
        for shifted_up, shifted_down in self._iter_trials(digit_count, len(marginal.sets)):
            if not len(shifted_up.sets) or not len(shifted_down.sets):
                return False
            up = compute_ratios(shifted_up)
            stable &= up > _MIN_GAP_RATIO
            if stable.any():
                down = compute_ratios(shifted_down)
                stable &= (down > _MIN_GAP_RATIO) & (up * down < _MAX_RATIO_PRODUCT)
            if not stable.any():
                return False
        return True

    def _iter_trials(self, digit_count: int, set_count: int) -> Iterator[tuple[Assignments, Assignments]]:
        """Yield the two perturbed marginals of each trial. Most gaps fail the first trial, so it runs alone."""
        trial_count = self._schedule.trial_count
        batch_size = max(1, _MAX_BATCHED_SETS // set_count)
        later = [range(start, min(start + batch_size, trial_count)) for start in range(1, trial_count, batch_size)]
        for trials in [range(1), *later]:
            marginals = self._get_marginals(digit_count, trials)
            for m in range(0, len(marginals), 2):
                yield marginals.select_model(m), marginals.select_model(m + 1)

    def _get_marginals(self, digit_count: int, trials: range) -> Assignments:
        """Return a batch with two perturbed marginals for each trial, or the unperturbed one if there is no trial."""
        if (digit_count, trials) not in self._marginals:
            shifts = self._draw_shifts(trials)
            model_count = max(1, 2 * len(trials))
            components = [
                self._perturb_component(m, shifts.get(t, np.zeros((model_count, len(m.sets)))))
                for t, m in enumerate(self._sequence.components)
            ]
            scopes = [scope.repeat(model_count, axis=0) for scope in self._sequence.scopes]
            sequence = replace(self._sequence, scopes=scopes, components=components)
            self._marginals[digit_count, trials] = compute_marginal(sequence, self._kept).drop_error_bounds()
        return self._marginals[digit_count, trials]

    def _draw_shifts(self, trials: range) -> dict[int, Array]:
        """Return the shifts of each inexact component, as (2 * trials, focal sets) float64."""
        if not trials:
            return {}
        masses = Masses.concatenate(*(self._sequence.components[t].masses for t in self._inexact))
        bounds = np.fmin(masses.bounds_or_zeros.values, 1)
        _, value_indices = np.unique(masses.numbers[:, 0], return_inverse=True)
        rows = []
        for trial in trials:
            independent, by_value = np.random.default_rng(trial).uniform(-1, 1, (2, len(bounds)))
            # Equal numbers were probably rounded alike, so their errors add up. The second term covers that.
            shifts = self._schedule.amplitude * bounds * (independent + by_value[value_indices])
            rows += [shifts, -shifts]
        offsets = np.cumsum([len(self._sequence.components[t].sets) for t in self._inexact])
        return dict(zip(self._inexact, np.split(np.array(rows), offsets[:-1], axis=1)))

    def _perturb_component(self, m: Assignments, shifts: Array) -> Assignments:
        """Return a batch with one copy of `m` for each row of `shifts`. Its exact values are decimals."""
        model_count, set_count = shifts.shape
        rows = np.tile(np.arange(set_count), model_count)
        values = _to_decimals(m.masses.get_fractions())[rows]
        masses = replace(m.masses.take(rows), fractions=values)
        if shifts.any():
            shifted = np.maximum(values + [Decimal(shift) for shift in shifts.flat], values * _MIN_MASS_RATIO)
            masses = _shift_masses(masses, shifted)
        if not RULES[self._sequence.rule].subtracts:
            masses = masses.drop_error_bounds()
        elif bounds := masses.error_bounds:  # the operator needs them to tell a negative mass from noise
            masses = masses.with_error_bounds(ErrorBounds(bounds.values + abs(shifts).ravel()))
        starts = set_count * np.arange(model_count + 1)
        return Assignments(m.space, m.scope.repeat(model_count), m.sets[rows], starts, masses)


def _to_decimals(fractions: Sequence[Fraction] | Array) -> Array:
    return np.array([Decimal(fraction.numerator) / fraction.denominator for fraction in fractions], object)


def _shift_masses(masses: Masses, values: Array) -> Masses:
    """Replace the masses by the decimals `values`. The residues become invalid, but only unperturbed ones are read."""
    numbers = masses.numbers.copy()
    numbers[:, 0] = values.astype(float)
    numbers[:, 2] += abs(numbers[:, 0] - masses.numbers[:, 0])
    return replace(masses, numbers=numbers, fractions=values)
