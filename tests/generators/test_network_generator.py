from collections import Counter

import numpy as np
import pytest

import pipeline
from pipeline.generators.layers import count_dags
from pipeline.generators.networks import generate_dags, generate_networks
from pipeline.generators.parameters import NetworkParameters
from pipeline.graphs.batch import Dags
from tests.generators.frequencies import is_uniform
from tests.running import compute_shard


def generate_edge_sets(models, **values):
    parameters = NetworkParameters(**values)
    dags = generate_dags(parameters, 5, models if isinstance(models, range) else range(models))
    children = np.repeat(np.arange(len(dags.starts) - 1), np.diff(dags.starts))
    edge_sets = [set() for _ in range(len(dags))]
    for parent, child in zip(dags.parents.tolist(), children.tolist()):
        edge_sets[child // parameters.nodes].add((parent, child % parameters.nodes))
    return list(map(frozenset, edge_sets))


@pytest.mark.parametrize("nodes", [1, 2, 3, 4, 5])
def test_enumeration_gives_each_dag_once_from_any_start(nodes):
    edge_sets = generate_edge_sets(count_dags(nodes), nodes=nodes, graphs="all")
    assert len(set(edge_sets)) == [1, 3, 25, 543, 29_281][nodes - 1]
    assert all(len(pipeline.Dag(edges, range(nodes)).nodes) == nodes for edges in edge_sets)
    assert (
        generate_edge_sets(range(len(edge_sets) // 2, len(edge_sets)), nodes=nodes, graphs="all")
        == edge_sets[len(edge_sets) // 2 :]
    )


def test_last_enumerated_dags_on_ten_nodes_are_complete():
    assert count_dags(10) == 4_175_098_976_430_598_143
    last = generate_edge_sets(range(count_dags(10) - 2, count_dags(10)), nodes=10, graphs="all")
    assert [len(edges) for edges in last] == [45, 45]


@pytest.mark.parametrize("nodes", [3, 4])
def test_uniform_is_uniform_over_labelled_dags(nodes):
    counts = Counter(generate_edge_sets(60_000, nodes=nodes, graphs="uniform"))
    assert counts.keys() == set(generate_edge_sets(count_dags(nodes), nodes=nodes, graphs="all"))
    assert is_uniform(counts, count_dags(nodes))


@pytest.mark.parametrize("max_parents", [None, 2])
def test_edges_are_exact_and_favour_no_order(max_parents):
    edge_sets = generate_edge_sets(20_000, nodes=5, edges=6, max_parents=max_parents)
    assert {len(edges) for edges in edge_sets} == {6}
    assert max(max(Counter(child for _, child in edges).values()) for edges in edge_sets) == (max_parents or 4)
    assert is_uniform(Counter(edge for edges in edge_sets for edge in edges), 20)


@pytest.mark.parametrize(("nodes", "probability"), [(6, 0.3), (300, 0.01), (5, 0), (5, 1)])
def test_edge_probability_sets_the_mean_edge_count(nodes, probability):
    edge_sets = generate_edge_sets(30_000 // nodes, nodes=nodes, edge_probability=probability)
    assert np.mean(list(map(len, edge_sets))) == pytest.approx(probability * nodes * (nodes - 1) / 2, rel=0.02)


def test_rows_are_uniform_multiples_of_the_resolution():
    rows = generate_networks(NetworkParameters(nodes=1, states=3, resolution=6), 1, range(20_000)).weights.reshape(
        -1, 3
    )
    assert (rows.sum(axis=1) == 6).all()
    assert rows.min() == 1
    assert is_uniform(Counter(map(tuple, rows.tolist())), 10)


def test_zeros_is_the_fraction_of_zero_entries():
    rows = generate_networks(NetworkParameters(states=4, zeros=0.3), 1, range(500)).weights.reshape(-1, 4)
    assert (rows.sum(axis=1) == 10**12).all()
    assert (rows == 0).mean(axis=0) == pytest.approx([0.3] * 4, abs=0.01)


def test_sampled_statements_include_separated_and_connected_ones():
    rows = compute_shard("bayes-ball", 3, nodes=300, edges=400, max_parents=3, statements=200)[0]["statements"]
    assert 0.2 < rows["separated"].to_numpy().mean() < 0.8


@pytest.mark.parametrize(("states", "zeros", "reached"), [(2, 0.6, 0.5), (2, 0.9, 0.5), (4, 1, 0.75)])
def test_unreachable_zeros_warns_with_the_reached_fraction(states, zeros, reached):
    parameters = NetworkParameters(states=states, zeros=zeros)
    assert (generate_networks(parameters, 1, range(50)).weights == 0).mean() == reached
    assert f"reaches only {reached} for {states} states" in parameters.list_warnings()[0]
    assert NetworkParameters(states=states, zeros=reached).list_warnings() == []


def test_given_graph_gets_different_tables_in_each_model():
    parameters, graph = NetworkParameters(nodes=3, graph="collider.dot"), Dags.from_parents([[], [2, 0], []])
    networks = generate_networks(parameters, 1, range(50), graph)
    assert np.diff(networks.dags.starts).tolist() == [0, 2, 0] * 50
    assert networks.dags.parents.tolist() == [2, 0] * 50
    weights = networks.weights.reshape(50, 2 + 8 + 2)
    assert len(np.unique(weights, axis=0)) == 50
    assert (generate_networks(parameters, 1, range(49, 50), graph).weights == weights[49]).all()
