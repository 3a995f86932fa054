from fractions import Fraction

import numpy as np
import pytest

from pipeline.numerics.error_bounds import Precision, compute_error_bounds, detect_precision
from pipeline.numerics.rationals import parse_number


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("0.25000000000000000000", Precision.EXACT),
        (f"1/{3**50}", Precision.EXACT),
        (Fraction(1, 3**50), Precision.EXACT),
        (219 / 1024, Precision.EXACT),
        (np.float32(0), Precision.EXACT),
        (0.12345678901234, Precision.AMBIGUOUS),
        (0.123456789012345, Precision.FLOAT64),
        ("0.50000000000000001", Precision.FLOAT64),
        (0.500000000000001, Precision.FLOAT64),
        ("3.333333333333333e-400", Precision.FLOAT64),
        ("3.333333333333333e+400", Precision.FLOAT64),
        (np.float32(0.1), Precision.FLOAT32),
        (float(np.float32(0.1)), Precision.FLOAT32),
        ("0.100000001490116", Precision.FLOAT32),
    ],
)
def test_precision_follows_type_and_digits(value, expected):
    assert detect_precision(value) is expected


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("convert", [lambda value: value, float, lambda value: f"{float(value):.15g}"])
def test_bounds_cover_products_and_a_remainder(dtype, convert):
    rng = np.random.default_rng(0)
    for _ in range(100):
        p, q = (rng.uniform(0.01, 0.5, 2)).astype(dtype)
        a, b, c = (1 - p) * (1 - q), (1 - p) * q, p * (1 - q)
        values = [convert(value) for value in (a, b, c, 1 - a - b - c)]
        p, q = Fraction(float(p)), Fraction(float(q))
        true_values = [(1 - p) * (1 - q), (1 - p) * q, p * (1 - q), p * q]
        numbers = [parse_number(value) for value in values]
        for number, true_value, bound in zip(numbers, true_values, compute_error_bounds(values)):
            assert abs(number / sum(numbers) - true_value) <= bound


def test_every_entry_of_a_rescaled_row_is_bounded_by_the_sum_error():
    assert compute_error_bounds([0.9, 0.03333333, 0.06666666, 0]) == pytest.approx([1e-7, 1e-8, 1e-8, 1e-8])


def test_sum_error_below_the_float_range_stays_positive():
    assert compute_error_bounds([1, "1e-400"]).min() > 0


def test_fourteen_digits_are_inexact_only_beside_a_float():
    assert not compute_error_bounds([0.12345678901234, 0.87654321098766]).any()
    assert compute_error_bounds([0.12345678901234, 0.376543210987655, 0.500000000000005]).min() > 1e-15


def test_small_remainder_that_equals_a_float32_keeps_a_float64_bound():
    remainder = 1 - 0.999999999
    assert detect_precision(remainder) is Precision.FLOAT32
    assert compute_error_bounds([0.999999999, remainder]).max() < 1e-14


@pytest.mark.parametrize(
    "format_number", ["{:.3g}".format, "{:.6g}".format, "{:.9g}".format, lambda value: str(np.float32(value))]
)
def test_bounds_of_a_rescaled_row_cover_rounding_to_significant_digits(format_number):
    rng = np.random.default_rng(0)
    for _ in range(100):
        weights = rng.random(6) * 10.0 ** -rng.integers(0, 4, 6)
        true_values = weights / weights.sum()
        texts = list(map(format_number, true_values))
        numbers = list(map(parse_number, texts))
        if sum(numbers) != 1:
            assert (abs(np.array(numbers, float) - true_values) <= compute_error_bounds(texts)).all()


def test_small_entry_with_many_decimal_places_is_inexact_beside_a_float():
    assert compute_error_bounds(["0.999998765432109", "0.000001234567891"]).min() > 1e-15
    assert not compute_error_bounds(["0.999999999999", "0.000000000001"]).any()
