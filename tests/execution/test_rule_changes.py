"""Changing or removing the stopping rule of stored results."""

import pytest

import pipeline
from pipeline.execution.plan import Plan
from tests.running import read_tables

NETWORKS = {"study": "bayes-ball", "nodes": 3, "resolution": 100, "keep": "none", "models": 10**6}
STRICT = {"claim": "unfaithful", "hits": 10}


def make_config(**values):
    return {"experiments": {"e": NETWORKS | values}}


@pytest.mark.parametrize("change", [{"until": STRICT | {"hits": 1}}, {"until": STRICT, "models": 100}, {"models": 100}])
def test_looser_rule_after_an_interruption_deletes_no_models(change, run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Plan, "record_stop", lambda *arguments: None)
        patch.setattr(Plan, "clean_directory", lambda *arguments: 1 / 0)
        run(make_config(until=STRICT), tmp_path)
    assert not pipeline.open_results(tmp_path).finished
    stored_numbers = set(read_tables(tmp_path)["e.models"]["model"].to_pylist())
    assert len(stored_numbers) > 100

    results = run(make_config(**change), tmp_path)
    numbers = set(read_tables(tmp_path)["e.models"]["model"].to_pylist())
    assert results.finished
    assert numbers >= stored_numbers
    assert results["e"].summary().models == len(numbers)


def test_interval_allows_for_a_removed_rule_until_a_fixed_count_replaces_it(run, tmp_path):
    def compute_figures(name, **values):
        summary = run(make_config(**values), tmp_path / name)["e"].summary()
        return [summary[variable].item() for variable in ("models", "unfaithful_low", "unfaithful_high")]

    stopped = compute_figures("extended", until=STRICT)
    assert compute_figures("extended", models=100) == stopped
    fixed = compute_figures("fresh", models=stopped[0])
    assert compute_figures("extended", models=stopped[0]) == fixed != stopped
