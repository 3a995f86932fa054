"""A changed study never extends stored results: its fingerprint or a recomputed sample reveals the change."""

import os
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import pytest

import pipeline
from pipeline import InputError, batch
from pipeline.config.reader import read_config
from pipeline.config.study_loading import load_study
from pipeline.execution import plan, recomputation
from pipeline.storage.result_store import ResultStore
from pipeline.studies import STUDIES
from tests.running import read_tables


def make_config(study, models, **values):
    return {"experiments": {"e": {"study": study, "models": models, "nodes": 3, **values}}}


def compute_fingerprint(study):
    return load_study(study, Path()).fingerprint


def make_study(rule):
    return pipeline.study("networks", questions=["dense"])(lambda network: {"dense": rule(len(network.graph.edges))})


class Above:
    def __init__(self, threshold):
        self.threshold = threshold

    def __call__(self, count):
        return count > self.threshold

    def is_exceeded(self, count):
        return count > self.threshold

    @cached_property
    def doubled(self):
        return 2 * self.threshold


class SlottedAbove:
    __slots__ = ("threshold",)

    def __init__(self, threshold):
        self.threshold = threshold

    def __call__(self, count):
        return count > self.threshold


class Wrapper:
    def __init__(self, rules):
        self.rules = rules

    def is_met(self, count):
        return all(rule(count) for rule in self.rules)


RULE_FACTORIES = {
    "callable instance": Above,
    "bound method": lambda threshold: Above(threshold).is_exceeded,
    "slots": SlottedAbove,
    "method of a set": lambda threshold: frozenset(range(threshold)).isdisjoint,
    "partial of an instance": lambda threshold: partial(Above.is_exceeded, Above(threshold)),
    "nested instance": lambda threshold: Wrapper([Above(threshold)]).is_met,
    "closure in an attribute": lambda threshold: Wrapper([lambda count: count > threshold]).is_met,
}


@pytest.mark.parametrize("make_rule", RULE_FACTORIES.values(), ids=RULE_FACTORIES)
def test_fingerprint_changes_exactly_with_object_state(make_rule):
    fingerprint = compute_fingerprint(make_study(make_rule(3)))
    assert compute_fingerprint(make_study(make_rule(3))) == fingerprint
    assert compute_fingerprint(make_study(make_rule(5))) != fingerprint


def test_filling_a_cached_property_keeps_the_fingerprint():
    rule = Above(3)
    fingerprint = compute_fingerprint(make_study(rule))
    assert rule.doubled == 6
    assert compute_fingerprint(make_study(rule)) == fingerprint


def test_fingerprint_does_not_depend_on_internal_names(monkeypatch):
    rate = batch.rate
    claim = batch.Claim("any", "question", "any model")

    def examine_sample(sample):
        return batch.Findings({"any": rate(sample.sizes > 0)})

    study = batch.Study("example", "networks", examine_sample, [claim])
    fingerprint = compute_fingerprint(study)
    for function in (rate, claim.witness, study.accept):
        monkeypatch.setattr(function, "__name__", "renamed")
        monkeypatch.setattr(function, "__qualname__", "renamed")
        monkeypatch.setattr(function, "__module__", "pipeline.moved")
    assert compute_fingerprint(study) == fingerprint
    assert compute_fingerprint(replace(study, claims=[replace(claim, kind="theorem")])) != fingerprint


def test_changed_instance_is_rejected_with_a_diff(run, tmp_path):
    run(make_config(make_study(Above(3)), 3), tmp_path)
    with pytest.raises(InputError, match=r"-rule = Above\(threshold=3\)\n\+rule = Above\(threshold=5\)"):
        run(make_config(make_study(Above(5)), 5), tmp_path)


def make_file_study(path):
    @pipeline.study("networks", measures=["threshold"])
    def file_study(network):
        return {"threshold": int(path.read_text())}

    return file_study


@pytest.mark.parametrize("values", [{"models": 5}, {"models": 3, "nodes": [3, 4]}], ids=["models", "setting"])
def test_changed_file_is_rejected_before_anything_is_written(values, run, tmp_path):
    path, directory = tmp_path / "threshold.txt", tmp_path / "out"
    study = make_file_study(path)
    path.write_text("3")
    run(make_config(study, 3), directory)
    files = set(directory.rglob("*"))
    path.write_text("5")
    with pytest.raises(InputError, match=r"stored model e/0/0 gives threshold = 5\.0, but 3\.0 is stored"):
        run(make_config(study, **values), directory)
    path.unlink()
    with pytest.raises(InputError, match="stored model e/0/0 fails: FileNotFoundError"):
        run(make_config(study, **values), directory)
    assert set(directory.rglob("*")) == files
    assert run(make_config(study, 3), directory).finished  # adds no rows, so nothing is recomputed
    path.write_text("3")
    run(make_config(study, **values), directory)
    assert set(read_tables(directory)["e.models"]["threshold"].to_pylist()) == {3}


def test_sample_includes_the_first_hit_of_a_rare_event(run, tmp_path, monkeypatch):
    @pipeline.study("networks", questions=["rare"])
    def rare_study(network, rng):
        return {"rare": rng.random() < float(os.environ.get("RARE_EVENT_PROBABILITY", "0.02"))}

    run(make_config(rare_study, 200, shard_size=200), tmp_path)
    first_hit = read_tables(tmp_path)["e.models"]["rare"].to_pylist().index(1)
    assert first_hit > 3
    monkeypatch.setattr(recomputation, "_MAX_MODELS_PER_SETTING", 3)
    monkeypatch.setenv("RARE_EVENT_PROBABILITY", "0")
    with pytest.raises(InputError, match=f"e/0/{first_hit} gives rare = 0, but 1 is stored"):
        plan.make_plan(read_config(make_config(rare_study, 201)), ResultStore(tmp_path))


def test_built_in_study_is_recomputed_if_the_package_has_changed(run, tmp_path, monkeypatch):
    run(make_config("bayes-ball", 5), tmp_path)
    original = STUDIES["bayes-ball"]

    def examine_without_cases(sample):
        return replace(original.examine(sample), cases={})

    monkeypatch.setitem(STUDIES, "bayes-ball", replace(original, examine=examine_without_cases))
    monkeypatch.setattr(plan, "_get_versions", lambda: {"independence-pipeline": "next"})
    with pytest.raises(InputError, match=r"recomputing the stored model e/0/\d gives \w+ = 0"):
        plan.make_plan(read_config(make_config("bayes-ball", 6)), ResultStore(tmp_path))


def test_sample_includes_every_inexact_model_file(run, tmp_path, monkeypatch):
    paths = [tmp_path / f"{name}.bif" for name in ("exact", "also-exact", "inexact")]
    for path, row in zip(paths, ["0.5, 0.5", "0.25, 0.75", f"{1 / 3!r}, {2 / 3!r}"]):
        path.write_text("variable a { type discrete [ 2 ] { x, y }; }\n" + f"probability ( a ) {{ table {row}; }}")
    config = {"experiments": {"e": {"study": "bayes-ball", "network": paths}}}
    results = run(config, tmp_path / "out")["e"]
    monkeypatch.setattr(recomputation, "_MAX_SETTINGS", 1)
    experiment = read_config(config).experiments["e"]
    samples = recomputation.read_sample(
        ResultStore(tmp_path / "out"), results.record, results.shard_status, experiment, 1
    )
    assert [sample.setting.number for sample in samples] == [0, 2]
