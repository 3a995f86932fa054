import json
import shutil

import pytest

import pipeline
from pipeline.results import conjectures
from pipeline.results.refutation import ModelCounts
from tests.running import ROOT

FORMULA = "a _|_ b | C => a _|_ b"
NETWORKS = {"study": "bayes-ball", "nodes": [4, 3], "resolution": 3, "shard_size": 5, "keep": "none"}
FORMAT_2 = ROOT / "tests/store/format-2/folder"


def make_config(model_count, **formulas):
    return {"experiments": {"e": NETWORKS | {"models": model_count, "conjectures": formulas}}}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def extended_directory(run, tmp_path_factory):
    """A directory with the conjecture `drop`, extended from 12 to 30 models for each setting."""
    directory = tmp_path_factory.mktemp("cache")
    for model_count in 12, 30:
        run(make_config(model_count, drop=FORMULA), directory)
    return directory


@pytest.fixture
def directory(extended_directory, tmp_path):
    return shutil.copytree(extended_directory, tmp_path / "copy")


def test_changed_conjectures_rewrite_no_rows(run, directory):
    files = read_files(directory / "e" / "models")
    experiment = run(make_config(30, first="composition", second="composition"), directory)["e"]
    assert read_files(directory / "e" / "models") == files
    assert experiment.conjectures() == dict.fromkeys(["first", "second"], experiment.refute("composition"))


def test_outcomes_after_a_run_come_from_the_cache(directory, invoke, monkeypatch):
    experiment = pipeline.open_results(directory)["e"]
    expected = experiment.refute(FORMULA)
    outcome = expected["independent"]
    assert outcome.models == 60
    monkeypatch.setattr(conjectures, "evaluate_shard", None)
    monkeypatch.setattr(conjectures, "find_letters", None)
    assert experiment.conjectures() == {"drop": expected}
    counts = experiment.summary()["drop_independent_refuted"]
    assert counts.dims == ("nodes",)
    assert counts.sum() == outcome.refuted
    assert counts.attrs["result"] == "refuted"
    assert counts.attrs["address"] == outcome.address
    assert f"Conjecture drop: {FORMULA}\n  {outcome}" in invoke("status", directory).stdout


def test_corrupt_cache_is_ignored(directory):
    (path,) = (directory / "e" / "_conjectures").iterdir()
    corrupt_text = path.read_text().replace('"models": 30', '"models": 31')
    assert corrupt_text != path.read_text()
    path.write_text(corrupt_text)
    experiment = pipeline.open_results(directory)["e"]
    assert experiment.conjectures() == {"drop": experiment.refute(FORMULA)}


def test_deleted_shard_is_no_longer_counted(directory):
    next((directory / "e" / "models").glob("00000-0000000000-*")).unlink()
    assert pipeline.open_results(directory)["e"].conjectures()["drop"]["independent"].models == 55


def test_reads_without_a_cache_write_no_file_and_request_one_process(directory, invoke, monkeypatch):
    expected = pipeline.open_results(directory)["e"].summary()
    shutil.rmtree(directory / "e" / "_conjectures")
    files = read_files(directory)
    requested_workers = []
    original = conjectures.parallel_map

    def record_workers(function, calls, workers, receive):
        requested_workers.append(workers)
        original(function, calls, workers, receive)

    monkeypatch.setattr(conjectures, "parallel_map", record_workers)
    experiment = pipeline.open_results(directory)["e"]
    assert experiment.summary().identical(expected)
    assert experiment.conjectures()["drop"]["independent"].models == 60
    assert "Conjecture drop" in invoke("status", directory).stdout
    assert read_files(directory) == files
    assert {workers.count for workers in requested_workers} == {1}


def test_counts_keep_the_keys_of_format_2():
    (path,) = (FORMAT_2 / "garden" / "_conjectures").iterdir()
    record = json.loads(path.read_text())["record"]["settings"][0]["counts"][0] | {"smallest": [3, 8, 0, 0, 1]}
    assert ModelCounts.from_record(record).to_record() == record


def test_semigraphoid_field_is_recomputed_for_a_directory_of_release_0_2():
    (outcomes,) = pipeline.open_results(FORMAT_2)["garden"].conjectures().values()
    assert outcomes["independent"].semigraphoid is False
