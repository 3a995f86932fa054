"""Entropy, mutual information and divergence against the literal definitions and against pyAgrum."""

from fractions import Fraction
from itertools import pairwise
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline import InputError, Network
from pipeline.operations.information import compute_kl_divergence
from tests.models import compute_reference_joint, edge_sets, small_networks, small_sequences, statements
from tests.reference import belief, information, networks
from tests.running import ROOT

ASIA = pipeline.read_model(ROOT / "data/asia.bif")


def approx(expected):
    return pytest.approx(expected, rel=1e-9, abs=0)


def make_chain(length, stay="9/10"):
    names = [f"x{i}" for i in range(length)]
    rows = [[stay, 1 - Fraction(stay)], [1 - Fraction(stay), stay]]
    tables = dict.fromkeys(names, rows) | {"x0": [0.5, 0.5]}
    return Network(dict.fromkeys(names, 2), {b: [a] for a, b in pairwise(names)}, tables)


@settings(max_examples=40)
@given(small_networks(), st.data())
def test_network_measures_match_their_definitions(network, data):
    joint = compute_reference_joint(network)
    names = data.draw(st.lists(st.sampled_from(network.frame.names), unique=True))
    assert network.compute_entropy() == approx(information.compute_entropy(joint))
    assert network.compute_entropy(names) == approx(
        information.compute_entropy(networks.compute_marginal(joint, names))
    )
    statement = data.draw(statements(network.frame))
    expected = information.compute_mutual_information(joint, statement.x, statement.y, statement.z)
    assert network.compute_mutual_information(statement) == approx(expected)


@settings(max_examples=40)
@given(small_networks(4), st.data())
def test_divergence_matches_its_definition_for_another_graph_and_state_order(p, data):
    edges = data.draw(edge_sets(list(p.frame)))
    frame = pipeline.Frame({name: data.draw(st.permutations(states)) for name, states in p.frame.items()})
    parents = {name: [a for a, b in edges if b == name] for name in frame}
    tables = {}
    for name, size in zip(frame, frame.sizes):
        row = st.lists(st.sampled_from([1, 1, 1, 2, 2, 3, 3, 0]), min_size=size, max_size=size).filter(any)
        rows = [data.draw(row) for _ in frame.select_variables(parents[name]).iter_points()]
        tables[name] = [[Fraction(weight, sum(row)) for weight in row] for row in rows]
    q = Network(frame, parents, tables)
    expected = information.compute_kl_divergence(compute_reference_joint(p), compute_reference_joint(q))
    assert compute_kl_divergence(p, q.to_sequence()) == approx(expected)


@pytest.mark.parametrize("rule", ["composition", "dempster"])
@settings(max_examples=30)
@given(data=st.data())
def test_entropy_of_masses_matches_its_definition(rule, data):
    sequence = data.draw(small_sequences(rule, [2, 3, 2, 2]))
    try:
        joint = compute_reference_joint(sequence)
    except belief.NotDefined:
        with pytest.raises(pipeline.Undefined):
            sequence.compute_entropy()
        return
    names = sequence.frame.names[1:]
    assert sequence.compute_entropy() == approx(information.compute_entropy(joint.focal))
    assert sequence.compute_entropy(names) == approx(
        information.compute_entropy(belief.compute_marginal(joint, names).focal)
    )


def test_measures_match_pyagrum():
    pyagrum = pytest.importorskip("pyagrum")
    tables = dict.fromkeys(ASIA.frame, (0.25, 0.75)) | {"dysp": [[0.6, 0.4], [0.3, 0.7]]}
    other = Network(ASIA.frame, {"dysp": ["smoke"]}, tables)
    peer, other_peer = pipeline.to_pyagrum(ASIA), pipeline.to_pyagrum(other)
    engine = pyagrum.LazyPropagation(peer)  # pyAgrum keeps no reference to its arguments
    distances = pyagrum.ExactBNdistance(peer, other_peer).compute()
    assert compute_kl_divergence(ASIA, other) == approx(distances["klPQ"])
    assert compute_kl_divergence(other, ASIA) == inf
    measures = pyagrum.InformationTheory(engine, ["smoke"], ["dysp"], ["lung"])
    assert ASIA.compute_mutual_information("smoke _|_ dysp | lung") == approx(measures.mutualInformationXYgivenZ())
    assert ASIA.compute_entropy(["smoke", "dysp"]) == approx(measures.entropyXY())


def test_tiny_information_keeps_its_digits():
    # The ends have the correlation r = 0.02^199, so the information is r²/(2 ln 2), far below the range of floats.
    value = make_chain(200, "51/100").compute_mutual_information("x0 _|_ x199")
    assert float(Fraction(value) * 50**398) == approx(0.7213475204444817)
    shift = Fraction(1, 10**30)
    assert compute_kl_divergence(make_chain(2, Fraction(1, 2) + shift), make_chain(2, "1/2")) == approx(
        2.8853900818e-60
    )


def test_entropy_of_many_variables_needs_no_joint_table():
    chain = make_chain(200)
    two_steps = information.compute_entropy({0: Fraction(82, 100), 1: Fraction(18, 100)})
    assert chain.compute_entropy(chain.frame.names[::2]) == approx(1 + 99 * two_steps)


def test_equal_distributions_with_different_graphs_have_divergence_zero():
    forward = make_chain(2)
    backward = Network(forward.frame, {"x0": ["x1"]}, {"x1": [0.5, 0.5], "x0": forward.tables["x1"].rows()})
    assert compute_kl_divergence(forward, backward) == 0


def test_divergence_rejects_other_variables_and_types():
    with pytest.raises(InputError, match="only q has 'x2'"):
        compute_kl_divergence(make_chain(2), make_chain(3))
    with pytest.raises(InputError, match="q must be a Network or a GeneratingSequence, got Dag"):
        compute_kl_divergence(ASIA, ASIA.graph)
