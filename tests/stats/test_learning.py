"""PC-stable on arbitrary oracles, on models and on data."""

import json
import logging
import random
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import Assignment, Cpdag, Dag, GeneratingSequence, InputError, Network, Statement, learn_structure
from pipeline.stats import learning
from pipeline.stats.contingency import compute_p_values
from pipeline.stats.pc import Oracle, run_pc
from pipeline.stats.significance_kernels import decide_tests
from tests.reference import learning as reference
from tests.running import ROOT, run_command

ASIA = pipeline.read_model(ROOT / "data" / "asia.bif")
COLLIDER = [("rain", "lawn"), ("sprinkler", "lawn")]
COUNTS = {"rain": [0, 0, 1, 1], "sprinkler": [0, 1, 0, 1], "lawn": [0, 1, 1, 1], "days": [60, 20, 30, 10]}


def sample_published_network(name, row_count):
    path = next(Path(find_spec("pgmpy").origin).parent.rglob(f"{name}.bif.gz"))
    return pipeline.sample(pipeline.read_model(path), row_count, seed=1)


def get_skeleton(learned):
    return set(map(frozenset, learned.directed + learned.undirected))


def learn_from_function(names, is_independent, **oracle_options):
    def query(models, members):
        rows = ([names[index] for index in row] for row in members.tolist())
        return np.array([is_independent(x, y, given) for x, y, *given in rows], np.uint8)

    return Cpdag.from_edge_types(names, run_pc(Oracle(query, len(names), **oracle_options)).edge_types[0])


def make_random_dag(rng, node_count):
    names = rng.sample("abcdefgh"[:node_count], node_count)
    return Dag([edge for edge in combinations(names, 2) if rng.random() < 0.45], sorted(names))


@given(st.integers(0, 10**6), st.integers(2, 8), st.sampled_from([0.05, 0.15, 0.4]), st.integers(1, 9))
def test_arbitrary_verdicts_give_acyclic_graph_in_any_node_order(seed, node_count, probability, batch_size):
    def is_independent(x, y, given):
        return random.Random(f"{seed} {sorted([x, y])} {sorted(given)}").random() < probability

    names = list("abcdefgh"[:node_count])
    learned = learn_from_function(names, is_independent)
    edges, arrows = reference.find_pattern(names, is_independent)
    assert get_skeleton(learned) == edges
    assert all(arrow in learned.directed or tuple(sorted(arrow)) in learned.conflicting for arrow in arrows)
    assert all((min(a, b), max(a, b)) in learned.conflicting for a, b in arrows if (b, a) in arrows)
    reversed_edges = [edge[::-1] for edge in learned.undirected]
    colliders = reference.list_colliders(learned.directed + learned.undirected + reversed_edges)
    assert all((x, z) in arrows for x, z, y in colliders if {(x, z), (y, z)} <= set(learned.directed))
    assert set(learned.directed) <= set(learned.graph.edges)  # a Dag rejects a cycle
    assert set(map(frozenset, learned.graph.edges)) == edges
    shuffled = learn_from_function(random.Random(seed).sample(names, node_count), is_independent, batch_size=batch_size)
    assert (shuffled, shuffled.conflicting) == (learned, learned.conflicting)


def test_cycle_of_collider_arrows_becomes_three_conflicts():
    separators = {"ax": "", "by": "", "cz": "", "cx": "ab", "ay": "bc", "bz": "ac", "xy": "", "xz": "", "yz": ""}
    learned = learn_from_function(
        "abcxyz", lambda x, y, given: set(separators.get(x + y, "?")) == set(given)
    )  # a → b ← x, b → c ← y and c → a ← z
    assert {("a", "b"), ("a", "c"), ("b", "c")} <= set(learned.conflicting)


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_separation_gives_exactly_the_compelled_edges(seed, node_count):
    dag = make_random_dag(random.Random(seed), node_count)
    learned = learn_structure(dag)
    assert set(learned.directed) == reference.find_compelled_edges(dag)
    assert get_skeleton(learned) == set(map(frozenset, dag.edges))
    assert learned == Cpdag.from_graph(dag) == Cpdag.from_graph(learned.graph)
    assert learned.conflicts == 0


def test_deterministic_node_misleads_algebra_but_not_separation():
    assert learn_structure(ASIA, relation="separated") == Cpdag.from_graph(ASIA.graph)
    edges, _ = reference.find_pattern(ASIA.frame.names, lambda *parts: ASIA.check(Statement(*parts)).independent)
    assert get_skeleton(learn_structure(ASIA)) == edges < set(map(frozenset, ASIA.graph.edges))


@pytest.mark.parametrize("relation", ["factorizes", "non_interactive", "rectangular", "separated"])
def test_each_belief_relation_matches_reference(relation):
    sequence = pipeline.read_model(ROOT / "data" / "sensors.json")
    edges, _ = reference.find_pattern(
        sequence.frame.names, lambda *parts: getattr(sequence.check(Statement(*parts)), relation)
    )
    assert get_skeleton(learn_structure(sequence, relation=relation)) == edges


def test_undirected_graph_of_dempster_sequence_stays_undirected():
    copy = [([(0, 0)], 0.5), ([{}], 0.5)]
    sequence = GeneratingSequence([Assignment({a: 2, b: 2}, copy) for a, b in ("ab", "bc", "cd", "ad")], "dempster")
    learned = learn_structure(sequence, relation="separated")
    assert learned == Cpdag.from_graph(sequence.graph)
    assert learned.undirected == [("a", "b"), ("a", "d"), ("b", "c"), ("c", "d")]


