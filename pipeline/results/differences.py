"""Confidence intervals for the difference of two rates or means. The sampling unit is the model.

Each function returns the two margins: how far the interval extends below and above the difference.
"""

from typing import Any, NamedTuple

import numpy as np

from pipeline.numerics.jit import Array
from pipeline.results.intervals import ERROR_RATE, Estimate, compute_normal_quantile

_RELATIVE_ROUNDING_ERROR = 1e-12  # two values of one model that differ by less are equal


class ComparisonSide(NamedTuple):
    """One side of a comparison. The arrays have a last axis of models, which may be only some of the models."""

    cases: Array  # 0 for a model that this side lacks
    hits: Array
    total_cases: Any  # over all models
    rate: Any


class PairedSums(NamedTuple):
    """Sums over the models of both sides.

    A model with n of a side's N cases, and y hits, has the weight n / N and the residual (y - rate·n) / N on that
    side. Its error is the later residual minus the first. Its change is its contribution to the difference of
    the two rates.
    """

    first_weight_squares: Any
    later_weight_squares: Any
    first_residual_squares: Any
    later_residual_squares: Any
    error_squares: Any
    error_cubes: Any
    absolute_changes: Any
    unmatched_count: Any  # models with cases on one side only
    increased_count: Any  # models with cases on both sides and a higher rate on the later one
    decreased_count: Any
    max_change: Any  # a maximum, not a sum

    def merge(self, other: "PairedSums") -> "PairedSums":
        """Return the sums over two disjoint sets of models."""
        merged = PairedSums(*map(np.add, self, other))
        return merged._replace(max_change=np.maximum(self.max_change, other.max_change))


def compute_paired_sums(first: ComparisonSide, later: ComparisonSide) -> PairedSums:
    """Sum over the last axis, on which both sides have the same models in the same order."""
    first_weights, later_weights = (side.cases / side.total_cases for side in (first, later))
    first_residuals, later_residuals = (
        (side.hits - side.rate * side.cases) / side.total_cases for side in (first, later)
    )
    errors = later_residuals - first_residuals
    changes = abs(errors + (later.rate - first.rate) * (first_weights + later_weights) / 2)
    changes[
        changes <= _RELATIVE_ROUNDING_ERROR * (abs(first.hits) + abs(first.rate) * first.cases) / first.total_cases
    ] = 0
    increases = later.hits * first.cases - first.hits * later.cases
    return PairedSums(
        first_weight_squares=np.square(first_weights).sum(-1),
        later_weight_squares=np.square(later_weights).sum(-1),
        first_residual_squares=np.square(first_residuals).sum(-1),
        later_residual_squares=np.square(later_residuals).sum(-1),
        error_squares=np.square(errors).sum(-1),
        error_cubes=(errors * errors * errors).sum(-1),
        absolute_changes=changes.sum(-1),
        unmatched_count=((first.cases > 0) != (later.cases > 0)).sum(-1),
        increased_count=(increases > 0).sum(-1),
        decreased_count=(increases < 0).sum(-1),
        max_change=changes.max(-1),
    )


def combine_margins(first: Estimate, later: Estimate, correlation: Any = 0) -> tuple[Array, Array]:
    """Combine the intervals of two estimates that have this `correlation`, by Newcombe's square-and-add method.

    >>> below, above = combine_margins(Estimate(0.1, 0.07, 0.15), Estimate(0.5, 0.38, 0.54))
    >>> print(f"{below:.2f} {above:.2f}")
    0.13 0.05
    """

    def combine(a: Array, b: Array) -> Array:
        return np.asarray(np.sqrt((a - b) ** 2 + 2 * (1 - correlation) * a * b))

    return (
        combine(later.rate - later.low, first.high - first.rate),
        combine(later.high - later.rate, first.rate - first.low),
    )


def compute_paired_margins(
    sums: PairedSums, first: Estimate, later: Estimate, value_range: float, error_rate: float = ERROR_RATE
) -> tuple[Array, Array]:
    """Return the margins of a paired difference. They are NaN if either side has no interval.

    `first` and `later` are the estimates of the two sides at `error_rate`. `value_range` is the width of the range of
    the claim's values, which may be infinite.
    """
    with np.errstate(all="ignore"):
        model_count = 1 / np.maximum(sums.first_weight_squares, sums.later_weight_squares)  # Kish's effective size
        observed = _compute_score_margins(sums, model_count, error_rate)
        unseen = _compute_unseen_margins(sums, model_count, later.rate - first.rate, value_range, error_rate)
        # The paired errors understate the uncertainty of a side with few models, so also combine the two intervals.
        covariance = (sums.first_residual_squares + sums.later_residual_squares - sums.error_squares) / 2
        correlation = covariance / np.sqrt(sums.first_residual_squares * sums.later_residual_squares)
        combined = combine_margins(first, later, np.clip(np.nan_to_num(correlation, posinf=0, neginf=0), -1, 1))
    margins = np.maximum(observed, unseen)
    # Without bounds and without any change, nothing in the pairs limits the difference.
    margins = np.where(np.isinf(margins), combine_margins(first, later), margins)
    needs_combined = (sums.unmatched_count > 0) | np.isnan(combined)
    below, above = np.where(needs_combined, np.maximum(margins, combined), margins)
    return below, above


def _compute_score_margins(sums: PairedSums, model_count: Array, error_rate: float) -> list[Array]:
    """Return Student's margins, widened on the side of the longer tail as in Wilson's interval.

    If the mean moves by δ towards that tail, its variance grows by δ times the third moment over the second.
    """
    from scipy.special import stdtrit

    df = np.maximum(model_count - 1, 1)
    squared_quantile = stdtrit(df, 1 - error_rate / 2) ** 2
    variance = sums.error_squares * (df + 1) / df
    variance_slope = np.nan_to_num(sums.error_cubes / sums.error_squares)
    shifts = (squared_quantile * np.maximum(sign * variance_slope, 0) / 2 for sign in (-1, 1))
    return [shift + np.sqrt(shift**2 + squared_quantile * variance) for shift in shifts]


def _compute_unseen_margins(
    sums: PairedSums, model_count: Array, difference: Array, value_range: float, error_rate: float
) -> list[Array]:
    """Return the margins that allow for a rare kind of model that the sample missed.

    Such a model may change in either direction by as much as any observed model, and by up to nine times as much if
    few models changed. If none changed, it may change by the whole `value_range`.
    """
    squared_quantile = compute_normal_quantile(error_rate) ** 2
    unseen_fraction = squared_quantile / (model_count + squared_quantile)
    extrapolated = model_count * sums.max_change * (1 + 8 * sums.max_change / sums.absolute_changes)
    distance = np.where(sums.max_change > 0, extrapolated + abs(difference), np.inf)
    return [unseen_fraction * np.minimum(distance, value_range - sign * difference) for sign in (-1, 1)]
