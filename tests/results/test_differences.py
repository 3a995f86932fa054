"""A seeded simulation of the coverage of the intervals for a difference."""

import numpy as np
import pytest

from pipeline.results.differences import ComparisonSide, combine_margins, compute_paired_margins, compute_paired_sums
from pipeline.results.intervals import estimate_interval
from tests.results.test_intervals import compute_sums

TRIAL_COUNT = 2000
MIN_COVERAGE = 0.935  # 2,000 trials of an interval with 95% coverage stay above this with probability 99.9%
MODEL_COUNTS = [(10, 10), (150, 150), (15, 150), (150, 120)]


def draw_events(both, only_first, only_later):
    """One case for each model, which is a hit on both sides or on one with these probabilities."""

    def draw(rng, size):
        u, ones = rng.random(size), np.ones(size)
        return ones, u < only_first + both, ones, (only_first <= u) & (u < only_first + both + only_later)

    return draw, only_later - only_first


def draw_clustered(first_rate, later_rate):
    """Up to 24 cases for each model, and few models have most of the hits. A first hit is also a later hit."""

    def draw(rng, size):
        cases = rng.integers(0, 25, size)
        later_hits = rng.binomial(cases, rng.beta(0.5, 0.5 / later_rate - 0.5, size))
        return cases, rng.binomial(later_hits, first_rate / later_rate), cases, later_hits

    return draw, later_rate - first_rate


def draw_rare_premise(rng, size):
    """The later side has cases in a fifth of the models only."""
    ones, hits, has_case = np.ones(size), rng.random(size) < 0.1, rng.random(size) < 0.2
    has_case[:, :2] = True
    return ones, hits, has_case * 1.0, hits & has_case


def draw_values(draw_first, draw_change, mean_change):
    def draw(rng, size):
        values = draw_first(rng, size)
        return np.ones(size), values, np.ones(size), values + draw_change(rng, values)

    return draw, mean_change


def draw_normal(rng, size):
    return rng.normal(0, 1, size)


RATES = {
    "equal": draw_events(0.3, 0.1, 0.1),
    "common": draw_events(0.3, 0.1, 0.3),
    "opposite": draw_events(0, 0.4, 0.6),
    "rarely different": draw_events(0.5, 0, 0.01),
    "rarely different in both directions": draw_events(0.5, 0.01, 0.01),
    "rare": draw_events(0.002, 0.002, 0.01),
    "absent from the first": draw_events(0, 0, 0.03),
    "clustered": draw_clustered(0.055, 0.06),
    "clustered and rare": draw_clustered(0.001, 0.004),
    "rare premise": (draw_rare_premise, 0),
}
BOUNDED = {
    "shrunk": draw_values(lambda rng, size: rng.random(size), lambda rng, x: -x * rng.random(x.shape) / 5, -0.05),
    "rare loss": draw_values(
        lambda rng, size: rng.random(size), lambda rng, x: -x * (rng.random(x.shape) < 0.02), -0.01
    ),
}
UNBOUNDED = {
    "normal": draw_values(draw_normal, lambda rng, x: rng.normal(0.1, 0.2, x.shape), 0.1),
    "lognormal": draw_values(draw_normal, lambda rng, x: rng.lognormal(0, 1, x.shape), np.exp(0.5)),
    "rare counts": draw_values(lambda rng, size: rng.poisson(2, size), lambda rng, x: rng.poisson(0.02, x.shape), 0.02),
}
POPULATIONS = RATES | BOUNDED | UNBOUNDED


def simulate_intervals(name, model_counts, method, error_rate=0.05):
    """Return the lower and upper ends of each trial that has an interval."""
    draw, _ = POPULATIONS[name]
    rng, size = np.random.default_rng(0), (TRIAL_COUNT, max(model_counts))
    counts = draw(rng, size)
    if method == "independent":
        counts = *counts[:2], *draw(rng, size)[2:]
    sides, estimates = [], []
    for cases, hits, model_count in zip(counts[::2], counts[1::2], model_counts):
        cases, hits = (np.where(np.arange(size[1]) < model_count, values, 0.0) for values in (cases, hits))
        bounds = (0, 1) if name in BOUNDED else None
        estimates.append(estimate_interval(compute_sums(hits, cases), bounds, name not in RATES, error_rate))
        sides.append(ComparisonSide(cases, hits, cases.sum(-1, keepdims=True), estimates[-1].rate[:, None]))
    if method == "paired":
        value_range = np.inf if name in UNBOUNDED else 1
        below, above = compute_paired_margins(compute_paired_sums(*sides), *estimates, value_range, error_rate)
    else:
        below, above = combine_margins(*estimates, 0 if method == "independent" else -1)
    difference, has_interval = estimates[1].rate - estimates[0].rate, ~np.isnan(below)
    assert has_interval.mean() > 0.99
    return (difference - below)[has_interval], (difference + above)[has_interval]


def compute_coverage(name, *arguments):
    low, high = simulate_intervals(name, *arguments)
    _, true_difference = POPULATIONS[name]
    return np.mean((low <= true_difference) & (true_difference <= high))


@pytest.mark.parametrize("method", ["paired", "independent"])
@pytest.mark.parametrize("name", POPULATIONS)
def test_intervals_reach_nominal_coverage(name, method):
    coverages = {counts: compute_coverage(name, counts, method) for counts in MODEL_COUNTS}
    assert min(coverages.values()) >= MIN_COVERAGE, coverages


def test_shared_models_without_rows_are_covered_at_any_correlation():
    assert compute_coverage("opposite", (300, 300), "without rows") >= MIN_COVERAGE


@pytest.mark.parametrize("method", ["paired", "independent"])
@pytest.mark.parametrize("name", ["equal", "rarely different in both directions", "rare premise"])
def test_lower_error_rate_is_kept_without_a_true_difference(name, method):
    assert compute_coverage(name, (300, 300), method, 0.002) >= 0.995


def test_paired_interval_is_narrow():
    """The normal interval has the width 2 · 1.96 · 0.2 / √300."""
    low, high = simulate_intervals("normal", (300, 300), "paired")
    assert np.median(high - low) == pytest.approx(0.0453, rel=0.1)
    paired, unpaired = (simulate_intervals("clustered", (300, 300), method) for method in ("paired", "independent"))
    assert np.mean(paired[0] > 0) > 0.7
    assert np.mean(unpaired[0] > 0) < 0.1
