"""Tests and fitted assignments by their definitions. A row is a dict, with None for a missing value."""

from collections import Counter, defaultdict
from fractions import Fraction
from itertools import product
from math import log, prod

from scipy.stats import chi2


def count_margins(cells):
    """Return the row sums and the column sums of a Counter of (x, y) pairs."""
    row_sums, column_sums = Counter(), Counter()
    for (i, j), count in cells.items():
        row_sums[i] += count
        column_sums[j] += count
    return row_sums, column_sums


def iter_observed_expected(cells):
    row_sums, column_sums = count_margins(cells)
    for i, j in product(row_sums, column_sums):
        yield cells[i, j], Fraction(row_sums[i] * column_sums[j], cells.total())


def compute_pearson(cells):
    return sum((observed - expected) ** 2 / expected for observed, expected in iter_observed_expected(cells))


def compute_g2(cells):
    return sum(
        2 * observed * log(observed / expected) for observed, expected in iter_observed_expected(cells) if observed
    )


def compute_moments(a, b):
    """Return the permutation mean and variance of X² for the non-zero row sums `a` and column sums `b`."""
    n, r, c = Fraction(sum(a)), len(a), len(b)
    mean = n * (r - 1) * (c - 1) / (n - 1) if n > 1 else 0
    if n <= 3:
        return mean, Fraction(9, 8) if (n, r, c) == (3, 2, 2) else 0
    nu = (n - r) * (r - 1) / (n - 1)
    mu = (n - c) * (c - 1) / (n - 1)
    sigma = (n * sum(Fraction(1, count) for count in a) - r**2) / (n - 2)
    tau = (n * sum(Fraction(1, count) for count in b) - c**2) / (n - 2)
    return mean, 2 * n / (n - 3) * (nu - sigma) * (mu - tau) + n**2 / (n - 1) * sigma * tau


def compute_calibrated(strata):
    """Return the statistic and the degrees of freedom of the calibrated test."""
    pearson_sum = mean_sum = variance_sum = 0
    for cells in strata:
        mean, variance = compute_moments(*(list(sums.values()) for sums in count_margins(cells)))
        if variance:
            pearson_sum += compute_pearson(cells)
            mean_sum += mean
            variance_sum += variance
    if not variance_sum:
        return 0, 0
    matched = pearson_sum * 2 * mean_sum / variance_sum, 2 * mean_sum**2 / variance_sum
    if matched[1] >= 1:
        return matched
    return max(matched, (pearson_sum, mean_sum), key=lambda pair: chi2.sf(*map(float, pair)))


def compute_score(rows, states, x, y, z, test="calibrated", df=None, counts=None):
    """Return the number of cases used, the statistic, the degrees of freedom and p."""
    cells_by_stratum = defaultdict(Counter)
    for row, count in zip(rows, counts or [1] * len(rows)):
        i, j, k = (tuple(row[name] for name in part) for part in (x, y, z))
        if count and None not in i + j + k:
            cells_by_stratum[k][i, j] += count
    strata = list(cells_by_stratum.values())
    if test == "calibrated":
        statistic, df_value = compute_calibrated(strata)
    else:
        statistic = sum(map(compute_pearson if test == "chi2" else compute_g2, strata))
        df_value = sum((len(a) - 1) * (len(b) - 1) for a, b in map(count_margins, strata))
    if df == "nominal":
        x_size, y_size, z_size = (prod(len(states[name]) for name in part) for part in (x, y, z))
        df_value = (x_size - 1) * (y_size - 1) * z_size
    p = chi2.sf(float(statistic), float(df_value)) if df_value else 1.0
    return sum(cells.total() for cells in strata), float(statistic), float(df_value), p


def fit_focal_sets(rows, states, scope):
    """Give each row's set of points on `scope` the mass 1/rows."""
    sets = (product(*(states[name] if row[name] is None else [row[name]] for name in scope)) for row in rows)
    return {points: Fraction(count, len(rows)) for points, count in Counter(map(frozenset, sets)).items()}
