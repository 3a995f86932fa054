"""`keep = "counts"` stores the same counts as `keep = "none"`, and regenerates or explains the missing rows."""

import json

import pytest

import pipeline
from tests.running import ROOT, read_tables, run_command

EXPERIMENTS = {
    "nets": {"study": "bayes-ball", "models": 700, "nodes": [3, 4], "resolution": 4, "shard_size": 400},
    "beliefs": {"study": "criteria", "models": 100, "variables": 4, "rule": "dempster", "focal_sets": 2},
    "asia": {"study": "bayes-ball", "network": str(ROOT / "data" / "asia.bif")},
}


def make_config(keep):
    return {"experiments": {name: table | {"keep": keep} for name, table in EXPERIMENTS.items()}}


@pytest.fixture(scope="module")
def directory(run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("keep")
    for keep in ("none", "counts"):
        run(make_config(keep), directory / keep)
    return directory


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_counts_and_models_equal_those_of_keep_none(name, directory):
    full, counts = (pipeline.open_results(directory / keep)[name] for keep in ("none", "counts"))
    assert counts.aggregates == full.aggregates
    last_index = full.aggregates[0].models.total() - 1
    assert counts.model(0, last_index) == full.model(0, last_index)


def test_only_cited_models_have_rows(directory):
    experiment = pipeline.open_results(directory / "counts")["nets"]
    cited = set()
    for shard, metadata in experiment.shard_status.done.items():
        for _, minima in metadata.aggregate_records["final"]["claims"].values():
            if minima:
                cited |= {(shard.setting, minima["first"]), (shard.setting, minima["smallest"][1])}
    all_rows = read_tables(directory / "none")["nets.models"].to_pylist()
    expected = [row for row in all_rows if (row["setting"], row["model"]) in cited]
    assert 0 < len(expected) < 30
    assert read_tables(directory / "counts")["nets.models"].to_pylist() == expected
    assert experiment.dataset("examples").count_rows() == len(experiment.dataframe("examples")) == len(expected)


@pytest.mark.parametrize("name", ["nets", "beliefs"])
def test_refute_and_structures_regenerate_the_models(name, directory):
    full, counts = (pipeline.open_results(directory / keep)[name] for keep in ("none", "counts"))
    assert dict(counts.refute("a _|_ b | C => a _|_ b")) == dict(full.refute("a _|_ b | C => a _|_ b"))
    assert counts.structures().equals(full.structures())


def test_table_of_models_is_refused_with_the_reason(directory):
    message = 'nets was run with keep = "counts"'
    with pytest.raises(pipeline.InputError, match=message):
        pipeline.open_results(directory / "counts")["nets"].dataset("models")
    assert message in run_command("query", directory / "counts", "FROM nets.models", status=2).stderr
    assert "definition" in run_command("query", directory / "counts", "FROM nets.examples", "--format", "csv").stdout


def test_explain_and_report_work_without_rows(directory):
    full, counts = (run_command("explain", directory / keep, "nets/1/650").stdout for keep in ("none", "counts"))
    assert counts == full
    run_command("report", directory / "counts")


def test_only_a_record_that_needs_it_has_format_3(directory):
    paths = [directory / keep / "_runs" / "000001.json" for keep in ("none", "counts")]
    assert [json.loads(path.read_bytes())["format"] for path in paths] == [2, 3]


def test_higher_limit_recomputes_the_shards_before_the_rule_continues(run, tmp_path):
    table = {"study": "bayes-ball", "nodes": 12, "states": 3, "edge_probability": 0.6, "statements": 2, "models": 12}
    config = {"experiments": {"e": table | {"keep": "counts", "until": {"claim": "unfaithful", "hits": 1}}}}
    assert run(config, tmp_path / "grown", overrides=["limit=1", "models=8"])["e"].status_counts["too_large"]
    grown, fresh = (run(config, tmp_path / name)["e"] for name in ("grown", "fresh"))
    assert grown.summary().identical(fresh.summary())
