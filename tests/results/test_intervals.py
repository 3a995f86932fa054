from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from pipeline.results.intervals import estimate_interval

TRIAL_COUNT = 2000


def compute_sums(y, n=1, recorded=True):
    """Sum over the models on the last axis. A model has `n` premise cases and `y` hits."""
    y = np.asarray(y, float)
    n = np.broadcast_to(n, y.shape).astype(float)
    parts = {"premise": n, "hits": y, "models": n > 0, "nn": n * n, "yy": y * y, "ny": n * y}
    means = np.where(n > 0, y, np.nan) / np.maximum(n, 1)
    optional_sums = {"yyy": (y**3).sum(-1), "minimum": np.fmin.reduce(means, -1), "maximum": np.fmax.reduce(means, -1)}
    optional_sums = optional_sums if recorded else dict.fromkeys(optional_sums, np.nan)
    return SimpleNamespace(**{name: part.sum(-1) for name, part in parts.items()}, **optional_sums)


# A sampler for each distribution, and its mean.
BOUNDED = {
    "uniform": (lambda rng, size: rng.random(size), 0.5),
    "skewed": (lambda rng, size: rng.beta(0.05, 5, size), 0.05 / 5.05),
    "skewed to the left": (lambda rng, size: rng.beta(5, 0.1, size), 5 / 5.1),
    "rare": (lambda rng, size: (rng.random(size) < 0.01) * rng.random(size), 0.005),
    "rare among small": (lambda rng, size: np.where(rng.random(size) < 0.02, 1, rng.random(size) / 500), 0.02098),
    "rare among middling": (lambda rng, size: np.where(rng.random(size) < 0.03, 0, 0.6), 0.582),
    "0 or 1": (lambda rng, size: rng.random(size) < 0.1, 0.1),
}
UNBOUNDED = {
    "normal": (lambda rng, size: rng.normal(-0.1, 1, size), -0.1),
    "far from zero": (lambda rng, size: rng.normal(1e9, 1, size), 1e9),
    "exponential": (lambda rng, size: rng.exponential(5, size), 5),
    "lognormal": (lambda rng, size: rng.lognormal(0, 1, size), np.exp(0.5)),
    "long tail": (lambda rng, size: rng.lognormal(0, 1.5, size), np.exp(1.125)),
    "mostly near zero": (lambda rng, size: rng.gamma(0.1, 1, size), 0.1),
    "rare amounts": (lambda rng, size: (rng.random(size) < 0.03) * rng.exponential(1, size), 0.03),
    "negative lognormal": (lambda rng, size: -rng.lognormal(0, 1, size), -np.exp(0.5)),
    "heavy tails": (lambda rng, size: rng.standard_t(3, size), 0),
    "rare counts": (lambda rng, size: rng.poisson(0.02, size), 0.02),
}


def compute_coverage(estimate, true_mean):
    """Return the fraction of the non-NaN intervals that contain `true_mean`."""
    has_interval = ~np.isnan(estimate.low)
    assert has_interval.any()
    return np.mean(((estimate.low <= true_mean) & (true_mean <= estimate.high))[has_interval])


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("models", [1, 3, 10, 30, 100, 500])
@pytest.mark.parametrize("case", BOUNDED)
def test_bounded_measures_reach_nominal_coverage(case, models, recorded):
    draw, true_mean = BOUNDED[case]
    estimate = estimate_interval(
        compute_sums(draw(np.random.default_rng(0), (TRIAL_COUNT, models)), recorded=recorded), (0, 1), is_measure=True
    )
    assert compute_coverage(estimate, true_mean) >= 0.945
    assert (estimate.low >= 0).all()
    assert (estimate.low <= estimate.rate).all()
    assert (estimate.rate <= estimate.high).all()
    assert (estimate.high <= 1).all()


@pytest.mark.parametrize("models", [30, 100, 500])
@pytest.mark.parametrize("case", UNBOUNDED)
def test_measures_without_bounds_reach_nominal_coverage(case, models):
    draw, true_mean = UNBOUNDED[case]
    values = draw(np.random.default_rng(0), (TRIAL_COUNT, models))
    estimate = estimate_interval(compute_sums(values), None, is_measure=True)
    assert compute_coverage(estimate, true_mean) >= 0.945
    assert not (estimate.low[values.min(axis=1) >= 0] < 0).any()
    assert not (estimate.high[values.max(axis=1) <= 0] > 0).any()


@pytest.mark.parametrize("bounds", [(0, 1), (0, np.inf), None])
@pytest.mark.parametrize("models", [30, 300])
def test_measures_reach_nominal_coverage_with_unequal_case_counts(models, bounds):
    rng = np.random.default_rng(0)
    cases = rng.geometric(0.1, (TRIAL_COUNT, models)) - 1
    assert (
        compute_coverage(
            estimate_interval(compute_sums(cases * rng.beta(0.5, 5, cases.shape), cases), bounds, True), 1 / 11
        )
        >= 0.945
    )


@pytest.mark.parametrize("bounds", [(0, 1), None])
def test_many_models_get_nearly_the_normal_interval(bounds):
    values = np.random.default_rng(0).beta(1, 3, 100_000)
    _, low, high = estimate_interval(compute_sums(values), bounds, is_measure=True)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / len(values) ** 0.5, rel=0.02)


@pytest.mark.parametrize("ones", [0, 1, 5, 50, 99])
def test_a_measure_of_zeros_and_ones_gets_clopper_and_pearsons_interval(ones):
    exact = stats.binomtest(ones, 100).proportion_ci()
    _, low, high = estimate_interval(compute_sums(np.arange(100) < ones), (0, 1), is_measure=True)
    assert (low, high) == pytest.approx((exact.low, exact.high), abs=1e-3)


@pytest.mark.parametrize("values", [[0] * 100, [7] * 100, [1, 2, 3, 4, 5]])
def test_unbounded_measure_with_constant_or_few_values_has_no_interval(values):
    mean, low, high = estimate_interval(compute_sums(values), None, is_measure=True)
    assert mean == np.mean(values)
    assert np.isnan([low, high]).all()


@pytest.mark.parametrize(("models", "fraction"), [(10, 0.3), (30, 0.05), (100, 0.02), (300, 0.5)])
def test_rates_reach_nominal_coverage_with_correlated_cases(models, fraction):
    rng = np.random.default_rng(0)
    premises = rng.integers(1, 200, (TRIAL_COUNT, models))
    hits = rng.binomial(premises, 0.8 * (rng.random(premises.shape) < fraction))
    assert compute_coverage(estimate_interval(compute_sums(hits, premises)), 0.8 * fraction) > 0.93


def test_a_rate_of_zero_is_bounded_by_models_not_statements():
    rate, low, high = estimate_interval(compute_sums([0] * 100, 240))
    assert rate == low == 0
    assert 1 - 0.025 ** (1 / 100) < high < 0.04
    assert estimate_interval(compute_sums([1] + [0] * 99, 240)).high > high


@pytest.mark.parametrize("measure", [False, True])
def test_a_premise_that_never_held_has_no_estimate(measure):
    assert np.isnan(estimate_interval(compute_sums([0], 0), (0, 1), measure)).all()
