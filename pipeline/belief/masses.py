"""The arithmetic of every operator: gather, multiply, divide and add masses.

An operator pairs focal sets and passes their row indices, as one-dimensional int32 arrays, to these methods.
They compute with floats and residues, and also with fractions and error bounds where those are present.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from pipeline.belief import error_propagation, mass_kernels
from pipeline.belief.error_propagation import ErrorBounds
from pipeline.belief.mass_kernels import NOISE_FLOOR, UNDERFLOW
from pipeline.numerics.exact_fallback import ExactArithmeticRequired
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import FAILS, HOLDS, INDETERMINATE
from pipeline.numerics.rationals import convert_to_residue_pairs
from pipeline.utils.limits import check_memory_limit, format_magnitude

_FLOAT, _RESIDUE, _SCALE = range(3)
_NINE_DIGITS = 2.0**-20  # a float of at least this fraction of its scale is accurate to nine digits
_MIN_SCALE = 2.0**-970  # a number with a smaller scale is at or below the lower end of the float range
_BOUND_MARGIN = 1 + 2.0**-16  # covers the rounding of the error bounds themselves, which files store with six digits
_SAFELY_INSIDE = 1 / 4  # a float below this fraction of its error bound needs no confirmation in fractions
_FRACTION_BYTES = 250
_make_fractions = np.frompyfunc(Fraction, 2, 1)


def make_row_indices(count: int) -> Array:
    return np.arange(count, dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Masses:
    """An array of masses of focal sets, or of numbers computed from them.

    Attributes
    ----------
    numbers : (masses, 3) float64
        The float, residue and scale of each number; see `mass_kernels`.
    fractions : (masses,) object, or None
        The exact values. None unless the computation uses fractions. `sensitivity` stores long decimals here.
    error_bounds : ErrorBounds or None
        The effect of inexact input on each number. None if all input was exact.
    adjusted : bool
        Whether an earlier operator was defined only up to those error bounds.
    """

    numbers: Array
    fractions: Array | None = None
    error_bounds: ErrorBounds | None = None
    adjusted: bool = False

    @classmethod
    def from_ratios(cls, numerators: Array, denominators: Array, exact: bool) -> "Masses":
        """Create masses from two integer arrays of shape (masses,). With `exact`, keep the fractions."""
        numbers = np.empty((len(numerators), 3))
        numbers[:, (_FLOAT, _RESIDUE)] = convert_to_residue_pairs(numerators, denominators)
        numbers[:, _SCALE] = numbers[:, _FLOAT] + UNDERFLOW
        fractions = _make_fractions(numerators.astype(object), denominators.astype(object)) if exact else None
        return cls(numbers, fractions)

    @classmethod
    def from_fractions(cls, fractions: list[Fraction], exact: bool = True) -> "Masses":
        """Create masses from a non-empty list of fractions. With `exact`, keep the fractions."""
        numerators, denominators = np.array([fraction.as_integer_ratio() for fraction in fractions], object).T
        return cls.from_ratios(numerators, denominators, exact)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def inexact(self) -> bool:
        """Whether these numbers depend on inexact input."""
        return self.error_bounds is not None

    @property
    def bounds_or_zeros(self) -> ErrorBounds:
        """The error bounds, which are zeros for exact input."""
        return self.error_bounds or ErrorBounds(np.zeros(len(self)))

    def with_error_bounds(self, bounds: ErrorBounds) -> "Masses":
        return replace(self, error_bounds=bounds)

    def drop_error_bounds(self) -> "Masses":
        """Return the same numbers, treated as exact."""
        return Masses(self.numbers, self.fractions)

    @property
    def floats(self) -> Array:
        """Each number to at least nine digits, within the float range.

        Raises ExactArithmeticRequired if that needs fractions and there are none.
        """
        floats, _, scales = self.numbers.T
        accurate = _has_nine_digits(floats, scales) | (scales < _MIN_SCALE)
        return floats if accurate.all() else self.get_fractions().astype(float)

    @property
    def max_magnitudes(self) -> Array:
        """An upper limit on the absolute value of each number as given."""
        return abs(self.numbers[:, _FLOAT]) + NOISE_FLOOR * self.numbers[:, _SCALE]

    @property
    def min_magnitudes(self) -> Array:
        """A lower limit on the absolute value of each number as given. It may be negative."""
        return abs(self.numbers[:, _FLOAT]) - NOISE_FLOOR * self.numbers[:, _SCALE]

    def get_values(self) -> Array:
        """Return numbers for display: the fractions if they are known, or else floats that have not underflowed."""
        if self.fractions is None and self._is_accurate().all():
            return self.numbers[:, _FLOAT]
        return self.get_fractions() + Fraction()

    def get_value(self, row: int) -> Fraction | float:
        return self.take(np.array([row])).get_values().item()

    def _is_accurate(self) -> Array:
        """Return a mask of the floats that have lost their digits neither by underflow nor by cancellation."""
        floats, _, scales = self.numbers.T
        in_range = (scales >= _MIN_SCALE) & (_NINE_DIGITS * scales < 1)
        return _has_nine_digits(floats, scales) & (in_range | (scales == 0))

    def get_fractions(self) -> Array:
        """Return the fractions, or raise ExactArithmeticRequired so that the caller recomputes with them."""
        if self.fractions is None:
            raise ExactArithmeticRequired
        return self.fractions

    def drop_fractions(self) -> "Masses":
        return Masses(self.numbers, None, self.error_bounds, self.adjusted)

    def take(self, rows: Array) -> "Masses":
        fractions = None if self.fractions is None else self.fractions[rows]
        bounds = self.error_bounds and self.error_bounds.take(rows)
        return Masses(self.numbers.take(rows, axis=0), fractions, bounds, self.adjusted)

    def make_ones(self, count: int) -> "Masses":
        """Return `count` ones, with fractions if these masses have them."""
        fractions = None if self.fractions is None else np.ones(count, object)
        return Masses(np.ones((count, 3)), fractions, None, self.adjusted)

    def concatenate(self, *others: "Masses") -> "Masses":
        """Return these rows, followed by those of the others."""
        parts = self, *others
        known = [part.fractions for part in parts if part.fractions is not None]
        fractions = np.concatenate(known) if len(known) == len(parts) else None
        bounds = None
        if any(part.error_bounds for part in parts):
            bounds = error_propagation.concatenate_bounds([part.bounds_or_zeros for part in parts])
        adjusted = any(part.adjusted for part in parts)
        return Masses(np.concatenate([part.numbers for part in parts]), fractions, bounds, adjusted)

    def sum_by_target(self, targets: Array, count: int, rows: Array | None = None) -> "Masses":
        """Return `count` sums. Sum t adds those of `rows`, by default all rows, whose target is t."""
        rows = make_row_indices(len(self)) if rows is None else rows
        sums = np.zeros((count, 3))
        mass_kernels.accumulate_rows(self.numbers, rows, targets, sums)
        fractions = None if self.fractions is None else _sum_fractions(self.fractions[rows], targets, count)
        bounds = self.error_bounds and self.error_bounds.take(rows).sum_by_target(targets, count)
        return Masses(sums, fractions, bounds, self.adjusted)

    def sum_products(self, lefts: Array, other: "Masses", rights: Array, targets: Array, count: int) -> "Masses":
        """Return `count` sums. Sum t adds self[left]·other[right] over the pairs whose target is t."""
        sums = np.zeros((count, 3))
        mass_kernels.accumulate_products(self.numbers, lefts, other.numbers, rights, targets, sums)
        terms = self._multiply_fractions(lefts, other, rights)
        fractions = None if terms is None else _sum_fractions(terms, targets, count)
        term_bounds = self._bound_products(lefts, other, rights)
        bounds = term_bounds and term_bounds.sum_by_target(targets, count)
        return Masses(sums, fractions, bounds, self.adjusted or other.adjusted)

    def multiply(self, other: "Masses", rows: Array | None = None, *, left_rows: Array | None = None) -> "Masses":
        """Return self[left_rows]·other[rows]. By default `left_rows` is all rows, and `rows` equals it."""
        lefts = make_row_indices(len(self)) if left_rows is None else left_rows
        rights = lefts if rows is None else rows
        numbers = np.empty((len(lefts), 3))
        mass_kernels.multiply_rows(self.numbers, lefts, other.numbers, rights, numbers)
        fractions = self._multiply_fractions(lefts, other, rights)
        bounds = self._bound_products(lefts, other, rights)
        return Masses(numbers, fractions, bounds, self.adjusted or other.adjusted)

    def _multiply_fractions(self, lefts: Array, other: "Masses", rights: Array) -> Array | None:
        if self.fractions is None or other.fractions is None:
            return None
        check_memory_limit(_FRACTION_BYTES * len(lefts), f"{format_magnitude(len(lefts))} exact products of masses")
        return self.fractions[lefts] * other.fractions[rights]

    def _bound_products(self, lefts: Array, other: "Masses", rights: Array) -> ErrorBounds | None:
        if self.error_bounds is None and other.error_bounds is None:
            return None
        a, b = self.bounds_or_zeros.take(lefts), other.bounds_or_zeros.take(rights)
        return error_propagation.bound_product(a, self.max_magnitudes[lefts], b, other.max_magnitudes[rights])

    def _invert(self) -> "Masses":
        numbers = mass_kernels.compute_reciprocals(self.numbers)
        fractions = None if self.fractions is None else np.frompyfunc(_invert_exactly, 1, 1)(self.fractions)
        bounds = self.error_bounds and error_propagation.bound_reciprocal(self.error_bounds, self.min_magnitudes)
        return Masses(numbers, fractions, bounds, self.adjusted)

    def divide(self, other: "Masses", rows: Array | None = None) -> "Masses":
        """Return self / other[rows], by default row by row. Every quotient must lie between 0 and 1."""
        quotients = self.multiply(other._invert(), rows)
        if quotients.fractions is not None:
            # Only division brings an underflowed float back into range, so recompute those from the fractions.
            lost = (self.numbers[:, _SCALE] < _MIN_SCALE) | ~np.isfinite(quotients.numbers[:, _SCALE])
            recomputed = quotients.fractions[lost].astype(float)
            quotients.numbers[lost, _FLOAT] = recomputed
            quotients.numbers[lost, _SCALE] = abs(recomputed) + UNDERFLOW
        if quotients.error_bounds:
            np.fmin(quotients.error_bounds.values, 1, out=quotients.error_bounds.values)
        return quotients

    def divide_by_totals(self, totals: "Masses", groups: Array) -> "Masses":
        """Return self / totals[groups], where `totals` has the sum of each group of these masses."""
        if self.error_bounds is None:
            return self.divide(totals, groups)
        quotients = self.drop_error_bounds().divide(totals.drop_error_bounds(), groups)
        floats = quotients.numbers[:, _FLOAT]
        bounds = error_propagation.bound_conditional(self.error_bounds, groups, floats, totals.min_magnitudes)
        return Masses(quotients.numbers, quotients.fractions, bounds, self.adjusted)

    def normalize(self, groups: Array, count: int) -> "Masses":
        """Return each mass divided by the total of its group.

        An error that a whole group shares cancels in each criterion and in the next normalization. Adding it
        to every mass would double the bounds at each step, so the bounds are marked `up_to_scale` instead.
        """
        totals = self.sum_by_target(groups, count).drop_error_bounds()
        floats, _, scales = totals.numbers.T
        np.copyto(scales, floats, where=_has_nine_digits(floats, scales))
        if totals.fractions is not None:
            totals.fractions[totals.fractions == 0] = 1  # empty groups
        quotients = self.divide(totals, groups)
        if not (bounds := quotients.error_bounds):
            return quotients
        min_total = float(floats[groups].min(initial=1.0))
        unlisted = bounds.unlisted / max(min_total, bounds.unlisted, UNDERFLOW)
        return quotients.with_error_bounds(ErrorBounds(bounds.values, unlisted, up_to_scale=True))

    def subtract_sequentially(self, rows: Array, other_rows: Array) -> "Masses":
        """Return a copy after `masses[row] -= masses[other_row]` for each pair in order."""
        result = self.take(make_row_indices(len(self)))
        mass_kernels.subtract_sequentially(result.numbers, rows, other_rows)
        if result.fractions is not None:
            for row, other_row in zip(rows.tolist(), other_rows.tolist()):
                result.fractions[row] -= result.fractions[other_row]
        if result.error_bounds is None:
            return result
        bounds = error_propagation.bound_sequential_differences(result.error_bounds, rows, other_rows)
        return result.with_error_bounds(bounds)

    def add(self, other: "Masses") -> "Masses":
        return self.concatenate(other).sum_by_target(np.tile(make_row_indices(len(self)), 2), len(self))

    def subtract(self, other: "Masses", rows: Array | None = None) -> "Masses":
        """Return self - other[rows], by default row by row. The row -1 stands for zero."""
        rows = make_row_indices(len(self)) if rows is None else rows
        numbers, fractions, bounds = np.empty_like(self.numbers), None, None
        mass_kernels.subtract_rows(self.numbers, other.numbers, rows, numbers)
        if self.fractions is not None and other.fractions is not None:
            fractions = self.fractions - np.append(other.fractions, 0)[rows]
        if self.error_bounds or other.error_bounds:
            bounds = error_propagation.bound_difference(self.bounds_or_zeros, other.bounds_or_zeros, rows)
        return Masses(numbers, fractions, bounds, self.adjusted or other.adjusted)

    def is_zero(self) -> Array:
        """Return a mask of the numbers that are exactly zero."""
        if self.fractions is not None:
            return self.fractions == 0
        outcomes = mass_kernels.compare_rows_to_zero(self.numbers)
        if (outcomes == INDETERMINATE).any():
            raise ExactArithmeticRequired
        return outcomes == HOLDS

    def has_nonzero_residue(self) -> Array:
        """Return a mask of the numbers whose residue proves that they are not zero."""
        return mass_kernels.compare_rows_to_zero(self.numbers) == FAILS

    def compute_signs(self) -> Array:
        """Return the exact sign of each number: -1, 0 or 1."""
        zeros = self.is_zero()
        if self.fractions is None and (zeros | (self.min_magnitudes > 0)).all():
            return np.where(zeros, 0, np.sign(self.numbers[:, _FLOAT]))
        return np.where(zeros, 0, np.where(self.get_fractions() > 0, 1, -1))

    def is_within_bounds(self, other: "Masses | None" = None) -> Array:
        """Return a mask of the numbers that differ from `other`, by default from zero, within their error bounds."""
        gaps = self if other is None else self.subtract(other)
        zeros, bounds = gaps.is_zero(), gaps.bounds_or_zeros
        limits = np.fmin((bounds.values + bounds.unlisted) * _BOUND_MARGIN, np.inf)  # NaN becomes infinite
        if gaps.fractions is None:
            accurate = self._is_accurate() & (True if other is None else other._is_accurate())
            far_inside = accurate & (abs(gaps.numbers[:, _FLOAT]) <= _SAFELY_INSIDE * limits)
            inside = zeros | far_inside | (gaps.max_magnitudes <= limits)
            if (inside | (gaps.min_magnitudes > limits)).all():
                return inside
        return abs(gaps.get_fractions()) <= limits


def _has_nine_digits(floats: Array, scales: Array) -> Array:
    return (abs(floats) >= _NINE_DIGITS * scales) & (scales < np.inf)


def _invert_exactly(number: Any) -> Any:
    """Return 1 / number for a fraction, a decimal or an integer, never as a float."""
    return Fraction(1, number) if type(number) is int else 1 / number


def _sum_fractions(terms: Array, targets: Array, count: int) -> Array:
    sums = np.zeros(count, object)
    np.add.at(sums, targets, terms)
    return sums
