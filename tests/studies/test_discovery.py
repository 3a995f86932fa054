"""The claims of `discovery` and `belief-discovery` match their definitions, and `explain` finds their causes."""

from itertools import combinations

import numpy as np
import pytest

from pipeline import Cpdag, Network, Statement, learn_structure, read_model, write_model
from pipeline.graphs.batch import Dags
from pipeline.io.models.packed import unpack_model
from pipeline.probability.batch import Networks
from tests.reference import learning as reference
from tests.running import compute_shard, get_claim_counts, run_command
from tests.studies.test_claims import inject_verdict_flips


def count_claims(model_count, **values):
    return get_claim_counts("discovery", compute_shard("discovery", model_count, "none", **values)[1])


def iter_models(study, model_count, **values):
    for row in compute_shard(study, model_count, **values)[0]["models"].to_pylist():
        yield row, unpack_model(row["definition"])


def compute_distance(learned, graph):
    def describe_pair(cpdag, a, b):
        return (a, b) in cpdag.directed, (b, a) in cpdag.directed, (a, b) in cpdag.undirected

    true = Cpdag.from_graph(graph)
    return sum(describe_pair(learned, *pair) != describe_pair(true, *pair) for pair in combinations(true.nodes, 2))


def test_separation_recovers_all_dags_on_five_nodes():
    counts = count_claims(29_281, nodes=5, graphs="all", oracle="separated")
    assert counts["recovers_class"] == counts["wrong_class"] == counts["conflicting"] == (29_281, 29_281, 0)


@pytest.mark.parametrize(
    ("oracle", "owner", "method", "part"),
    [("separated", Dags, "separated", lambda result: result), ("independent", Networks, "independent", lambda r: r[0])],
)
def test_wrong_verdicts_violate_recovers_class(oracle, owner, method, part, monkeypatch):
    inject_verdict_flips(monkeypatch, owner, method, part)
    assert count_claims(200, nodes=3, oracle=oracle)["recovers_class"][2]


@pytest.mark.parametrize(
    "values", [{"nodes": 4, "resolution": 5}, {"nodes": 4, "max_states": 4, "zeros": 0.3}], ids=str
)
def test_network_claims_match_definitions(values):
    names = "adjacency_unfaithful", "orientation_unfaithful", "strongly_unfaithful", "wrong_class"
    results = []
    for row, network in iter_models("discovery", 60, threshold=0.01, **values):
        violated = set()
        for verdict in network.check_all():
            (x,), (y,), given = verdict.statement.x, verdict.statement.y, verdict.statement.z
            if verdict.independent:
                violated.update(reference.list_violations(network.graph, x, y, given))
            if not verdict.separated and reference.compute_information(network, x, y, given) < 0.01:
                violated.add("strongly_unfaithful")
        assert row["shd"] == compute_distance(learn_structure(network), network.graph)
        results.append([name in violated for name in names[:3]] + [row["shd"] > 0])
        assert [row[name] for name in names] == results[-1]
        assert row["recovers_class_of"] == (not any(results[-1][:2]))
        assert not row["recovers_class"]
    assert np.any(results, axis=0).all()
    assert not np.all(results, axis=0).any()


def test_error_remains_compares_both_oracles_on_the_same_models():
    exact, tested = (
        compute_shard("discovery", 60, nodes=4, resolution=6, oracle=oracle)[0]["models"].to_pandas()
        for oracle in ("independent", "test")
    )
    assert list(tested.error_remains_of) == list(tested.wrong_class)
    assert list(tested.error_remains) == list(tested.wrong_class & exact.wrong_class)
    assert 0 < tested.error_remains.sum() < tested.wrong_class.sum() < 60


@pytest.mark.parametrize("oracle", ["separated", "independent", "test"])
def test_large_networks_are_learned_without_the_faithfulness_claims(oracle):
    counts = count_claims(2, nodes=18, edges=18, max_parents=2, oracle=oracle)
    assert counts["adjacency_unfaithful"] == (0, 0, 0)
    assert counts["wrong_class"] == (2, 2, 2 * (oracle == "test"))


def test_model_with_null_verdict_is_not_counted(tmp_path):
    network = Network({"a": 2, "b": 2}, {"b": ["a"]}, {"a": [0.5, 0.5], "b": [[0.3, 0.7], [0.1 + 0.2, 0.7]]})
    write_model(network, tmp_path / "floats.bif")
    counts = count_claims(1, network=tmp_path / "floats.bif")
    assert counts["adjacency_unfaithful"] == counts["wrong_class"] == counts["recovers_class"] == (0, 0, 0)


@pytest.mark.parametrize("rule", ["composition", "dempster"])
def test_sequence_claims_match_learn_structure(rule):
    distances = []
    for row, sequence in iter_models("belief-discovery", 12, variables=4, width=2, focal_sets=3, rule=rule):
        for name in ("factorizes", "non_interactive"):
            distances.append(compute_distance(learn_structure(sequence, relation=name), sequence.graph))
            assert (row[f"{name}_shd"], row[f"{name}_wrong_class"]) == (distances[-1], distances[-1] > 0)
        assert row["only_factorizes_wrong"] == (distances[-2] > 0 == distances[-1])
    assert min(distances) == 0 < max(distances)


@pytest.fixture(scope="module")
def results(run, tmp_path_factory):
    experiments = {
        "exact": {"study": "discovery", "models": 30, "nodes": 5, "resolution": 4},
        "data": {"study": "discovery", "models": 10, "nodes": 4, "oracle": "test", "rows": 200},
        "beliefs": {"study": "belief-discovery", "models": 10, "variables": 4, "width": 2, "focal_sets": 3},
    }
    directory = tmp_path_factory.mktemp("discovery")
    return directory, run({"experiments": experiments}, directory)


@pytest.mark.parametrize(
    ("experiment", "claim", "text"),
    [
        ("exact", "adjacency_unfaithful", "are adjacent"),
        ("exact", "orientation_unfaithful", "have a common neighbour"),
        ("exact", "strongly_unfaithful", "under 0.001 bits"),
        ("data", "wrong_class", "rejected at alpha = 0.05"),
        ("beliefs", "non_interactive_wrong_class", "the oracle 'non_interactive'"),
    ],
)
def test_explain_gives_the_reason_for_a_hit(experiment, claim, text, results):
    (finding,) = [finding for finding in results[1][experiment].compute_findings() if finding.claim.name == claim]
    assert text in run_command("explain", results[0], finding.first_address, "--claim", claim).stdout


def test_explain_shrinks_the_model_and_names_an_unfaithful_statement(results, tmp_path):
    (finding,) = [finding for finding in results[1]["exact"].compute_findings() if finding.claim.name == "wrong_class"]
    options = "--claim", "wrong_class", "--shrink", "--to", tmp_path / "small.bif"
    output = run_command("explain", results[0], finding.first_address, *options).stdout
    network = read_model(tmp_path / "small.bif")
    verdict = network.check(Statement.parse(output.split("PC was misled by ")[1].split(":")[0]))
    assert (verdict.separated, verdict.independent) == (False, True)
    assert len(network.frame) < 5
    assert learn_structure(network) != Cpdag.from_graph(network.graph)
