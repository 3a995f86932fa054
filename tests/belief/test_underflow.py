"""Masses below the range of floats, which a later division may bring back."""

import json
from fractions import Fraction

import numpy as np
import pytest

from pipeline import Assignment, GeneratingSequence, compose, dempster
from pipeline.belief import masses
from pipeline.belief.batch import distance
from pipeline.belief.operators import vacuous_mass
from pipeline.model_types.sequence_derivation import iter_derivation
from pipeline.numerics.exact_fallback import ExactArithmeticRequired
from tests.running import compute_shard, get_claim_counts

A, B = (Assignment({"H": 2}, [([state], 0.9), ([0, 1], 0.1)]) for state in (0, 1))
TINY = Fraction(1, 10**200)


def make_simple_support(state, rest=TINY, variables=("H",)):
    frame = dict.fromkeys(variables, 2)
    return Assignment(frame, [([(state,) * len(frame)], 1 - rest), ([(None,) * len(frame)], rest)])


@pytest.mark.parametrize("order", [[A] * 330 + [B] * 330, [A, B] * 330])
def test_balanced_sensors_give_equal_masses_in_any_order(order):
    assert sorted(repr(dempster(*order)).splitlines()[1:]) == [
        "  0.5         {0}",
        "  0.5         {1}",
        "  5e-331      {0, 1}",
    ]


def test_certain_sensor_restores_underflowed_mass():
    m = dempster(*[A] * 330, Assignment({"H": 2}, [([1], 1)]))
    assert repr(m).splitlines()[1:] == ["  1           {1}"]
    assert "<td>1</td>" in m._repr_html_()


def test_posterior_is_accurate_after_underflow():
    sequence = GeneratingSequence(
        [make_simple_support(0), make_simple_support(0), make_simple_support(1), make_simple_support(1)], "dempster"
    )
    assert [list(answer.as_dict().values())[1:] for answer in sequence.ask("H")] == [[0.5] * 5] * 2
    assert repr(GeneratingSequence([make_simple_support(0)] * 2, "dempster").ask("H")["1"].plausibility) == "1e-400"


def test_compose_divides_by_underflowed_marginal():
    rare = Assignment({"H": 2, "Y": 2}, [([(0, 0)], 1 - 4 * TINY**2), ([(1, 0)], TINY**2), ([(1, 1)], 3 * TINY**2)])
    assert "0.75        {(1, 1)}" in repr(compose(Assignment({"H": 2}, [([1], 1)]), rare))


@pytest.mark.parametrize("states", [(0, 0, 1, 1), (0, 1, 0, 1), (1, 1, 0, 0)])
def test_verdicts_and_witnesses_are_accurate_in_any_order(states):
    sequence = GeneratingSequence([make_simple_support(state, variables="XY") for state in states], "dempster")
    verdict = sequence.check("X _|_ Y")
    assert (verdict.factorizes, verdict.non_interactive, verdict.exact) == (False, False, True)
    for criterion in ("factorizes", "non_interactive"):
        approximate, exact_numbers = (
            sequence.witness("X _|_ Y", criterion, exact=use_fractions).numbers for use_fractions in (False, True)
        )
        assert all(abs(Fraction(a) - b) <= b / 10**9 for a, b in zip(approximate, exact_numbers))
    for line in iter_derivation(sequence, verdict):
        assert len(line) < 200
        assert "nan" not in line


def test_mass_below_its_error_bound_gives_no_verdict():
    components = [make_simple_support(state, variables="XY") for state in (0, 0, 1, 1)]
    assert GeneratingSequence(components, "dempster", exact=False).check("X _|_ Y").factorizes is None


def test_masses_below_the_float_range_are_compared_exactly():
    def combine_with(rest):
        return dempster(make_simple_support(0, rest), make_simple_support(0), make_simple_support(0))

    assert (combine_with(TINY) == combine_with(TINY)) is True
    assert (combine_with(TINY) == combine_with(TINY * (1 + Fraction(1, 10**16)))) is False


def test_batch_measures_require_fractions_after_underflow():
    underflowed = dempster(
        make_simple_support(0), make_simple_support(0), make_simple_support(1), make_simple_support(1)
    )
    certain = Assignment({"H": 2}, [([0], 1)])
    in_floats = underflowed.batch
    for measure in (distance, vacuous_mass):
        with pytest.raises(ExactArithmeticRequired):
            measure(in_floats, certain.batch)
        assert measure(underflowed.exact_batch, certain.exact_batch) == np.array([0.5])


def test_study_falls_back_to_fractions(tmp_path):
    """The rare state has the mass 1e-400 in the second table, and the third knows only Y = 0."""

    def make_component(scope, *rows):
        return {"scope": scope, "focal": [{"set": [point], "mass": mass} for point, mass in rows]}

    sequence = [
        make_component(["H"], ([1], 1)),
        make_component(["H", "Y"], ([0, 0], 1), ([1, 0], "1e-400"), ([1, 1], "3e-400")),
        make_component(["Y", "Z"], ([0, 0], 1)),
    ]
    path = tmp_path / "rare.json"
    path.write_text(json.dumps({"variables": dict.fromkeys("HYZ", (0, 1)), "sequence": sequence}))
    tables, aggregate = compute_shard("incoherence", 1, sequence=str(path))
    assert get_claim_counts("incoherence", aggregate)["mass_made_vacuous"][2] == 0.75
    assert get_claim_counts("incoherence", aggregate)["interval_width"][2] == 0.75
    assert tables["models"]["vacuous_mass"].to_pylist() == [0.375]


def test_generated_batch_falls_back_to_fractions(monkeypatch):
    """Here every float counts as inaccurate, so each measure must come from fractions."""
    expected = get_claim_counts("incoherence", compute_shard("incoherence", 4)[1])
    monkeypatch.setattr(masses, "_has_nine_digits", lambda floats, scales: np.zeros(len(floats), bool))
    with pytest.raises(ExactArithmeticRequired):
        distance(A.batch, B.batch)
    actual = get_claim_counts("incoherence", compute_shard("incoherence", 4)[1])
    assert expected["interval_width"][2] > 0
    assert actual == {name: pytest.approx(sums, rel=1e-12) for name, sums in expected.items()}
