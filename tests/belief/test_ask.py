from fractions import Fraction
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import Assignment, GeneratingSequence, InputError, Undefined
from pipeline.belief import marginals, ordering
from tests.models import compute_reference_joint, small_sequences
from tests.reference import belief

SIZES = {
    "composition": (2, 3, 2, 2, 2),
    "probabilistic": (2, 3, 2, 2),
    "dempster": (2, 3, 2, 2, 2),
    "d-composition": (2, 2, 2, 2),
    "non-interactive": (2, 2, 2),
}


def assert_answers_match_reference(sequence, data):
    asked = data.draw(st.lists(st.sampled_from(sequence.frame.names), min_size=1, max_size=2, unique=True))
    evidence = {
        v: data.draw(st.sampled_from(states)) for v, states in sequence.frame.items() if data.draw(st.booleans())
    }
    try:
        joint = compute_reference_joint(sequence)
        expected = [
            belief.compute_answer(joint, dict(zip(asked, point)), evidence)
            for point in sequence.frame.select_variables(asked).iter_points()
        ]
    except belief.NotDefined:
        with pytest.raises(Undefined):
            sequence.ask(asked, evidence)
        return
    for numbers, approximate, exact in zip(
        expected, sequence.ask(asked, evidence), sequence.ask(asked, evidence, True), strict=True
    ):
        assert exact.as_dict() == {"state": exact.state, **numbers}
        assert {name: getattr(approximate, name) for name in numbers} == pytest.approx(numbers, rel=1e-12, abs=0)


@pytest.mark.parametrize("rule", SIZES)
@settings(max_examples=30)
@given(data=st.data())
def test_ask_matches_reference(rule, data):
    assert_answers_match_reference(data.draw(small_sequences(rule, SIZES[rule])), data)


@settings(max_examples=30)
@given(st.data())
def test_non_interactive_ask_without_joint_matches_reference(data):
    sequence = data.draw(small_sequences(data.draw(st.sampled_from(["non-interactive", "probabilistic"])), (2, 2, 2)))
    sequence = GeneratingSequence(sequence.components, "non-interactive")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(marginals, "SMALL_JOINT_BITS", 0)
        assert_answers_match_reference(sequence, data)


def make_links(count, focal):
    return [Assignment({f"c{a}": 2, f"c{b}": 2}, focal) for a, b in pairwise(range(count + 1))]


@pytest.mark.parametrize("rule", SIZES)
def test_ask_is_accurate_when_evidence_probability_underflows(rule):
    stay, flip = Fraction(1, 2) - Fraction(1, 10**6), Fraction(1, 10**6)
    chain = GeneratingSequence(
        make_links(80, [([(0, 0)], stay), ([(1, 1)], stay), ([(0, 1)], flip), ([(1, 0)], flip)]), rule
    )
    answer = chain.ask("c40", {f"c{i}": i % 2 for i in range(81) if i != 40})["0"]
    expected = float(flip**2 / (flip**2 + stay**2))
    assert [answer.belief, answer.pignistic, answer.lower, answer.upper] == pytest.approx(
        [expected] * 4, rel=1e-9, abs=0
    )


def test_non_projective_error_names_the_component():
    even, skewed = ([([(0, 0)], mass), ([(1, 1)], 1 - mass)] for mass in (0.5, 0.25))
    with pytest.raises(Undefined, match="at component 40: the two are not projective"):
        GeneratingSequence([*make_links(39, even), make_links(40, skewed)[-1]], "non-interactive").ask("c0")


def test_impossible_evidence_and_undefined_joint_have_different_errors():
    zero, one = (Assignment({"A": 2, "B": 2}, [({"A": state}, 1)]) for state in (0, 1))
    with pytest.raises(Undefined, match="the evidence A = 1 is impossible"):
        GeneratingSequence([zero, zero], "dempster").ask("B", {"A": 1})
    with pytest.raises(Undefined, match="all mass conflicts"):
        GeneratingSequence([zero, one], "dempster").ask("B", {"A": 1})
    with pytest.raises(InputError, match="'A' has no state '2'"):
        zero.ask("B", {"A": 2})


def test_undominated_state_raises_despite_evidence():
    first = Assignment({"A": 2, "B": 2}, [([(0, 0)], 0.5), ([(1, 1)], 0.5)])
    second = Assignment({"B": 2, "C": 2}, [([(0, 0)], 1)])
    with pytest.raises(Undefined, match="not dominated"):
        GeneratingSequence([first, second], "probabilistic").ask("C", {"A": 0})


@pytest.mark.parametrize("rule", ["composition", "probabilistic"])
def test_breadth_first_tree_is_reordered_to_fit_in_memory(rule):
    """A level has 32 variables, whose frame exceeds the memory limit."""
    noisy = [([(0, 0)], 0.4), ([(1, 1)], 0.4), ([(0, 1)], 0.1), ([(1, 0)], 0.1)]
    edges = [Assignment({f"n{child // 2}": 2, f"n{child}": 2}, noisy) for child in range(2, 128)]
    zero, one = Fraction(1), Fraction(0)  # the likelihood of the leaves below a node, by its state
    for _ in range(6):
        zero, one = ((4 * zero + one) / 5) ** 2, ((zero + 4 * one) / 5) ** 2
    answers = GeneratingSequence(edges, rule).ask("n1", {f"n{leaf}": 0 for leaf in range(64, 128)})
    assert answers["1"].belief == pytest.approx(one / (zero + one), rel=1e-12)


@pytest.mark.parametrize("rule", ["composition", "probabilistic"])
@settings(max_examples=30)
@given(data=st.data())
def test_reordered_sweep_matches_reference(rule, data):
    def penalize_given_order(sequence, order, kept):
        return 100 * (list(order) == sorted(order))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "compute_sweep_width", penalize_given_order)
        assert_answers_match_reference(data.draw(small_sequences(rule, (2,) * 6, max_component_count=6)), data)
