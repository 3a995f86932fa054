"""An outcome that stands also says what the prover finds for all models."""

import json
import shlex

import pytest

import pipeline

SEQUENCES = {"study": "criteria", "models": 6, "variables": 4, "width": 2, "focal_sets": 2, "keep": "none"}
CHORDALITY = "a _|_ b | c, d and c _|_ d | a, b => a _|_ b | c or a _|_ b | d"
MARKOV = "separated(a _|_ b | C) => factorizes(a _|_ b | C)"


@pytest.fixture(scope="module")
def results(run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("generalization")
    experiments = {
        "networks": {"study": "bayes-ball", "models": 30, "nodes": 4, "conjectures": ["intersection"]},
        "composition": SEQUENCES,
        "dempster": SEQUENCES | {"rule": "dempster", "structure": "chain"},
        "probabilistic": SEQUENCES | {"rule": "probabilistic", "family": "bayesian"},
    }
    run({"experiments": experiments}, directory)
    return pipeline.open_results(directory)


def test_false_rule_that_stands_is_marked_false_in_general(results, invoke):
    outcomes = results["networks"].refute("intersection")
    assert [(outcome.result, outcome.general) for outcome in outcomes.values()] == [
        ("stands", "refuted"),
        ("stands", "proved"),
    ]
    assert outcomes.format_general_results() == [
        "is false in general for independent",
        "is proved in general for separated",
    ]
    for arguments in ("refute", results.store.url, "networks", "intersection"), ("status", results.store.url):
        output = " ".join(invoke(*arguments).stdout.split())
        assert "no counterexample among these models, but false in general" in output
        assert f"`pipeline decide '{outcomes.formula}'`" in output


def test_printed_command_shows_the_general_result(results, invoke):
    for line in invoke("refute", results.store.url, "networks", "intersection", "--json").stdout.splitlines():
        record = json.loads(line)
        decision = json.loads(invoke(*shlex.split(record["general_command"])[1:], "--json").stdout)
        assert (decision["relation"], decision["result"]) == (record["relation"], record["general"])


def test_theorem_about_dags_is_not_claimed_for_undirected_graphs(results):
    """A cycle of four nodes violates chordality."""
    assert results["composition"].refute(CHORDALITY, "separated")["separated"].general == "proved"
    outcomes = results["dempster"].refute(CHORDALITY)
    assert (outcomes["separated"].general, outcomes["separated"].general_command) == (None, None)
    assert outcomes["factorizes"].general == "refuted"
    assert "does not cover this formula under the rule 'dempster'" in repr(outcomes)
    assert results["dempster"].refute("contraction")["separated"].general == "proved"


def test_mixed_formula_is_decided_only_under_composition(results):
    assert results["composition"].refute(MARKOV)[None].general == "proved"
    assert "proved for all generating sequences under the rule composition" in repr(
        results["composition"].refute(MARKOV)
    )
    assert results["probabilistic"].refute(MARKOV)[None].general is None
    assert results["dempster"].refute(MARKOV)[None].general != "proved"


def test_open_result_makes_no_general_claim(results, monkeypatch):
    monkeypatch.setattr("pipeline.results.outcomes.decide_at_low_effort", lambda formula, relation: "open")
    text = repr(results["networks"].refute("intersection", "independent"))
    assert "in general" not in text
    assert "--relation independent` searches longer" in text