def test_null_verdict_keeps_edge_and_is_counted():
    network = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[0.3, 0.7], [0.1 + 0.2, 0.7]]})
    expected = {"directed": [], "undirected": [["a", "b"]], "conflicts": 0, "null_verdicts": 1}
    assert learn_structure(network).as_dict() == expected
    assert learn_structure({"a": ["x", "y", "?", "?"], "b": ["?", "?", "x", "y"]}).as_dict() == expected


@pytest.mark.parametrize(("name", "row_count"), [("sachs", 500), ("child", 300), ("insurance", 200), ("alarm", 300)])
def test_g2_skeleton_equals_causal_learn(name, row_count):
    from causallearn.utils.cit import CIT
    from causallearn.utils.PCUtils.SkeletonDiscovery import skeleton_discovery

    data = pipeline.read_data(sample_published_network(name, row_count))
    codes, names = data.codes.T.astype(int), data.frame.names
    matrix = skeleton_discovery(codes, 0.05, CIT(codes, "gsq"), stable=True, show_progress=False).G.graph
    expected = {frozenset((names[a], names[b])) for a, b in np.argwhere(matrix)}
    assert get_skeleton(learn_structure(data, test="g2", df="adjusted")) == expected


@pytest.mark.parametrize("alpha", [1e-12, 0.05, 0.99])
def test_decisions_match_p_values(alpha):
    rng = np.random.default_rng(0)
    df = np.append(10 ** rng.uniform(-2, 7, 3000), 0)
    statistics = abs(df + rng.normal(0, 6, len(df)) * (1 + np.sqrt(df))) * rng.choice([1, 1, 0.4], len(df))
    outcomes = decide_tests(np.column_stack([np.ones(len(df)), statistics, df]), alpha)
    assert outcomes.tolist() == (compute_p_values(statistics, df) > alpha).tolist()


def test_order_of_rows_and_columns_has_no_effect():
    table = sample_published_network("insurance", 1000)
    learned = learn_structure(table)
    shuffled = learn_structure(table.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2))
    assert learned.conflicts
    assert (learned, learned.conflicting, learned.graph) == (shuffled, shuffled.conflicting, shuffled.graph)


def test_missing_values_and_counts_match_single_tests():
    table = pipeline.sample(ASIA, 3000).astype(str)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1, "?")
    data = pipeline.read_data(table)
    edges, _ = reference.find_pattern(list(table), lambda *parts: pipeline.test(data, Statement(*parts)).p > 0.01)
    learned = learn_structure(data, alpha=0.01)
    assert get_skeleton(learned) == edges
    assert learn_structure(table.value_counts().reset_index(), alpha=0.01, counts="count") == learned


def test_dense_problem_logs_progress_and_stops_at_limit(monkeypatch, caplog):
    monkeypatch.setattr(learning, "PROGRESS_INTERVAL", 0)
    complete = Dag(combinations(range(30), 2))
    message = (
        "more than 20,000 tests: 435 edges remained at conditioning sets of size 2; stop earlier with --max-given 1"
    )
    with caplog.at_level(logging.WARNING), pytest.raises(pipeline.TooLarge, match=message):
        learn_structure(complete, max_tests=20_000)
    assert "learning: 435 edges, conditioning sets of size 1, 12,615 of at most 20,000 tests" in caplog.messages
    assert len(learn_structure(complete, max_given=1, max_tests=20_000, quiet=True).undirected) == 435


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (COUNTS, {"alpha": 5}, "alpha must be a number between 0 and 1"),
        (COUNTS, {"df": "adjusted"}, "--test g2"),
        (COUNTS, {"max_given": -1}, "max_given must be an integer of at least 0"),
        (COUNTS, {"relation": "separated"}, "relation applies only to a model"),
        ({"a": [0, 1]}, {}, "has one column"),
        (ASIA, {"alpha": 0.1}, "alpha applies only to data"),
        (ASIA, {"relation": "factorizes"}, "choose from independent, separated"),
    ],
)
def test_invalid_argument_is_named(source, options, message):
    with pytest.raises(InputError, match=message):
        learn_structure(source, **options)


def test_picture_has_undirected_edges():
    picture = pipeline.draw(Cpdag.from_graph(Dag([("a", "b"), ("b", "d"), ("c", "d")])))
    assert (picture.directed_edges, picture.undirected_edges) == ((("b", "d"), ("c", "d")), (("a", "b"),))


def test_commands_go_from_csv_to_drawing_and_model(tmp_path):
    pandas.DataFrame(COUNTS).to_csv(tmp_path / "days.csv", index=False)

    def run(*arguments, status=0):
        return run_command(*arguments, status=status, cwd=tmp_path)

    data = "days.csv", "--counts", "days"
    output = run("learn", *data, "--json", "--to", "graph.dot", "--draw", "learned.svg").stdout
    assert json.loads(output) == {"directed": list(map(list, COLLIDER)), "undirected": [], "conflicts": 0}
    assert pipeline.read_model(tmp_path / "graph.dot") == Dag(COLLIDER)
    assert "<svg" in (tmp_path / "learned.svg").read_text()
    assert run("learn", "graph.dot").stdout == "rain -> lawn\nsprinkler -> lawn\n"
    assert run("fit", *data, "--learn").stdout == run("fit", *data, "--graph", "graph.dot").stdout
    assert "--alpha needs --learn" in run("fit", *data, "--alpha", "0.1", status=2).stderr
    assert "cannot be written as .bif" in run("learn", *data, "--to", "graph.bif", status=2).stderr
