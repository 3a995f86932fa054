"""Job arrays: the parts of a run together store exactly what a single run does."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import pipeline
from pipeline.config.reader import read_config
from pipeline.execution.parts import Part, join_array, list_part_settings
from pipeline.storage.result_store import ResultStore
from tests.running import ROOT, read_tables

CONFIG = {
    "experiments": {
        "nets": {"study": "bayes-ball", "models": 100, "nodes": [3, 4], "resolution": 4, "shard_size": 20},
        "asia": {"study": "bayes-ball", "network": str(ROOT / "data" / "asia.bif"), "keep": "none"},
    },
    "cluster": {"kind": "slurm", "jobs": 2},
}


@pytest.fixture(scope="module")
def expected_tables(run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("single")
    run(CONFIG, directory)
    return read_tables(directory)


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


def test_parts_in_any_order_equal_a_single_run_and_share_no_file(expected_tables, run, tmp_path):
    for part in ("3/3", "1/3", "2/3"):
        before = get_modification_times(tmp_path)
        results = run(CONFIG, tmp_path, part=part)
        assert results.finished == (part == "2/3")
        assert before.items() < get_modification_times(tmp_path).items()
    assert read_tables(tmp_path) == expected_tables
    before = get_modification_times(tmp_path)
    assert len(run(CONFIG, tmp_path, part="1/3").runs) == 1
    assert get_modification_times(tmp_path) == before


def test_simultaneous_and_duplicate_parts_write_one_run_record(expected_tables, run, tmp_path):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda part: run(CONFIG, tmp_path, part=part), ["1/2", "2/2", "1/2", "2/2"]))
    results = pipeline.open_results(tmp_path)
    assert (results.finished, len(results.runs)) == (True, 1)
    run(CONFIG, tmp_path)
    assert read_tables(tmp_path) == expected_tables
    assert not list(tmp_path.glob("*/_parts/*"))


def test_plain_run_fills_the_gaps_of_an_array_that_extends_a_directory(expected_tables, run, tmp_path):
    run(CONFIG, tmp_path, overrides=["nets.models=60"])
    assert run(CONFIG, tmp_path, part="2/4")["nets"].missing_counts == {0: 30, 1: 30}
    run(CONFIG, tmp_path)
    assert read_tables(tmp_path) == expected_tables


def test_repeated_part_recomputes_only_its_lost_shard(run, tmp_path):
    run(CONFIG, tmp_path, part="1/2")
    before = get_modification_times(tmp_path / "nets" / "models")
    min(before).unlink()
    run(CONFIG, tmp_path, part="1/2")
    after = get_modification_times(tmp_path / "nets" / "models")
    assert [path for path in after if after[path] != before[path]] == [min(before)]


def test_directories_of_separate_parts_can_be_merged(expected_tables, run, tmp_path):
    for number in (1, 2):
        run(CONFIG, tmp_path / str(number), part=f"{number}/2")
        shutil.copytree(tmp_path / str(number), tmp_path / "merged", dirs_exist_ok=True)
    assert read_tables(tmp_path / "merged") == expected_tables


def test_part_reads_nothing_that_other_parts_have_stored(run, tmp_path, monkeypatch):
    run(CONFIG, tmp_path, part="1/2")
    listed = []
    list_directory = ResultStore.list_directory
    monkeypatch.setattr(ResultStore, "list_directory", lambda *call: listed.append(call[1]) or list_directory(*call))
    run(CONFIG, tmp_path, part="2/2")
    assert set(listed) == {"_runs", "nets/_parts/1-2", "asia/_parts/1-2"}


@pytest.mark.parametrize(("setting_count", "model_count", "part_count"), [(3, 10**6, 2000), (100, 1000, 50), (7, 1, 3)])
def test_shares_are_disjoint_complete_and_balanced(setting_count, model_count, part_count, tmp_path):
    table = {"study": "bayes-ball", "models": model_count, "resolution": range(2, 2 + setting_count)}
    plan = join_array(read_config({"experiments": {"e": table}}), ResultStore(tmp_path), part_count)
    next_numbers, loads, blocks = Counter(), Counter(), []
    for number in range(1, part_count + 1):
        for setting_plan in list_part_settings(plan, Part(number, part_count)):
            blocks += [(setting_plan.setting.number, gap.start, gap.stop) for gap in setting_plan.gaps]
            loads[number] += setting_plan.remaining_count
    for setting, start, stop in sorted(blocks):
        assert start == next_numbers[setting]
        next_numbers[setting] = stop
    assert next_numbers == dict.fromkeys(range(setting_count), model_count)
    assert len(loads) == part_count
    assert max(loads.values()) <= 1.05 * min(loads.values()) + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"part": part}, "I from 1 to N") for part in ("0/4", "5/4", "4", "/4", "")),
        ({"part": "1/2", "overrides": ["nets.until={claim='unfaithful', hits=1}"]}, "experiments.nets.until"),
        ({"part": "1/2", "verify": True}, "cannot be used with --verify"),
    ],
)
def test_invalid_part_is_rejected_before_anything_is_written(options, message, run, tmp_path):
    with pytest.raises(pipeline.InputError, match=message):
        run(CONFIG, tmp_path, **options)
    assert not list(tmp_path.iterdir())
