"""Contingency tables of encoded rows, and the test statistics of each table.

A table has a cell for each (x, y, z), with z changing fastest. The cells of one z are a *stratum*. A table with few
cells is counted from bit sets, 64 rows at a time. Any other table is counted from the distinct rows.

`score_statement` tests one statement and can be called from another kernel. `score_statements` shows how.

The kernels share these arrays:
    codes: (variables, rows) of a signed integer type; a state index, or negative for a missing value
    weights: (rows,) uint32; the number of cases that each row stands for. Their sum is at most MAX_CASES.
    sizes: (variables,) int64; the number of states
    has_missing: (variables,) bool; whether any value of the variable is missing
    bit_set_offsets: (variables,) int64; the index of the variable's first state in `bit_sets`, or -1 if it has none
    bit_sets: (blocks, states, BLOCK_WORDS) uint64; for each block of cases, those that have the state
    table: (cells or more,) uint32
    index_buffer: (2 · BLOCK_ROWS,) uint32; scratch space for the cell index of each row in a chunk

Indices are cast to unsigned types where that removes numba's check for negative indices from a loop.
"""

from math import exp, lgamma, log

import numpy as np
from numba import int64, uint32, uint64

from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.simd_kernels import count_bits

G2, CHI2, CALIBRATED = range(3)  # the values of the parameter `method`
CASE_COUNT, STATISTIC, DF, NOMINAL_DF = range(4)  # the fields of a score
NOT_COUNTED = -1.0  # the CASE_COUNT of a statement whose dense table is too large
MAX_CASES = 2**31 - 1  # so that a count fits in uint32 and a product of two counts in int64
BLOCK_WORDS = 16
BLOCK_ROWS = 64 * BLOCK_WORDS
MAX_BIT_SET_CELLS = 64
_ROWS_PER_BLOCK_CELL = 14  # counting this many rows takes as long as counting one cell in one block of bit sets
_TABLE_COPIES = 4  # consecutive rows increment different copies of a small table, which avoids store-to-load stalls
_SERIES_TOLERANCE = 1e-14
_LOGS = np.log(np.arange(2**11).clip(min=1))


