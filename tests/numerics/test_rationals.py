from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import InputError
from pipeline.numerics.rationals import format_fraction, parse_number
from pipeline.numerics.residue_kernels import PRIME, divide_residues, invert_residues

residues = st.integers(1 - PRIME, PRIME - 1) | st.sampled_from([0, 1, PRIME - 1, 1 - PRIME, PRIME // 2])


@given(st.lists(st.tuples(residues, residues), min_size=1))
def test_residue_division_inverts_integer_multiplication(pairs):
    quotients = divide_residues(*np.array(pairs, float).T.copy())
    for (numerator, denominator), quotient in zip(pairs, quotients):
        if denominator == 0:
            assert np.isnan(quotient)
        else:
            assert abs(quotient) < PRIME
            assert (int(quotient) * denominator - numerator) % PRIME == 0


def test_zero_does_not_affect_other_inverses():
    assert np.isnan(invert_residues(np.array([1.0, 0.0, np.nan, 1.0]))).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    "value",
    ["0.25", ".25", "+0.250", "2.5E-1", "1/4", " 1 / 4 ", "25%", "0,25", "０．２５", "¼", 0.25, np.float32(0.25)],
)
def test_every_notation_parses_to_the_same_fraction(value):
    assert parse_number(value) == Fraction(1, 4)


@pytest.mark.parametrize("value", ["", "nan", "inf", "1/0", "1e-999999999", "0x1", "1.2.3", True, None, "1" * 300_000])
def test_invalid_number_is_rejected(value):
    with pytest.raises(InputError):
        parse_number(value)


@pytest.mark.parametrize("value", [0.1, np.float32(0.1)])
def test_float_parses_as_its_shortest_decimal(value):
    assert parse_number(value) == Fraction(1, 10)


@given(st.fractions(0, 1) | st.just(Fraction(1, 3**10_000)) | st.just(Fraction(7, 2**100)))
def test_formatted_fraction_round_trips(number):
    assert parse_number(format_fraction(number)) == number
