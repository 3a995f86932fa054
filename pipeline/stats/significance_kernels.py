"""Decisions of χ² tests at a fixed level, which are cheaper than their p-values."""

from math import log, sqrt

import numpy as np

from pipeline.numerics.jit import Array, kernel
from pipeline.numerics.outcomes import FAILS, HOLDS, WITHIN_ERROR_BOUNDS
from pipeline.stats.count_kernels import CASE_COUNT, DF, STATISTIC, compute_chi2_tail


@kernel
def decide_tests(scores: Array, alpha: float) -> Array:
    """Return HOLDS where p > `alpha`, FAILS elsewhere, and the outcome of a null verdict for a test without cases.

    scores: (statements, 3) float64, from `RowCounter.score_statements`
    """
    outcomes, t = np.empty(len(scores), np.uint8), -log(alpha)
    for index in range(len(scores)):
        statistic, df = scores[index, STATISTIC], scores[index, DF]
        if scores[index, CASE_COUNT] == 0:
            outcomes[index] = WITHIN_ERROR_BOUNDS
        elif not df > 0:
            outcomes[index] = HOLDS
        elif statistic > df + 2 * sqrt(df * t) + 2 * t:  # then p < exp(−t) (Laurent and Massart, 2000)
            outcomes[index] = FAILS
        elif statistic < df / 2 and df > 1000:  # then 1 − p < exp(−96) by Chernoff's bound; df may be infinite
            outcomes[index] = HOLDS
        else:
            outcomes[index] = HOLDS if compute_chi2_tail(statistic, df) > alpha else FAILS
    return outcomes
