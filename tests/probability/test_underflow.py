"""Gaps and probabilities that are too small for floats."""

import json
from fractions import Fraction

import pytest

from pipeline import Statement
from pipeline.model_types.network_derivation import format_summary, iter_derivation
from pipeline.variables.batch import StatementBatch
from tests.probability.builders import build_chain


@pytest.mark.parametrize(("length", "expected_text"), [(12, "8.3e-14"), (100, "1.94e-115"), (400, "6.57e-462")])
def test_check_gives_the_true_gap(length, expected_text):
    verdict = build_chain(length).check(f"c0 _|_ c{length - 1}")
    assert abs(Fraction(verdict.gap) / (Fraction(42, 100) * Fraction(7, 100) ** (length - 1)) - 1) < 1e-15
    assert format_summary(verdict).endswith(f"dependent (gap {expected_text})")
    assert 0 < json.loads(json.dumps(verdict.as_dict()))["gap"] < 1e-13


def test_float_gap_is_printed_with_only_its_known_digits():
    network = build_chain(100)
    statements = StatementBatch.from_statements(
        [Statement("c0", f"c{i}") for i in (2, 12, 13, 99)], network.frame.index
    )
    verdicts = list(network.check_all(statements))
    assert [verdict.format_summary() for verdict in verdicts] == [
        f"dependent (gap {expected_text})" for expected_text in ("0.00206", "6e-15", "under 1e-15", "under 1e-15")
    ]
    assert verdicts[-1].gap == 5e-16


def test_no_marginal_or_witness_underflows():
    rare = Fraction(1, 10**200)
    network = build_chain(2, ((1 - rare, rare), (1, 0)), (rare, 1 - rare))
    assert abs(network.marginal("c1")["1"] / rare**2 - 1) < 1e-15
    assert network.joint()["1", "1"] == 0
    assert "1e-400" in repr(network.joint())
    a, b, c, d = network.witness("c0 _|_ c1").factors
    assert abs(a * b - c * d) == rare**2 * (1 - rare)
    lines = list(iter_derivation(network, network.check("c0 _|_ c1")))
    assert "differ by about 1" in lines[-1]
    assert "e-400" in lines[-1]
