"""95% confidence intervals. The sampling unit is the model, because the cases of one model are not independent."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from pipeline.numerics.jit import Array

Bounds = tuple[float, float]  # an unknown bound is infinite

ERROR_RATE = 0.05  # the probability that an interval misses the true value
# From this many models on, the probability that all values lie on one given side of the median is below 2.5%.
_MIN_MODELS_WITHOUT_BOUNDS = 6
_RELATIVE_ROUNDING_ERROR = 1e-14  # the rounding error of a sum of squares, as a fraction of that sum


class Sums(NamedTuple):
    """Sums of a claim over models, as floats or as arrays of one shape. A model has n premise cases and y hits."""

    tried: Any
    premise: Any  # Σ n
    hits: Any  # Σ y
    models: Any  # the number of models with n > 0
    nn: Any  # Σ n²
    yy: Any  # Σ y²
    ny: Any  # Σ n·y
    yyy: Any  # Σ y³; this and the next two fields are NaN if they were not recorded
    minimum: Any  # of y / n
    maximum: Any


class Estimate(NamedTuple):
    rate: Array
    low: Array
    high: Array


def compute_normal_quantile(error_rate: float) -> float:
    """Return the half-width of a normal interval in standard errors, such as 1.96 for 0.05."""
    return -NormalDist().inv_cdf(error_rate / 2)


def estimate_interval(
    sums: Sums,
    bounds: Bounds | None = None,
    is_measure: bool = False,
    error_rate: float = ERROR_RATE,
    is_sequential: Any = False,
) -> Estimate:
    """Return hits / premise and its interval. All three are NaN where no case met the premise.

    `bounds` is the range of a measure. A measure without bounds has a NaN interval until there are six models and two
    different values. `is_sequential`, a bool or an array, says where a stopping rule chose the number of models.

    >>> three_of_100 = Sums(100, premise=100, hits=3, models=100, nn=100, yy=3, ny=3, yyy=3, minimum=0, maximum=1)
    >>> np.round(estimate_interval(three_of_100, (0, 1), is_measure=True), 3)
    array([0.03 , 0.006, 0.085])
    """
    premise = np.asarray(sums.premise, float)
    with np.errstate(all="ignore"):
        rate = sums.hits / premise
        residual_squares = np.maximum(sums.yy - 2 * rate * sums.ny + rate * rate * sums.nn, 0)  # Σ (y - rate·n)²
        effective_models = premise * premise / sums.nn  # Kish's effective sample size
        if is_measure:
            return _estimate_mean(
                sums, rate, residual_squares, effective_models, bounds or (-np.inf, np.inf), error_rate
            )
        return _estimate_rate(sums, rate, residual_squares, effective_models, error_rate, is_sequential)


def _estimate_rate(
    sums: Sums, rate: Array, residual_squares: Array, effective_models: Array, error_rate: float, is_sequential: Any
) -> Estimate:
    """Return Wilson's interval at the sample size that the variance between models implies."""
    from scipy.special import betaincinv, stdtrit

    z = compute_normal_quantile(error_rate)
    premise, models = np.asarray(sums.premise, float), np.asarray(sums.models, float)
    squared_margin = stdtrit(models - 1, error_rate / 2) ** 2 * models / (models - 1) * residual_squares / premise**2
    sample_size = np.minimum(z**2 * rate * (1 - rate) / squared_margin, premise)
    has_variance = (residual_squares > 1e-12 * sums.yy) & ~np.isnan(sample_size)
    sample_size = np.where(has_variance, sample_size, effective_models)

    shrinkage = z**2 / sample_size
    centre = (rate + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4) / (1 + shrinkage)

    # The sample may miss a subpopulation of this fraction, whose cases could be all hits or all misses.
    unseen_fraction = z**2 / (effective_models + z**2)
    low = np.minimum(centre - margin, rate * (1 - unseen_fraction))
    high = np.maximum(centre + margin, rate + (1 - rate) * unseen_fraction)

    if np.any(is_sequential):  # a rule tends to stop just after a hit, where Wilson's lower end is too high
        effective_hits = rate * sample_size
        clopper_pearson_low = betaincinv(effective_hits, sample_size - effective_hits + 1, error_rate / 2)
        low = np.where(is_sequential, np.fmin(low, clopper_pearson_low), low)
    return Estimate(rate, np.clip(low, 0, 1), np.clip(high, 0, 1))


