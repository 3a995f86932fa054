"""`pipeline compare`, and the sentences that say on which axis a claim depends."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pipeline
from pipeline.errors import InputError
from pipeline.report import effects
from pipeline.results import pairing
from tests.report.helpers import run_cli
from tests.running import ROOT

SAMPLING = {
    "study": "sampling",
    "models": 300,
    "nodes": [3, 4],
    "rows": 50,
    "alpha": [0.05, 0.06, 0.01],
    "keep": "none",
}


def compare(directory, *arguments, name="e"):
    return json.loads(run_cli("compare", directory, name, *arguments, "--format", "json"))


@pytest.fixture(scope="module")
def shared(run, tmp_path_factory):
    """Settings that share their models, in several shards."""
    run({"experiments": {"e": SAMPLING | {"shard_size": 128}}}, directory := tmp_path_factory.mktemp("shared"))
    return directory


def test_paired_interval_matches_the_rows(shared):
    records = compare(shared, "missed", "--by", "alpha")
    labels = [(record["nodes"], record["first_alpha"], record["alpha"]) for record in records]
    assert labels == [(3, 0.05, 0.06), (3, 0.05, 0.01), (4, 0.05, 0.06), (4, 0.05, 0.01)]
    rows = pd.read_parquet(shared / "e" / "models").set_index(["setting", "model"]).sort_index()
    for record in records:
        first, later = (rows.loc[record[column]] for column in ("first_setting", "later_setting"))
        changes, cases = later.missed - first.missed, first.missed_of
        difference = changes.sum() / cases.sum()
        margin = 1.96 * stats.sem(changes - difference * cases) / cases.mean()
        assert record["paired"]
        assert record["difference"] == pytest.approx(difference)
        assert (record["increased"], record["decreased"]) == ((changes > 0).sum(), (changes < 0).sum())
        assert record["low"] < difference - margin < difference + margin < record["high"]
        if record["nodes"] == 4:
            assert record["high"] - record["low"] < 3 * margin


def test_result_does_not_depend_on_the_chunk_size(shared, monkeypatch):
    expected = compare(shared, "missed", "--by", "alpha")
    monkeypatch.setattr(pairing, "_CHUNK_MODEL_COUNT", 77)
    assert compare(shared, "missed", "--by", "alpha") == [pytest.approx(record) for record in expected]


def test_different_models_are_compared_unpaired(shared):
    summary = pipeline.open_results(shared)["e"].summary()
    for record in compare(shared, "missed", "--by", "nodes"):
        rate, low, high = (
            summary[f"missed_{end}"].sel(alpha=record["alpha"]).values for end in ("rate", "low", "high")
        )
        assert (record["paired"], record["increased"]) == (False, None)
        assert record["difference"] == pytest.approx(rate[1] - rate[0])
        assert record["low"] == pytest.approx(rate[1] - rate[0] - np.hypot(rate[1] - low[1], high[0] - rate[0]))


def test_all_formats_have_the_same_figures(shared):
    arguments = "compare", shared, "e", "missed", "--by", "alpha"
    records = compare(shared, *arguments[3:])
    rows = list(csv.DictReader(io.StringIO(run_cli(*arguments, "--format", "csv"))))
    assert [float(row["low"]) for row in rows] == [record["low"] for record in records]
    assert pipeline.open_results(shared)["e"].compare_settings("missed", by="alpha").to_dict("records") == records
    assert f"{records[1]['difference']:.4g}" in run_cli(*arguments, "--format", "latex")
    assert re.search(rf"\+{100 * records[1]['difference']:.1f} points \(\+\S+ to \+\S+, paired\)", run_cli(*arguments))


def test_unequal_model_counts_use_all_models(run, tmp_path):
    table = SAMPLING | {"nodes": 3, "alpha": [0.05, 0.2], "models": 40}
    run({"experiments": {"e": table}}, tmp_path)
    results = run({"experiments": {"e": table | {"alpha": 0.2, "models": 200}}}, tmp_path)
    (record,), rates = compare(tmp_path, "missed", "--by", "alpha"), results["e"].summary().missed_rate.values
    assert record["paired"]
    assert record["difference"] == pytest.approx(rates[1] - rates[0])
    assert record["increased"] == 0 < record["decreased"] <= 40


def test_shared_models_without_rows_get_a_wider_interval(run, shared, tmp_path, caplog):
    run({"experiments": {"e": SAMPLING | {"nodes": 3, "alpha": [0.05, 0.06], "keep": "counts"}}}, tmp_path)
    (unpaired,), (paired, *_) = (compare(directory, "missed", "--by", "alpha") for directory in (tmp_path, shared))
    assert not unpaired["paired"]
    assert unpaired["difference"] == paired["difference"]
    assert unpaired["low"] < paired["low"] < paired["high"] < unpaired["high"]
    assert "stores no rows to pair them by" in caplog.text


def test_exact_difference_has_no_interval(run, tmp_path):
    files = [ROOT / "data" / f"{name}.bif" for name in ("serial", "converging")]
    run({"experiments": {"e": {"study": "markov", "network": files}}}, tmp_path)
    (record,) = compare(tmp_path, "cells_saved", "--by", "network")
    assert (record["exact"], record["low"], record["later_rate"]) == (True, None, -0.5)
    assert "points (exact)" in run_cli("status", tmp_path)


@pytest.mark.parametrize(
    ("claim", "key", "message"),
    [
        ("mised", "alpha", "e has no claim 'mised'.*missed"),
        ("missed", "alpah", "e has no key 'alpah'.*alpha"),
        ("missed", "rows", "rows has only one value in e; the keys that vary are nodes, alpha"),
    ],
)
def test_unknown_names_are_rejected(shared, claim, key, message):
    with pytest.raises(InputError, match=message):
        compare(shared, claim, "--by", key)


def test_small_effect_on_shared_models_is_found_only_by_pairing(run, tmp_path, monkeypatch):
    run({"experiments": {"e": SAMPLING | {"nodes": 4, "alpha": [0.05, 0.06]}}}, tmp_path)
    table = run_cli("compare", tmp_path, "e", "false_rejection", "--by", "alpha")
    (difference,) = re.findall(r"\S+ points \(.*, paired\)", table)
    assert f"The difference is {difference}." in run_cli("status", tmp_path)
    monkeypatch.setattr(effects, "MAX_PAIRED_MODELS", 0)
    assert "depends" not in run_cli("status", tmp_path)


def test_terminal_names_the_strongest_effects_of_any_claim(run, tmp_path):
    @pipeline.study("networks", questions=["constant", "weak", "mild", "medium", "strong"])
    def graded(model, level: int = 0):
        edge_count = len(model.graph.edges)
        hits = {"weak": edge_count < 3, "mild": edge_count < 4, "medium": edge_count < 5, "strong": True}
        return {"constant": edge_count < 4} | {name: bool(level) and hit for name, hit in hits.items()}

    run({"experiments": {"e": {"study": graded, "models": 100, "nodes": 4, "level": [0, 1]}}}, tmp_path)
    assert re.findall(r"(\w+), among models: depends on level", run_cli("status", tmp_path)) == [
        "Strong",
        "Medium",
        "Mild",
    ]


def test_uneven_growth_is_not_reported_as_an_effect(run, tmp_path):
    """Only `nodes` matters, but pooling over it would give level = 1 mostly large networks."""

    @pipeline.study("networks", questions=["large"])
    def sized(model, level: int = 0):
        return {"large": len(model.frame) > 3}

    table = {"study": sized, "models": 50, "nodes": [3, 4], "level": [0, 1]}
    run({"experiments": {"e": table}}, tmp_path)
    run({"experiments": {"e": table | {"nodes": 4, "level": 1, "models": 400}}}, tmp_path)
    experiment = pipeline.open_results(tmp_path)["e"]
    finder = effects.EffectFinder(experiment, effects.Grid.from_experiment(experiment), experiment.claims)
    results = {
        effect.axis.name: effect.is_significant for effect in finder.find_effects(*experiment.compute_findings())
    }
    assert results == {"nodes": True, "level": False}
    assert re.search(r"at nodes = 4, with level = \d\. The difference is \+100 points", run_cli("status", tmp_path))
