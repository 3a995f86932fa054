"""The coverage of the 95% intervals when a stopping rule chooses the number of models, by seeded simulation."""

import numpy as np
import pytest

from pipeline.execution.stopping import CHECKPOINTS
from pipeline.results.intervals import Sums, estimate_interval

TRIAL_COUNT = 5000
HIT_COUNTS = (1, 2, 5, 20, 100)  # a conjecture rule is the rule with one hit
RELATIVE_ERRORS = (1, 0.5, 0.2, 0.1)


def make_single_cases(probability):
    """Return the premise cases, the hits and the probability of each type of model. Each model has one case."""
    return [(1, 0, 1 - probability), (1, 1, probability)]


def make_clustered_cases(probability):
    """A model has 20 to 200 cases. With this probability it has hits, and then 1 to 16 of them."""
    hit_weights = {1: 0.4, 2: 0.25, 4: 0.2, 8: 0.1, 16: 0.05}
    weights = {0: 1 - probability} | {hits: probability * weight for hits, weight in hit_weights.items()}
    return [(cases, hits, weight / 3) for cases in (20, 100, 200) for hits, weight in weights.items()]


def make_skewed_values(probability):
    """A measure from 0 to 1 that is nonzero with this probability."""
    return [
        (1, 0, 1 - probability),
        (1, 0.05, 0.6 * probability),
        (1, 0.3, 0.3 * probability),
        (1, 1, 0.1 * probability),
    ]


def compute_coverages(model_types, is_measure=False, is_sequential=True, trial_count=TRIAL_COUNT):
    """Return the coverage under each rule. Every trial draws the models up to each checkpoint, as counts by type."""
    n, y, probabilities = np.array(model_types, float).T
    max_count = 2000 / probabilities[y > 0].sum()
    increments = np.diff([count for count in CHECKPOINTS if count <= max_count], prepend=0)
    counts = np.random.default_rng(0).multinomial(increments, probabilities, (trial_count, len(increments))).cumsum(1)
    totals = [counts @ values for values in (n, n, y, np.ones_like(n), n * n, y * y, n * y, y**3)]
    extremes = np.where(counts, y / n, np.inf).min(-1), np.where(counts, y / n, -np.inf).max(-1)
    rate, low, high = estimate_interval(Sums(*totals, *extremes), (0, 1), is_measure, is_sequential=is_sequential)
    true_rate = (probabilities @ y) / (probabilities @ n)
    is_covered = (low <= true_rate) & (true_rate <= high)
    rules = {f"relative_error = {error}": (high - low) / 2 <= error * rate for error in RELATIVE_ERRORS}
    if not is_measure:
        rules |= {f"hits = {hit_count}": counts @ (y > 0) >= hit_count for hit_count in HIT_COUNTS}
    coverages = {}
    for name, is_met in rules.items():
        is_met[:, -1] = True  # the maximum
        coverages[name] = is_covered[np.arange(trial_count), is_met.argmax(axis=1)].mean()
    return coverages


@pytest.mark.parametrize("probability", [0.5, 0.05, 1e-3])
@pytest.mark.parametrize("make_types", [make_single_cases, make_clustered_cases, make_skewed_values])
def test_intervals_cover_at_least_94_percent_under_each_rule(make_types, probability):
    coverages = compute_coverages(make_types(probability), is_measure=make_types is make_skewed_values)
    assert min(coverages.values()) >= 0.94, coverages


def test_interval_for_fixed_counts_would_undercover_at_the_first_hit():
    assert compute_coverages(make_single_cases(1e-3), is_sequential=False, trial_count=1000)["hits = 1"] < 0.9
