from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError, Undefined
from tests.models import assignments, compute_reference_joint, small_sequences, to_reference_assignment
from tests.reference import belief
from tests.running import ROOT

MIXED = (2, 3, 5, 3, 2)  # 180 points, in three words
CASES = [
    ("composition", MIXED),
    ("probabilistic", (2, 3, 2, 2)),
    ("dempster", MIXED),
    ("d-composition", (2, 2, 2, 2)),
    ("non-interactive", (2, 2, 2)),
]


@pytest.mark.parametrize(("rule", "sizes"), CASES)
@given(data=st.data())
def test_rule_matches_reference(rule, sizes, data):
    sequence = data.draw(small_sequences(rule, sizes))
    kept = data.draw(st.lists(st.sampled_from(sequence.frame.names), min_size=1, unique=True))
    computations = [
        sequence.joint,
        lambda: pipeline.compose(*sequence.components, rule=rule),
        lambda: sequence.marginal(kept),
    ]
    try:
        expected = compute_reference_joint(sequence)
    except belief.NotDefined:
        for compute in computations:
            with pytest.raises(Undefined):
                compute()
        return
    joint, folded, marginal_result = (compute() for compute in computations)
    assert joint == folded
    assert to_reference_assignment(joint).focal == to_reference_assignment(folded).focal == expected.focal
    assert (
        to_reference_assignment(marginal_result).focal
        == to_reference_assignment(joint.marginal(kept)).focal
        == belief.compute_marginal(expected, kept).focal
    )


STATES = {"A": [0, 1, 2], "B": [0, 1]}
SETS = st.frozensets(st.sampled_from(list(product("012", "01"))))


@given(assignments(STATES), SETS)
def test_set_functions_match_their_definitions(m, points):
    assert m.commonality(points) == sum(mass for focal, mass in m.focal_sets.items() if points <= focal)
    assert m.belief(points) == sum(mass for focal, mass in m.focal_sets.items() if focal and focal <= points)
    assert m.plausibility(points) == sum(mass for focal, mass in m.focal_sets.items() if focal & points)
    assert m.mass(points) == m.focal_sets.get(points, 0)


@given(SETS, SETS)
def test_project_and_join_match_their_definitions(a, b):
    assert pipeline.project(STATES, a, "B") == {(y,) for _, y in a}
    joined = pipeline.join(STATES, a, {"C": 3, "B": 2}, b)
    assert joined == {(x, y, z) for x, y in a for z, other in b if y == other}


def test_undominated_state_is_vacuous_in_composition_and_undefined_in_probabilistic():
    surveys = pipeline.read_model(ROOT / "data" / "surveys.json")
    assert surveys.joint().mass([("town", "cycle", "yes"), ("town", "cycle", "no")]) == Fraction(1, 4)
    assert not surveys.components[0].projective(surveys.components[1])
    with pytest.raises(Undefined, match=r"the state \{cycle\} of \(travel\) is not dominated: it has probability 1/4"):
        pipeline.compose(*surveys.components, rule="probabilistic")


def test_negative_mass_error_names_set_and_mass():
    first = Assignment({"Y": 2}, [([0], 1)])
    second = Assignment({"Y": 2, "Z": 2}, [([(0, 0), (0, 1)], 0.7), ([(0, 1), (1, 0), (1, 1)], 0.3)])
    with pytest.raises(Undefined, match=r"\{\(0, 1\)\} of \(Y, Z\) the negative mass -7/10"):
        pipeline.compose(first, second, rule="d-composition")


@pytest.mark.parametrize("tiny", [Fraction(1, 10**7), Fraction(1, 10**300)])
def test_dempster_is_exact_near_total_conflict(tiny):
    one, other = (Assignment({"D": list("abc")}, [([state], 1 - tiny), (["b"], tiny)]) for state in "ac")
    assert pipeline.dempster(one, other).focal_sets == {frozenset([("b",)]): 1}


def test_sign_below_float_precision_is_decided_in_fractions():
    """The conditional gives {(0, 1)} the mass -tiny, from terms near 1."""
    tiny = Fraction(1, 10**30)
    second = Assignment({"Y": 2, "Z": 2}, [([(0, 0), (0, 1)], tiny), ([(0, 1), (1, 0), (1, 1)], 1 - tiny)])
    with pytest.raises(Undefined, match=f"negative mass -1/{10**30}"):
        pipeline.compose(Assignment({"Y": 2}, [([0], 1)]), second, rule="d-composition")


def test_invalid_operands_raise_input_error():
    m = Assignment({"A": 2}, [([0, 1], 1)])
    with pytest.raises(InputError, match="states"):
        pipeline.compose(m, Assignment({"A": 3}, [([0], 1)]))
    with pytest.raises(InputError, match="single points"):
        GeneratingSequence([m], "probabilistic")
    with pytest.raises(InputError, match="did you mean 'dempster'"):
        pipeline.compose(m, m, rule="demster")
