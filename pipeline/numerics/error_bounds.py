"""The error bound of an input number. Networks and belief functions share this rule; see docs/exactness.md."""

from collections.abc import Sequence
from enum import IntEnum
from fractions import Fraction
from math import inf, nextafter

import numpy as np

from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import count_significant_digits, parse_number

# Both bounds are relative to the row total, because a remainder such as 1 - a - b - c has the error of that total.
FLOAT64_ERROR = 2.0**-49  # 16 roundings, which also cover printing with 15 digits
FLOAT32_ERROR = 2.0**-22  # 4 roundings

MIN_FLOAT_DIGITS = 15  # R and spreadsheets print this many significant digits
_MIN_AMBIGUOUS_DIGITS = 12
_MIN_ROUNDED_DIGITS = 3
_FLOAT32_DIGITS = range(7, 10)  # the shortest decimal of a float32, of which the first seven digits are reliable
_MAX_ROW_SUM = 1.011  # a row with a larger sum is not rescaled
_MIN_SUM_ERROR = 1e-300  # a fraction of a smaller bound would underflow


class Precision(IntEnum):
    """The origin of an input number, as far as its type and its digits show it."""

    EXACT = 0
    AMBIGUOUS = 1  # 12 to 14 digits, or 12 or more decimal places: a float, if its row contains another float
    FLOAT64 = 2
    FLOAT32 = 3


def detect_precision(value: object) -> Precision:
    """Classify a number, or the text of one, by its type and its significant digits.

    >>> [detect_precision(value).name for value in (0.1, "1/3", 1 / 3, np.float32(0.1), 0.10000000149011612)]
    ['EXACT', 'EXACT', 'FLOAT64', 'FLOAT32', 'FLOAT32']
    """
    if isinstance(value, np.float32):
        return Precision.FLOAT32 if value else Precision.EXACT
    digit_count = count_significant_digits(value)
    if digit_count < _MIN_AMBIGUOUS_DIGITS:
        has_many_decimals = digit_count and 10 ** (_MIN_AMBIGUOUS_DIGITS - 1) % parse_number(value).denominator
        return Precision.AMBIGUOUS if has_many_decimals else Precision.EXACT
    if digit_count < MIN_FLOAT_DIGITS:
        return Precision.AMBIGUOUS
    return Precision.FLOAT32 if _is_widened_float32(parse_number(value), digit_count) else Precision.FLOAT64


def _is_widened_float32(number: Fraction, digit_count: int) -> bool:
    """Return whether `number` is a float32 that was converted to float64 and printed with `digit_count` digits."""
    try:
        as_float64 = abs(float(number))
    except OverflowError:
        return False
    if not 1e-45 < as_float64 < 1e38:  # the range of float32
        return False
    as_float32 = float(np.float32(as_float64))
    if digit_count == MIN_FLOAT_DIGITS:
        return float(f"{as_float32:.15g}") == as_float64
    # 0.50000000000000001 converts to 0.5, which is a float32, but no float32 is printed like that.
    return as_float32 == as_float64 and count_significant_digits(as_float32) >= MIN_FLOAT_DIGITS


def is_rounded_zero(number: Fraction, precision: Precision) -> bool:
    """Return whether a negative number is within rounding of 0, as the remainder 1 - 0.9 - 0.1 is."""
    return -number <= (FLOAT32_ERROR if precision is Precision.FLOAT32 else FLOAT64_ERROR)


def compute_sum_error(total: int, denominator: int) -> float:
    """Return |total/denominator - 1|, rounded up to a float. It is 0 only if the two are equal."""
    if total == denominator:
        return 0.0
    return max(nextafter(abs(total - denominator) / denominator, inf), _MIN_SUM_ERROR)


def compute_row_error_bounds(probabilities: Array, precisions: Array, digit_counts: Array, sum_errors: Array) -> Array:
    """Compute the absolute error bound of each entry of several rows.

    Parameters
    ----------
    probabilities : (rows, states) float64
        The entries, after each row was rescaled to sum to 1.
    precisions : (rows, states) integers
        The `Precision` of each entry as it was given.
    digit_counts : (rows, states) integers
        The number of significant digits of each entry as it was given.
    sum_errors : (rows,) float64
        The amount by which the sum of each row differed from 1.

    Returns
    -------
    (rows, states) float64
    """
    row_has_float = (precisions >= Precision.FLOAT64).any(axis=1, keepdims=True)
    is_float = row_has_float & (precisions >= Precision.AMBIGUOUS)
    # Only float32 entries count: a small float64 remainder has few bits, and may equal a float32 by chance.
    float32_totals = np.where(precisions == Precision.FLOAT32, probabilities, 0).sum(axis=1, keepdims=True)
    rounding_errors = np.where(is_float, FLOAT64_ERROR + FLOAT32_ERROR * float32_totals, 0.0)
    printing_errors = _compute_printing_errors(probabilities, digit_counts)
    return rounding_errors + np.where(sum_errors[:, None] > 0, np.maximum(sum_errors[:, None], printing_errors), 0.0)


def _compute_printing_errors(probabilities: Array, digit_counts: Array) -> Array:
    """Return the error of printing each entry with few digits: one unit in its last significant digit.

    Each entry is assumed to have as many significant digits as the longest entry of its row. The error of the row sum
    can be far smaller, because errors cancel, and because small entries have more decimal places.
    Short entries such as 0.25 are taken as they are, so a row without a long entry has no such error.
    """
    row_digits = digit_counts.max(axis=1, keepdims=True)
    is_rounded = (row_digits >= _MIN_ROUNDED_DIGITS) & (row_digits < MIN_FLOAT_DIGITS)
    reliable_digits = np.where(np.isin(row_digits, _FLOAT32_DIGITS), _FLOAT32_DIGITS.start, row_digits)
    with np.errstate(divide="ignore"):
        exponents = np.floor(np.log10(_MAX_ROW_SUM * probabilities)) + 1  # an upper bound before rescaling
    return np.where(is_rounded, 10.0 ** (np.minimum(exponents, 0) - reliable_digits), 0.0)


def compute_error_bounds(values: Sequence[object]) -> Array:
    """Compute the absolute error bound of each number of one row or assignment, after rescaling it to sum to 1.

    `values` are the numbers or texts as the user gave them. They are non-negative and have a positive sum.

    >>> compute_error_bounds([0.25, "3/4"]).tolist()
    [0.0, 0.0]
    >>> (compute_error_bounds([0.5, 1 / 6, 0.33333333333333334]) > 1e-15).tolist()
    [False, True, True]
    >>> compute_error_bounds([0.33, 0.33, 0.33]).round(6).tolist()
    [0.01, 0.01, 0.01]
    """
    numbers = [parse_number(value) for value in values]
    total = sum(numbers, Fraction())
    probabilities = np.array([[float(number / total) for number in numbers]])
    precisions = np.array([[detect_precision(value) for value in values]])
    sum_errors = np.array([compute_sum_error(total.numerator, total.denominator)])
    digit_counts = np.array([list(map(count_significant_digits, values))])
    return compute_row_error_bounds(probabilities, precisions, digit_counts, sum_errors).ravel()
