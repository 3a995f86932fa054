"""Fitting a network to the complete rows of each family."""

from fractions import Fraction

import pytest

import pipeline
from pipeline import Dag, InputError
from tests.running import run_command

GRAPH = Dag([("a", "b")])
ROWS = {"a": ["p", "p", "p", "q", None], "b": ["x", "x", "y", None, "y"]}


@pytest.mark.parametrize(
    ("prior", "expected_a", "expected_b"), [(1, "2/3", "3/5"), (0, "3/4", "2/3"), (0.5, "7/10", "5/8")]
)
def test_entries_are_complete_counts_plus_prior(prior, expected_a, expected_b):
    tables = pipeline.fit_network(ROWS, graph=GRAPH, prior=prior).tables
    assert tables["a"].rows()[0][0] == Fraction(expected_a)
    assert [row[0] for row in tables["b"].rows()] == [Fraction(expected_b), Fraction(1, 2)]


def test_counts_column_equals_repeated_rows():
    counted = {"a": ["p", "p", "q", None], "b": ["x", "y", None, "y"], "n": [2, 1, 1, 1]}
    assert pipeline.fit_network(counted, graph=GRAPH, counts="n") == pipeline.fit_network(ROWS, graph=GRAPH)


@pytest.mark.parametrize("prior", [-1, "many", float("nan")])
def test_invalid_prior_is_rejected(prior):
    with pytest.raises(InputError, match="prior"):
        pipeline.fit_network(ROWS, graph=GRAPH, prior=prior)


def test_fit_command_writes_a_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("a,b\np,x\np,x\np,y\nq,\n,y\n")
    pipeline.write_model(GRAPH, "graph.dot")
    summary = run_command("fit", "rows.csv", "--graph", "graph.dot", "--to", "model.bif", "--prior", "1/2").stderr
    assert pipeline.read_model("model.bif") == pipeline.fit_network(ROWS, graph=GRAPH, prior=0.5)
    assert "b given a: 3 complete rows for 4 cells; 2 rows with a missing value left out; uniform for 1" in summary
    assert "--prior applies to a network" in run_command("fit", "rows.csv", "--prior", "2", status=2).stderr


def test_sparse_component_points_to_learn(caplog):
    rows = {name: ["x", "y", "y"] for name in "abcd"}
    assert "(16 cells): 3 rows" in pipeline.fit(rows).summary()
    assert "component 1 has 3 rows for 16 cells" in caplog.text
    assert "--learn" in caplog.text