@kernel
def pack_bit_sets(codes: Array, bit_set_offsets: Array, bit_sets: Array, has_missing: Array) -> None:
    """Fill `bit_sets` and `has_missing`, which must be zero on entry."""
    for variable in range(len(codes)):
        offset = bit_set_offsets[variable]
        for row in range(codes.shape[1]):
            state = codes[variable, row]
            if state < 0:
                has_missing[variable] = True
            elif offset >= 0:
                bit_sets[row // BLOCK_ROWS, offset + state, row // 64 % BLOCK_WORDS] |= uint64(1) << uint64(row % 64)


@inline
def _fill_zeros(values: Array) -> None:
    for i in range(len(values)):
        values[i] = 0


@inline
def _add_terms(sums: Array, terms: Array) -> None:
    for i in range(len(sums)):
        sums[i] += terms[i]


@inline
def _count_joint_states(sizes: Array, variables: Array) -> float:
    count = 1.0
    for variable in variables:
        count *= sizes[variable]
    return count


@subroutine
def _count_from_bit_sets(
    bit_sets: Array, offsets: Array, sizes: Array, variables: Array, subsets: Array, table: Array
) -> None:
    """Partition the rows of each block by one variable after another. The last partition is counted, not stored."""
    first, last = variables[0], variables[-1]
    _fill_zeros(table)
    for block in range(len(bit_sets)):
        states = bit_sets[block]
        start, subset_count = 0, sizes[first]
        for subset in range(subset_count):
            for word in range(BLOCK_WORDS):
                subsets[uint64(subset), word] = states[uint64(offsets[first] + subset), word]
        for variable in variables[1:-1]:
            target = start + subset_count
            for subset in range(start, start + subset_count):
                for state in range(offsets[variable], offsets[variable] + sizes[variable]):
                    for word in range(BLOCK_WORDS):
                        subsets[uint64(target), word] = subsets[uint64(subset), word] & states[uint64(state), word]
                    target += 1
            start, subset_count = start + subset_count, subset_count * sizes[variable]
        cell = 0
        for subset in range(start, start + subset_count):
            for state in range(offsets[last], offsets[last] + sizes[last]):
                count = 0
                for word in range(BLOCK_WORDS):
                    count += count_bits(subsets[uint64(subset), word] & states[uint64(state), word])
                table[uint64(cell)] += count
                cell += 1


@subroutine
def _append_digits(codes: Array, start: int, sizes: Array, variables: Array, cells: Array) -> None:
    """Append the states of `variables`, as mixed-radix digits, to the cell index of each row from `start` on.

    Three variables are appended in one pass where possible, because a store costs more than a multiplication.
    """
    remainder = len(variables) % 3
    for variable in variables[:remainder]:
        states, size = codes[variable][start:], uint32(sizes[variable])
        for row in range(len(cells)):
            cells[row] = cells[row] * size + states[row]
    for index in range(remainder, len(variables), 3):
        u, v, w = variables[index], variables[index + 1], variables[index + 2]
        u_states, v_states, w_states = codes[u][start:], codes[v][start:], codes[w][start:]
        u_size, v_size, w_size = uint32(sizes[u]), uint32(sizes[v]), uint32(sizes[w])
        for row in range(len(cells)):
            cells[row] = ((cells[row] * u_size + u_states[row]) * v_size + v_states[row]) * w_size + w_states[row]


@subroutine
def _mask_incomplete_rows(
    codes: Array, start: int, has_missing: Array, variables: Array, sentinel: int, cells: Array
) -> None:
    """Set the cell index to `sentinel` for each row from `start` on that lacks a value of `variables`."""
    for variable in variables:
        if has_missing[variable]:
            states = codes[variable][start:]
            for row in range(len(cells)):
                cells[row] = uint32(sentinel) if states[row] < 0 else cells[row]


@subroutine
def _count_from_rows(
    codes: Array,
    weights: Array,
    sizes: Array,
    has_missing: Array,
    variables: Array,
    index_buffer: Array,
    table: Array,
    copy_count: int,
) -> None:
    """Count into `table`, which has `copy_count` copies of the cells and one last entry for incomplete rows."""
    sentinel = len(table) - 1
    cell_count = sentinel // copy_count
    _fill_zeros(table)
    for start in range(0, codes.shape[1], len(index_buffer)):
        cells = index_buffer[: codes.shape[1] - start]
        for row in range(len(cells)):
            cells[row] = uint32(row) & uint32(copy_count - 1)
        _append_digits(codes, start, sizes, variables, cells)
        _mask_incomplete_rows(codes, start, has_missing, variables, sentinel, cells)
        chunk_weights = weights[start:]
        for row in range(len(cells)):
            table[cells[row]] += chunk_weights[row]
    for copy in range(1, copy_count):
        _add_terms(table[:cell_count], table[copy * cell_count :])


@subroutine
def _count_observed_strata(
    codes: Array,
    weights: Array,
    sizes: Array,
    has_missing: Array,
    xy: Array,
    z: Array,
    index_buffer: Array,
    table: Array,
    slots: Array,
) -> None:
    """Count when z has more joint states than there are rows.

    `table` has one stratum for each row. `slots` maps each observed state of z to its stratum, numbered from 1.
    """
    row_count, observed_count = codes.shape[1], 0
    _fill_zeros(table)
    _fill_zeros(slots)
    for start in range(0, row_count, BLOCK_ROWS):
        count = min(BLOCK_ROWS, row_count - start)
        pairs, strata = index_buffer[:count], index_buffer[count : 2 * count]
        _fill_zeros(index_buffer)
        _append_digits(codes, start, sizes, xy, pairs)
        _append_digits(codes, start, sizes, z, strata)
        _mask_incomplete_rows(codes, start, has_missing, xy, len(slots), strata)
        _mask_incomplete_rows(codes, start, has_missing, z, len(slots), strata)
        for row in range(count):
            if strata[row] < len(slots):
                slot = slots[strata[row]]
                observed_count += slot == 0
                slots[strata[row]] = slot = slot if slot else uint32(observed_count)
                table[uint64(pairs[row] * row_count + slot - 1)] += weights[uint64(start + row)]


@subroutine
def _drop_small_strata(table: Array, pair_count: int, stratum_count: int, scratch: Array) -> tuple[int, int]:
    """Remove the strata with fewer than two cases, which add nothing to any statistic, and compact `table`.

    Return the number of cases in all strata, and the number of remaining strata.
    """
    n_z, kept_strata = scratch[:stratum_count], scratch[stratum_count:]
    _fill_zeros(n_z)
    for pair in range(pair_count):
        _add_terms(n_z, table[pair * stratum_count :])
    case_count = kept_count = 0
    for z in range(stratum_count):
        kept_strata[uint64(kept_count)] = z
        kept_count += n_z[z] > 1
        case_count += n_z[z]
    for pair in range(pair_count if kept_count < stratum_count else 0):
        source, target = table[pair * stratum_count :], table[pair * kept_count :]
        for z in range(kept_count):
            target[z] = source[kept_strata[z]]
    return case_count, kept_count


@inline
def _compute_pearson_term(n: int, n_xz: int, n_yz: int, n_z: int) -> float:
    """Return (n − e)² / e for the expected count e, or 0 if e is 0. The difference is taken in integers."""
    return float(n * n_z - n_xz * n_yz) ** 2 / (float(max(n_xz * n_yz, 1)) * n_z)


@inline
def _compute_log_ratio(n: int, n_xz: int, n_yz: int, n_z: int) -> float:
    """Return ln(n / e) for the expected count e. It is exactly 0 if n = e, and finite if n is 0."""
    if n_z >= len(_LOGS):
        return log(n * n_z / (n_xz * n_yz)) if n else 0.0
    ratio = (_LOGS[uint64(n)] - _LOGS[uint64(n_xz)]) + (_LOGS[uint64(n_z)] - _LOGS[uint64(n_yz)])
    return ratio * (n * n_z != n_xz * n_yz)


@inline
def _compute_imbalance(margins: Array, size: int, stride: int, n: float, r: float) -> float:
    """Return n·Σ 1/a − r² over the r non-zero sums a among `margins[: size * stride : stride]`, which add up to n.

    It is computed as Σ (n − r·a)² / (n·a), which has no cancellation and is exactly 0 if all sums are equal.
    """
    imbalance = 0.0
    for state in range(size):
        a = float(margins[uint64(state * stride)])
        imbalance += (n - r * a) ** 2 / a if a else 0.0
    return imbalance / n


@inline
def _compute_margin_terms(n: float, r: float, imbalance: float) -> tuple[float, float]:
    """Return ν − σ and σ of the variance formula, for a margin with r non-zero sums. A zero is returned exactly."""
    nu = (n - r) * (r - 1) / (n - 1)
    sigma = imbalance / (n - 2)
    # For r < n, σ = ν only if the sums are (1, n − 1). Any other two sums have σ < ν / 2.
    if r == 2 and sigma > 0.75 * nu:
        return 0.0, sigma
    return nu - sigma, sigma


@inline
def _compute_moments(
    n: float, r: float, c: float, row_imbalance: float, column_imbalance: float
) -> tuple[float, float]:
    """Return the exact permutation mean and variance of Pearson's X² in one stratum (Haldane 1940, Dawson 1954).

    The stratum has n cases, r ≥ 2 non-empty rows and c ≥ 2 non-empty columns.
    """
    mean = n * (r - 1) * (c - 1) / (n - 1)
    if n <= 3:
        return mean, 9 / 8 if n == 3 and r == 2 and c == 2 else 0.0
    nu_minus_sigma, sigma = _compute_margin_terms(n, r, row_imbalance)
    mu_minus_tau, tau = _compute_margin_terms(n, c, column_imbalance)
    return mean, 2 * n / (n - 3) * nu_minus_sigma * mu_minus_tau + n * n / (n - 1) * sigma * tau


@subroutine
def compute_chi2_tail(statistic: float, df: float) -> float:
    """Return the upper tail of the χ² distribution with df > 0, for kernels, which cannot call SciPy.

    It is the regularized incomplete gamma function Q(a, x) with a = df / 2 and x = statistic / 2.
    """
    a, x = df / 2, statistic / 2
    if x <= 0:
        return 1.0
    prefactor = exp(a * log(x) - x - lgamma(a))
    if x < a + 1:  # the power series of 1 − Q
        term = total = 1 / a
        while term > _SERIES_TOLERANCE * total:
            a += 1
            term *= x / a
            total += term
        return 1 - prefactor * total
    # Legendre's continued fraction, evaluated by Lentz's method.
    denominator = x + 1 - a
    numerator_ratio, denominator_ratio = np.inf, 1 / denominator
    fraction, factor, index = denominator_ratio, 0.0, 0
    while abs(factor - 1) > _SERIES_TOLERANCE:
        index += 1
        numerator = index * (a - index)
        denominator += 2
        numerator_ratio = denominator + numerator / numerator_ratio
        denominator_ratio = 1 / (denominator + numerator * denominator_ratio)
        factor = numerator_ratio * denominator_ratio
        fraction *= factor
    return prefactor * fraction


@subroutine
def match_moments(pearson: float, mean: float, variance: float) -> tuple[float, float]:
    """Scale X² so that its mean and variance are those of a χ² distribution. Return the statistic and its df.

    If x and y both have a very rare state, the unlikely case in which they coincide dominates the variance. The matched
    df is then near 0, and that distribution gives a small p to every value of X², even to its minimum. So below 1 df,
    the unscaled X² with `mean` degrees of freedom is returned instead, if it has the larger p.
    """
    if variance == 0:
        return 0.0, 0.0
    scale = 2 * mean / variance
    statistic, df = pearson * scale, mean * scale
    if df < 1 and compute_chi2_tail(pearson, mean) > compute_chi2_tail(statistic, df):
        return pearson, mean
    return statistic, df


@kernel
def sum_moments(strata: Array) -> tuple[float, float, float]:
    """Sum X², its mean and its variance over the strata in which that variance is positive.

    strata: (strata, 6) float64; X², followed by the arguments of `_compute_moments`
    """
    pearson_sum = mean_sum = variance_sum = 0.0
    for z in range(len(strata)):
        mean, variance = _compute_moments(strata[z, 1], strata[z, 2], strata[z, 3], strata[z, 4], strata[z, 5])
        if variance > 0:
            pearson_sum += strata[z, 0]
            mean_sum += mean
            variance_sum += variance
    return pearson_sum, mean_sum, variance_sum


@subroutine
def _compute_statistic(
    table: Array, x_size: int, y_size: int, z_size: int, method: int, scratch: Array
) -> tuple[float, float]:
    """Return the statistic of `table` and its degrees of freedom, which for G2 and CHI2 are the adjusted ones.

    G² = 2 Σ n ln(n / e) and X² = Σ (n − e)² / e, where e = n(x,z)·n(y,z) / n(z) is the expected count.
    """
    _fill_zeros(scratch[: (3 + x_size + y_size) * z_size])
    n_z, row_counts, column_counts = scratch[:z_size], scratch[z_size : 2 * z_size], scratch[2 * z_size : 3 * z_size]
    x_margins, y_margins = scratch[3 * z_size :], scratch[(3 + x_size) * z_size :]
    for x in range(x_size):
        for y in range(y_size):
            n_xyz, n_xz, n_yz = table[(x * y_size + y) * z_size :], x_margins[x * z_size :], y_margins[y * z_size :]
            for z in range(z_size):
                n_xz[z] += n_xyz[z]
                n_yz[z] += n_xyz[z]
    for x in range(x_size):
        n_xz = x_margins[x * z_size :]
        for z in range(z_size):
            n_z[z] += n_xz[z]
            row_counts[z] += n_xz[z] > 0
    for y in range(y_size):
        n_yz = y_margins[y * z_size :]
        for z in range(z_size):
            column_counts[z] += n_yz[z] > 0

    statistic = mean_sum = variance_sum = 0.0
    df = 0
    for z in range(z_size):
        stratum_df = (int64(row_counts[z]) - 1) * (int64(column_counts[z]) - 1)
        df += stratum_df
        if not stratum_df:  # n = e in every cell
            continue
        total = int64(n_z[z])
        if method == CALIBRATED:
            r, c = float(row_counts[z]), float(column_counts[z])
            row_imbalance = _compute_imbalance(x_margins[z:], x_size, z_size, float(total), r)
            column_imbalance = _compute_imbalance(y_margins[z:], y_size, z_size, float(total), c)
            mean, variance = _compute_moments(float(total), r, c, row_imbalance, column_imbalance)
            if variance == 0:
                continue
            mean_sum += mean
            variance_sum += variance
        for x in range(x_size):
            row_sum = int64(x_margins[uint64(x * z_size + z)])
            for y in range(y_size):
                n = int64(table[uint64((x * y_size + y) * z_size + z)])
                column_sum = int64(y_margins[uint64(y * z_size + z)])
                if method == G2:
                    statistic += 2 * n * _compute_log_ratio(n, row_sum, column_sum, total)
                else:
                    statistic += _compute_pearson_term(n, row_sum, column_sum, total)
    if method == CALIBRATED:
        return match_moments(statistic, mean_sum, variance_sum)
    return max(statistic, 0.0), float(df)


@inline
def score_statement(
    counter: tuple[Array, Array, Array, Array, Array, Array],
    variables: Array,
    x_end: int,
    y_end: int,
    method: int,
    subsets: Array,
    workspace: Array,
    score: Array,
) -> int:
    """Test one statement and write the result to `score`, without allocating.

    counter: (codes, weights, sizes, has_missing, bit_set_offsets, bit_sets)
    variables: those of x, y and z in turn; x ends at `x_end` and y at `y_end`
    subsets: (MAX_BIT_SET_CELLS, BLOCK_WORDS) uint64 scratch space
    workspace: uint32 scratch space of any length
    score: (4,) float64, indexed by CASE_COUNT, STATISTIC, DF and NOMINAL_DF

    Return 0, or the length that `workspace` must have if it is too short; the caller then allocates and calls again.
    If the table would be far larger than the data, only NOMINAL_DF is computed, and CASE_COUNT is NOT_COUNTED.
    """
    codes, weights, sizes, has_missing, bit_set_offsets, bit_sets = counter
    row_count = codes.shape[1]
    x_states = _count_joint_states(sizes, variables[:x_end])
    y_states = _count_joint_states(sizes, variables[x_end:y_end])
    z_states = _count_joint_states(sizes, variables[y_end:])
    score[CASE_COUNT] = NOT_COUNTED
    score[NOMINAL_DF] = (x_states - 1) * (y_states - 1) * z_states
    max_cells = min(2**20 + 1024 * row_count, 2**23)
    if max(z_states, x_states * y_states * min(z_states, row_count)) > max_cells:
        return 0

    x_size, y_size, z_size = int(x_states), int(y_states), int(z_states)
    max_bit_set_cells = min(MAX_BIT_SET_CELLS, row_count // (_ROWS_PER_BLOCK_CELL * len(bit_sets)))
    use_bit_sets = x_size * y_size * z_size <= max_bit_set_cells
    for variable in variables:
        use_bit_sets &= bit_set_offsets[variable] >= 0
    stratum_count = z_size if use_bit_sets else min(z_size, row_count)
    cell_count = x_size * y_size * stratum_count
    copy_count = _TABLE_COPIES if cell_count <= min(row_count // 2, 2**14) else 1
    table_start = 2 * BLOCK_ROWS
    table_end = table_start + copy_count * cell_count + 1
    required_length = table_end + max(z_size, (3 + x_size + y_size) * stratum_count)
    if len(workspace) < required_length:
        return required_length

    index_buffer, table, scratch = workspace[:table_start], workspace[table_start:table_end], workspace[table_end:]
    if use_bit_sets:
        _count_from_bit_sets(bit_sets, bit_set_offsets, sizes, variables, subsets, table[:cell_count])
    elif stratum_count == z_size:
        _count_from_rows(codes, weights, sizes, has_missing, variables, index_buffer, table, copy_count)
    else:
        xy, z = variables[:y_end], variables[y_end:]
        _count_observed_strata(codes, weights, sizes, has_missing, xy, z, index_buffer, table, scratch[:z_size])
    score[CASE_COUNT], stratum_count = _drop_small_strata(table, x_size * y_size, stratum_count, scratch)
    score[STATISTIC], score[DF] = _compute_statistic(table, x_size, y_size, stratum_count, method, scratch)
    return 0


@kernel
def score_statements(
    codes: Array,
    weights: Array,
    sizes: Array,
    has_missing: Array,
    bit_set_offsets: Array,
    bit_sets: Array,
    members: Array,
    bounds: Array,
    method: int,
    scores: Array,
) -> int:
    """Fill `scores`: (statements, 4) float64 for the `members` and `bounds` of a `StatementBatch`.

    Return the number of statements that are NOT_COUNTED.
    """
    counter = codes, weights, sizes, has_missing, bit_set_offsets, bit_sets
    subsets = np.empty((MAX_BIT_SET_CELLS, BLOCK_WORDS), np.uint64)
    workspace = np.empty(4 * BLOCK_ROWS, np.uint32)
    skipped_count = 0
    for index in range(len(scores)):
        start = bounds[3 * index]
        x_end, y_end = bounds[3 * index + 1] - start, bounds[3 * index + 2] - start
        variables, score = members[start : bounds[3 * index + 3]], scores[index]
        while True:  # at most two passes; a single call site keeps the inlined code small
            required_length = score_statement(counter, variables, x_end, y_end, method, subsets, workspace, score)
            if not required_length:
                break
            workspace = np.empty(required_length, np.uint32)
        skipped_count += score[CASE_COUNT] == NOT_COUNTED
    return skipped_count
