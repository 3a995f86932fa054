"""Tests of conditional independence on encoded rows. The commands and the studies share this module."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Literal, get_args

import numpy as np

from pipeline.errors import InputError, format_suggestion
from pipeline.numerics.jit import Array
from pipeline.stats import count_kernels
from pipeline.stats.count_kernels import BLOCK_ROWS, BLOCK_WORDS, CASE_COUNT, DF, NOMINAL_DF, NOT_COUNTED, STATISTIC
from pipeline.utils.distinct import find_distinct_rows
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.limits import check_memory_limit

TestName = Literal["calibrated", "g2", "chi2"]
DfRule = Literal["matched", "adjusted", "nominal"]
_METHODS = {"calibrated": count_kernels.CALIBRATED, "g2": count_kernels.G2, "chi2": count_kernels.CHI2}

MAX_TOTAL_COUNT = 10**12  # the rounding error of a statistic is about 1e-16 of the total count
ROWS_PER_PARTITION = 2**19
_MAX_BIT_SET_STATES = 8  # so that the bit sets are no larger than the codes
_MAX_CELLS_PER_ROW = 16  # up to this, a dense table finds the distinct rows faster than hashing does
_MAX_DENSE_CELLS = 2**18
_SORT_BYTES_PER_ROW = 140
_HASH_PRIME = 1_000_003  # the remainder of a row key by a prime depends on all its variables


def resolve_df_rule(test: str, df: str | None) -> str:
    """Validate a test and its rule for the degrees of freedom, and return that rule.

    Parameters
    ----------
    test : {"calibrated", "g2", "chi2"}
    df : str or None
        The requested rule. None selects the test's default.

    Returns
    -------
    {"matched", "adjusted", "nominal"}

    Examples
    --------
    >>> resolve_df_rule("g2", None), resolve_df_rule("chi2", "nominal"), resolve_df_rule("calibrated", None)
    ('adjusted', 'nominal', 'matched')
    """
    if not isinstance(test, str) or test not in _METHODS:
        raise InputError(f"there is no test {test!r}{format_suggestion(str(test), _METHODS)}")
    if test == "calibrated":
        if df not in (None, "matched"):
            raise InputError(
                f"df={df!r} does not apply to the test 'calibrated' (the default), which computes its own degrees of "
                'freedom; remove df, or choose --test g2 or --test chi2 (test = "g2" in a config or in Python)'
            )
        return "matched"
    if df not in (None, "adjusted", "nominal"):
        raise InputError(f"the test {test!r} has no df={df!r}{format_suggestion(str(df), get_args(DfRule)[1:])}")
    return df or "adjusted"


@lru_cache(maxsize=4)
def _assign_bit_sets(sizes: tuple[int, ...], max_states: int) -> tuple[Array, int]:
    """Give one bit set to each state of the variables with 2 to `max_states` states. Return offsets and total."""
    set_counts = np.array([size if 1 < size <= max_states else 0 for size in sizes])
    return np.where(set_counts, np.cumsum(set_counts) - set_counts, -1), int(set_counts.sum())


@hide_attributes("bit_set_offsets", "bit_sets", "codes", "has_missing", "weights")
@dataclass(frozen=True)
class RowCounter:
    """Rows prepared for counting: each distinct row once with its weight, and all rows as bit sets.

    `count_kernels` describes the arrays. `weights` is float64 if its sum exceeds `count_kernels.MAX_CASES`.
    """

    codes: Array
    weights: Array
    sizes: Array
    has_missing: Array
    bit_set_offsets: Array
    bit_sets: Array

    @classmethod
    def from_codes(cls, codes: Array, sizes: Array, counts: Array | None = None) -> "RowCounter":
        """Prepare rows of data for counting.

        Parameters
        ----------
        codes : (variables, rows) int
            The state index of each value, or MISSING.
        sizes : (variables,) int64
            The number of states of each variable.
        counts : (rows,) int64, optional
            The number of cases that each row represents. The default is one.

        Returns
        -------
        RowCounter
        """
        case_count = codes.shape[1] if counts is None else int(counts.sum())
        if case_count > MAX_TOTAL_COUNT:
            raise InputError(f"the counts add up to {case_count:,}, and a test takes at most {MAX_TOTAL_COUNT:,} cases")
        max_states = _MAX_BIT_SET_STATES if counts is None else 0  # a bit cannot stand for several cases
        offsets, set_count = _assign_bit_sets(tuple(sizes.tolist()), max_states)
        block_count = -(-codes.shape[1] // BLOCK_ROWS)
        bit_sets = np.zeros((block_count, set_count, BLOCK_WORDS), np.uint64)
        has_missing = np.zeros(len(sizes), bool)
        count_kernels.pack_bit_sets(codes, offsets, bit_sets, has_missing)
        distinct_codes, weights = aggregate_rows(codes, sizes, counts)
        weight_type = np.uint32 if case_count <= count_kernels.MAX_CASES else np.float64
        return cls(distinct_codes, weights.astype(weight_type), sizes, has_missing, offsets, bit_sets)

    def score_statements(self, members: Array, bounds: Array, test: str, df_rule: str) -> Array:
        """Test statements on the rows.

        Parameters
        ----------
        members, bounds : array
            The attributes of a `StatementBatch` with these names.
        test : {"calibrated", "g2", "chi2"}
        df_rule : str
            The result of `resolve_df_rule`.

        Returns
        -------
        (statements, 3) float64
            The number of cases, the statistic and the degrees of freedom.
        """
        scores = np.empty((len(bounds) // 3, 4))
        if self.weights.dtype.kind == "f":
            self._score_sparse_tables(members, bounds, test, scores, range(len(scores)))
        else:
            arrays = self.codes, self.weights, self.sizes, self.has_missing, self.bit_set_offsets, self.bit_sets
            if count_kernels.score_statements(*arrays, members, bounds, _METHODS[test], scores):
                skipped = np.flatnonzero(scores[:, CASE_COUNT] == NOT_COUNTED)
                self._score_sparse_tables(members, bounds, test, scores, skipped.tolist())
        if df_rule == "nominal":
            scores[:, DF] = scores[:, NOMINAL_DF]
        return scores[:, :NOMINAL_DF]

    def _score_sparse_tables(
        self, members: Array, bounds: Array, test: str, scores: Array, indices: Sequence[int]
    ) -> None:
        """Fill `scores[indices]` without a dense table."""
        for index in indices:
            x, y, z = np.split(members, bounds[3 * index : 3 * index + 4])[1:4]
            case_count, statistic, df, variance = self._sum_partitions(x, y, z, test)
            if test == "calibrated":
                statistic, df = count_kernels.match_moments(statistic, df, variance)
            with np.errstate(over="ignore", invalid="ignore"):
                x_states, y_states, z_states = (self.sizes[part].prod(dtype=float) for part in (x, y, z))
                scores[index, NOMINAL_DF] = (x_states - 1) * (y_states - 1) * z_states
            scores[index, [CASE_COUNT, STATISTIC, DF]] = case_count, statistic, df

    def _sum_partitions(self, x: Array, y: Array, z: Array, test: str) -> Array:
        """Add up `_sum_nonzero_cells` over a partition of the strata, which bounds the memory for sorting."""
        variables = [*x, *y, *z]
        is_complete = np.ones(len(self.weights), bool)
        for variable in variables:
            is_complete &= self.codes[variable] >= 0
        partition_count = 1 + len(is_complete) // ROWS_PER_PARTITION
        partition_of_row = _encode_rows(self.codes, self.sizes, [*z]) % _HASH_PRIME % partition_count
        sums = np.zeros(4)
        for partition in range(partition_count):
            rows = np.flatnonzero(is_complete & (partition_of_row == partition))
            check_memory_limit(
                len(rows) * (_SORT_BYTES_PER_ROW + len(variables)), "sorting the rows", "use fewer variables"
            )
            if len(rows):
                codes = np.array([self.codes[variable, rows] for variable in variables])
                sums += _sum_nonzero_cells(codes, self.weights[rows], self.sizes[variables], len(x), len(y), test)
        return sums


def _sum_nonzero_cells(codes: Array, weights: Array, sizes: Array, x_count: int, y_count: int, test: str) -> Array:
    """Return four sums over the strata: cases, statistic, and the mean and variance of the statistic.

    For "g2" and "chi2" the mean is the adjusted degrees of freedom, and the variance is not computed.
    `codes` has the variables of x, y and z in turn, and no missing values.
    """
    x, y, z = range(x_count), range(x_count, x_count + y_count), range(x_count + y_count, len(sizes))

    def group_rows(variables: Sequence[int]) -> tuple[Array, Array, Array]:
        """Return the marginal count of each row, the marginal cell of each row, and the first row of each cell."""
        first_rows, cell_of_row = find_distinct_rows(_encode_rows(codes, sizes, variables)[:, None])
        return np.bincount(cell_of_row, weights)[cell_of_row], cell_of_row, first_rows

    n_xyz, _, xyz_cells = group_rows([*x, *y, *z])
    n_xz, _, xz_cells = group_rows([*x, *z])
    n_yz, _, yz_cells = group_rows([*y, *z])
    n_z, stratum, z_cells = group_rows(z)
    n, r, c = n_z[z_cells], np.bincount(stratum[xz_cells]), np.bincount(stratum[yz_cells])
    observed, expected = n_xyz[xyz_cells], (n_xz * n_yz / n_z)[xyz_cells]
    if test == "g2":
        g2 = 2 * (observed * np.log(observed / expected)).sum()
        return np.array([n.sum(), max(g2, 0.0), (r - 1) @ (c - 1), 0])

    # An empty cell adds its expected count, and the expected counts of a stratum add up to n.
    empty_cell_terms = np.maximum(n - np.bincount(stratum[xyz_cells], expected), 0)
    empty_cell_terms[np.bincount(stratum[xyz_cells]) == r * c] = 0
    pearson = np.bincount(stratum[xyz_cells], (observed - expected) ** 2 / expected) + empty_cell_terms
    if test == "chi2":
        return np.array([n.sum(), pearson.sum(), (r - 1) @ (c - 1), 0])

    def compute_imbalance(margins: Array, cells: Array, nonzero_counts: Array) -> Array:
        terms = (n_z[cells] - nonzero_counts[stratum[cells]] * margins[cells]) ** 2 / margins[cells]
        return np.bincount(stratum[cells], terms) / n

    imbalances = compute_imbalance(n_xz, xz_cells, r), compute_imbalance(n_yz, yz_cells, c)
    strata = np.column_stack([pearson, n, r, c, *imbalances])
    return np.array([n.sum(), *count_kernels.sum_moments(strata[(r > 1) & (c > 1)])])


def _encode_rows(codes: Array, sizes: Array, variables: Sequence[int]) -> Array:
    """Return (rows,) int64 keys that are equal exactly for rows that agree on `variables`, missing values included."""
    keys, key_range = np.zeros(codes.shape[1], np.int64), 1
    for variable in variables:
        radix = int(sizes[variable]) + 1
        if key_range * radix >= 2**62:
            keys, key_range = find_distinct_rows(keys[:, None])[1], len(keys)
        keys *= radix
        keys += codes[variable]
        key_range *= radix
    return keys


def aggregate_rows(codes: Array, sizes: Array, counts: Array | None = None) -> tuple[Array, Array]:
    """Return the distinct rows of `codes`: (variables, rows), and the number of cases in each as int64.

    `counts`: (rows,) is the number of cases in each row, by default 1. Rows without cases are dropped.

    >>> codes, counts = aggregate_rows(np.array([[0, 1, 0, -1]]), np.array([2]))
    >>> codes.tolist(), counts.tolist()
    ([[0, 1, -1]], [2, 1, 1])
    """
    if counts is not None:
        codes, counts = codes[:, counts > 0], counts[counts > 0]
    row_count = codes.shape[1]
    cell_count = prod(sizes.tolist())
    if 0 < cell_count <= min(_MAX_CELLS_PER_ROW * row_count, _MAX_DENSE_CELLS) and codes.min(initial=0) == 0:
        strides = (cell_count // np.cumprod(sizes)).astype(np.int32)
        cells = np.einsum("v,vr->r", strides, codes).astype(np.intp)
        first_row_of_cell = np.full(cell_count, row_count)
        np.minimum.at(first_row_of_cell, cells, np.arange(row_count))
        first_rows = np.sort(first_row_of_cell[first_row_of_cell < row_count])
        totals = np.bincount(cells, counts)[cells[first_rows]]
    else:
        first_rows, group_of_row = find_distinct_rows(_encode_rows(codes, sizes, range(len(sizes)))[:, None])
        totals = np.bincount(group_of_row, counts)
    return codes.take(first_rows, axis=1), totals.astype(np.int64, copy=False)


def compute_p_values(statistics: Array, df: Array) -> Array:
    """Compute the upper tail of the χ² distribution.

    Parameters
    ----------
    statistics, df : array of float
        The statistics and their degrees of freedom, with the same shape.

    Returns
    -------
    array of float
        The p-values. They are 1 where `df` is 0.

    Examples
    --------
    >>> compute_p_values(np.array([3.841, 3.841]), np.array([1, 0])).round(3).tolist()
    [0.05, 1.0]
    """
    from scipy.special import chdtrc

    return np.where(df > 0, chdtrc(df, statistics), 1.0)
