"""Propagation of the error bounds of inexact input through the arithmetic on masses.

Each function is interval arithmetic on absolute bounds. A bound that is NaN or infinite explains any difference.
"""

from typing import NamedTuple

import numpy as np

from pipeline.belief.mass_kernels import UNDERFLOW, subtract_sequentially
from pipeline.numerics.jit import Array


class ErrorBounds(NamedTuple):
    """How far each number of an array may be from the value that exact input would give."""

    values: Array  # (numbers,) float64, absolute
    unlisted: float = 0.0  # a bound on the total mass of sets that were dropped because their mass may be zero
    up_to_scale: bool = False  # whether the numbers of a model may also be off by a common factor

    def take(self, rows: Array) -> "ErrorBounds":
        return self._replace(values=self.values[rows])

    def sum_by_target(self, targets: Array, count: int) -> "ErrorBounds":
        return self._replace(values=np.bincount(targets, self.values, count).astype(float, copy=False))


def concatenate_bounds(parts: list[ErrorBounds]) -> ErrorBounds:
    values = np.concatenate([part.values for part in parts])
    return ErrorBounds(values, max(part.unlisted for part in parts), any(part.up_to_scale for part in parts))


def _combine_bounds(values: Array, a: ErrorBounds, b: ErrorBounds) -> ErrorBounds:
    return ErrorBounds(values, min(a.unlisted + b.unlisted, 1.0), a.up_to_scale or b.up_to_scale)


def bound_difference(a: ErrorBounds, b: ErrorBounds, rows: Array) -> ErrorBounds:
    """Return the bounds of `a - b[rows]`. The row -1 stands for an exact zero."""
    return _combine_bounds(a.values + np.append(b.values, 0)[rows], a, b)


@np.errstate(all="ignore")
def bound_product(a: ErrorBounds, max_a: Array, b: ErrorBounds, max_b: Array) -> ErrorBounds:
    """Return the bounds of the elementwise product of numbers whose magnitudes are at most `max_a` and `max_b`."""
    return _combine_bounds(a.values * (max_b + b.values) + max_a * b.values + UNDERFLOW, a, b)


@np.errstate(all="ignore")
def bound_reciprocal(a: ErrorBounds, min_a: Array) -> ErrorBounds:
    """Return the bounds of the reciprocals of numbers that are at least `min_a`."""
    return a._replace(values=np.where(min_a > a.values, a.values / min_a / (min_a - a.values), np.inf))


@np.errstate(all="ignore")
def bound_conditional(parts: ErrorBounds, groups: Array, quotients: Array, min_totals: Array) -> ErrorBounds:
    """Return the bounds of part / (part + rest), where `rest` is the sum of the other numbers in the part's group.

    This is tighter than the bound of a general quotient, because the part's error also changes the total.
    groups, quotients: (numbers,). min_totals: (groups,), lower limits of part + rest.
    """
    total_bounds = np.bincount(groups, parts.values, len(min_totals))[groups] + parts.unlisted
    numerators = (1 - quotients) * parts.values + quotients * (total_bounds - parts.values)
    numerators += np.finfo(float).eps * total_bounds  # the rounding of the two differences above
    denominators = min_totals[groups] - total_bounds
    values = np.where(denominators > 0, np.fmin(numerators / denominators, 1), 1)
    return parts._replace(values=values)


def bound_sequential_differences(bounds: ErrorBounds, rows: Array, other_rows: Array) -> ErrorBounds:
    """Return the bounds after `numbers[row] -= numbers[other_row]` for each pair in order."""
    # The kernel subtracts values but adds scales, so the scale column accumulates the bounds.
    numbers = np.zeros((len(bounds.values), 3))
    numbers[:, 2] = bounds.values
    subtract_sequentially(numbers, rows, other_rows)
    return bounds._replace(values=numbers[:, 2].copy())