def _estimate_mean(
    sums: Sums, mean: Array, residual_squares: Array, effective_models: Array, bounds: Bounds, error_rate: float
) -> Estimate:
    """Return an interval whose ends each allow for one more model at the bound on that side. See `_compute_margin`."""
    range_below = np.maximum(mean - np.fmax(sums.minimum, bounds[0]), 0)
    range_above = np.maximum(np.fmin(sums.maximum, bounds[1]) - mean, 0)

    # An unknown bound is extrapolated well beyond the observed values, but not across zero.
    can_extrapolate = (sums.models >= _MIN_MODELS_WITHOUT_BOUNDS) & (np.asarray(sums.minimum) < sums.maximum)
    assumed_min = mean - _extrapolate_range(range_below, range_above, effective_models)
    assumed_max = mean + _extrapolate_range(range_above, range_below, effective_models)
    assumed_min = np.maximum(assumed_min, np.where(sums.minimum >= 0, 0, -np.inf))
    assumed_max = np.minimum(assumed_max, np.where(sums.maximum <= 0, 0, np.inf))
    lower_bound = bounds[0] if np.isfinite(bounds[0]) else np.where(can_extrapolate, assumed_min, np.nan)
    upper_bound = bounds[1] if np.isfinite(bounds[1]) else np.where(can_extrapolate, assumed_max, np.nan)

    # Cancellation can destroy the moments of values far from zero, but the range of the values bounds them.
    variance = (residual_squares + _RELATIVE_ROUNDING_ERROR * sums.yy) / sums.nn
    variance = np.minimum(variance, np.maximum(range_below, range_above) ** 2)
    third_moment, rounding_error = _compute_third_moment(sums, mean, variance)
    third_moment_below = np.fmin(rounding_error - third_moment, variance * range_below)
    third_moment_above = np.fmin(rounding_error + third_moment, variance * range_above)

    low = mean - _compute_margin(effective_models, variance, third_moment_below, mean - lower_bound, error_rate)
    high = mean + _compute_margin(effective_models, variance, third_moment_above, upper_bound - mean, error_rate)
    return Estimate(mean, np.maximum(low, lower_bound), np.minimum(high, upper_bound))


def _extrapolate_range(observed_range: Array, opposite_range: Array, count: Array) -> Array:
    """Return the assumed distance from the mean to an unseen value, from the observed ranges on both sides.

    It is twice `observed_range`, and up to ten times if the extreme value dominates the sum, which indicates a long
    tail. The factors were tuned on normal, lognormal, gamma and rare values.
    """
    fraction_of_sum = np.fmin((observed_range + opposite_range) / (count * opposite_range), 1)
    return np.asarray(observed_range * (2 + 8 * fraction_of_sum))


def _compute_third_moment(sums: Sums, mean: Array, variance: Array) -> tuple[Array, Array]:
    """Return the third central moment of y / n and its rounding error. Both are NaN unless all n are equal."""
    cases_per_model = np.asarray(sums.premise, float) / sums.models
    has_equal_weights = np.isclose(sums.nn, cases_per_model * sums.premise, rtol=1e-12, atol=0)
    raw_moment = np.where(has_equal_weights, sums.yyy / (sums.models * cases_per_model**3), np.nan)
    return raw_moment - 3 * mean * variance - mean**3, 10 * _RELATIVE_ROUNDING_ERROR * abs(raw_moment)


def _compute_margin(count: Array, variance: Array, third_moment: Array, distance: Array, error_rate: float) -> Array:
    """Return how far the true mean may exceed the mean of `count` values with these central moments.

    Add one value at `distance` above the mean, and draw weights for all values uniformly from the simplex. The margin
    is the upper quantile of the weighted mean, approximated by the gamma distribution with the same three moments.
    For values 0 and 1 this gives Clopper and Pearson's interval.
    """
    from scipy.special import gammaincinv

    shift = distance / (count + 1)
    augmented_variance = (count * variance + distance**2) / (count + 1) - shift**2
    augmented_third = (count * third_moment + distance**3) / (count + 1) - 3 * shift * augmented_variance - shift**3

    deviation = np.sqrt(augmented_variance / (count + 2))
    skewness = 2 * augmented_third / ((count + 2) * (count + 3)) / deviation**3

    shape = 4 / np.clip(skewness**2, 1e-6, 4)  # a weighted mean is never more skewed than an exponential
    level = np.where(skewness >= 0, 1 - error_rate / 2, error_rate / 2)
    standard_quantile = (gammaincinv(shape, level) - shape) / np.sqrt(shape)
    return np.where(deviation == 0, 0, shift + deviation * abs(standard_quantile))
