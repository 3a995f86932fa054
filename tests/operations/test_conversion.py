"""Conversions between networks and sequences, and perfect sequences, against the literal definitions."""

import json
import pickle
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline import Assignment, GeneratingSequence, InputError, Network, Undefined
from pipeline.graphs.hypergraph import is_decomposable
from pipeline.operations import perfection
from tests.models import assignments, compute_reference_joint, small_networks, small_sequences, to_reference_assignment
from tests.reference import belief, information
from tests.running import ROOT, run_command

ASIA_PATH, SENSORS_PATH = ROOT / "data/asia.bif", ROOT / "data/sensors.json"
ASIA = pipeline.read_model(ASIA_PATH)
COPY = Assignment({"X": 2, "Y": 2}, [([(0, 0)], 0.5), ([(1, 1)], 0.5)])


@st.composite
def mostly_bayesian_sequences(draw, rule):
    states = {"A": [0, 1], "B": [0, 1], "C": [0, 1, 2], "D": [0]}
    scopes = draw(
        st.lists(st.lists(st.sampled_from("ABCD"), min_size=1, max_size=3, unique=True), min_size=1, max_size=4)
    )
    is_bayesian = st.just(True) if rule == "probabilistic" else st.sampled_from([True, True, False])
    return GeneratingSequence(
        [draw(assignments({v: states[v] for v in scope}, draw(is_bayesian))) for scope in scopes], rule
    )


@settings(max_examples=25)
@given(small_networks())
def test_round_trip_returns_an_equal_network(network):
    sequence = network.to_sequence()
    assert sequence.to_network() == network
    expected = {frozenset([point]): p for point, p in compute_reference_joint(network).items() if p}
    assert compute_reference_joint(sequence).focal == expected


@pytest.mark.parametrize("rule", belief.RULES)
@settings(max_examples=40)
@given(data=st.data())
def test_to_network_keeps_a_bayesian_joint_and_rejects_any_other(rule, data):
    sequence = data.draw(mostly_bayesian_sequences(rule))
    try:
        focal = compute_reference_joint(sequence).focal
    except belief.NotDefined:
        focal = None
    if focal is None or any(len(points) != 1 for points in focal):
        with pytest.raises(Undefined):
            sequence.to_network()
    else:
        assert {frozenset([x]): p for x, p in compute_reference_joint(sequence.to_network()).items() if p} == focal


def test_to_network_names_the_component_and_the_state():
    sequence = GeneratingSequence([COPY, Assignment({"Y": 2, "Z": 2}, [([(0, 0)], 1)])])
    with pytest.raises(Undefined, match="component 2 on Y, Z has no mass for Y = 1"):
        sequence.to_network()


def test_conversions_keep_error_bounds():
    rows = [[0.3, 0.7], [0.1 + 0.2, 0.7]]
    network = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": rows})
    sequence = network.to_sequence()
    assert sequence.to_network() == network
    assert sequence.check("a _|_ b").factorizes is None
    assert sequence.to_network().check("a _|_ b").independent is None


@pytest.mark.parametrize("rule", ["composition", "probabilistic", "non-interactive", "dempster"])
@settings(max_examples=25)
@given(data=st.data())
def test_perfection_agrees_with_the_marginals_of_the_joint(rule, data):
    sequence = data.draw(small_sequences(rule, [2, 2, 2, 1] if rule == "non-interactive" else [2, 3, 2, 2]))
    try:
        joint = compute_reference_joint(sequence)
    except belief.NotDefined:
        with pytest.raises(Undefined):
            sequence.is_perfect()
        return
    marginals = [belief.compute_marginal(joint, m.frame).focal for m in sequence.components]
    assert sequence.is_perfect() is (marginals == [to_reference_assignment(m).focal for m in sequence.components])
    if rule == "dempster":
        with pytest.raises(InputError, match="cannot be perfectized"):
            sequence.perfectize()
    else:
        perfect = pickle.loads(pickle.dumps(sequence.perfectize()))
        assert [to_reference_assignment(m).focal for m in perfect.components] == marginals
        assert compute_reference_joint(perfect).focal == joint.focal


def test_perfection_is_indeterminate_within_error_bounds():
    first = Assignment({"X": 2}, [([0], 0.1 + 0.2), ([1], 0.7)])
    sequence = GeneratingSequence([first, Assignment({"X": 2, "Y": 2}, [([(0, 0)], 0.3), ([(1, 1)], 0.7)])])
    assert (sequence.is_perfect(), sequence.literally().is_perfect()) == (None, False)


def test_wide_sequence_is_perfectized_through_its_network(monkeypatch):
    expected = ASIA.to_sequence().perfectize()
    monkeypatch.setattr(perfection, "_MAX_SWEEP_BITS", 0)
    assert ASIA.to_sequence().perfectize() == expected
    rounded = GeneratingSequence(
        Assignment(m.frame, [(points, float(mass) * (1 + 2**-52)) for points, mass in m.list_focal_sets()], exact=False)
        for m in expected.components
    )
    assert (rounded.is_perfect(), rounded.literally().is_perfect()) == (None, False)


def test_long_sequence_is_perfectized_without_its_joint():
    step = [([(0, 0)], 0.25), ([(1, 1)], 0.25), ([(0, 0), (1, 1)], 0.5)]
    first = Assignment({"X0": 2}, [([0], 0.75), ([0, 1], 0.25)])
    chain = GeneratingSequence([first, *(Assignment({f"X{i}": 2, f"X{i + 1}": 2}, step) for i in range(100))])
    assert chain.perfectize().components[-1].mass([(0, 0)]) == Fraction(3, 4)
    assert chain.compute_entropy() == pytest.approx(0.8112781244591328)


@settings(max_examples=100)
@given(st.lists(st.sets(st.sampled_from("ABCDE"), min_size=1, max_size=3), min_size=1, max_size=5))
def test_decomposability_agrees_with_trying_all_orders(scopes):
    assert is_decomposable(scopes) == information.is_decomposable(scopes)


def test_bayesian_sequence_is_sampled_and_exported():
    sequence = ASIA.to_sequence().perfectize()
    assert pipeline.sample(sequence, 50, seed=3).equals(pipeline.sample(ASIA, 50, seed=3))
    assert pipeline.from_pyagrum(pipeline.to_pyagrum(sequence)) == ASIA


def test_convert_and_describe_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("convert", ASIA_PATH, "--to", "perfect.json", "--perfect")
    run_command("convert", "perfect.json", "--to", "back.bif")
    assert pipeline.read_model("back.bif") == ASIA
    properties = json.loads(run_command("describe", "perfect.json", "--against", ASIA_PATH, "--json").stdout)
    assert (properties["perfect"], properties["decomposable"], properties["kl_divergence"]) == (True, False, 0)
    assert properties["entropy"] == pytest.approx(ASIA.compute_entropy())
    assert "component 1" in run_command("convert", SENSORS_PATH, "--to", "x.bif", status=1).stderr
    assert not (tmp_path / "x.bif").exists()
