"""Results stay correct after a directory is copied, merged or cleared, or its files are lost or corrupted."""

import json
import os
import random
import shutil

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import InputError, RunFailed
from pipeline.config.reader import read_config
from pipeline.execution.plan import make_plan
from pipeline.storage.ranges import merge_ranges, select_disjoint_shards, subtract_ranges
from pipeline.storage.result_store import ResultStore
from pipeline.storage.shards import Shard
from tests.running import read_tables, run_command


def make_config(**changes):
    return {"experiments": {"e": {"study": "bayes-ball", "models": 60, "nodes": 3, "resolution": [10]} | changes}}


def flip_bit(path, offset=None):
    """Flip one bit, and keep the file's size and modification time."""
    before, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2 if offset is None else offset % len(data)] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


PAIRS = st.lists(
    st.tuples(st.integers(0, 12), st.integers(1, 5)).map(lambda p: (p[0], sum(p))), max_size=6, unique=True
)


def list_numbers(pairs):
    return [number for start, stop in pairs for number in range(start, stop)]


@given(PAIRS, PAIRS)
def test_range_operations_and_shard_selection_match_brute_force(pairs, others):
    assert list_numbers(subtract_ranges(merge_ranges(pairs), merge_ranges(others))) == sorted(
        set(list_numbers(pairs)) - set(list_numbers(others))
    )
    shards = [Shard("e", 0, *pair) for pair in pairs]
    selected = select_disjoint_shards(shards, lambda shard: 0)
    subsets = (list_numbers(p for i, p in enumerate(pairs) if mask >> i & 1) for mask in range(2 ** len(pairs)))
    covered = list_numbers(shard[2:4] for shard in selected)
    assert len(set(covered)) == len(covered)
    assert len(covered) == max(len(numbers) for numbers in subsets if len(set(numbers)) == len(numbers))
    assert select_disjoint_shards(reversed(shards), lambda shard: 0) == selected


def test_parquet_footer_records_the_inputs_of_the_shard(run, tmp_path):
    run(make_config(shard_size=60), tmp_path)
    (file,) = tmp_path.glob("e/statements/*")
    provenance = json.loads(pq.read_metadata(file).metadata[b"independence-pipeline"])
    assert provenance.items() >= {"study": "bayes-ball", "version": 2, "seed": 0, "models": [0, 60]}.items()
    assert provenance["values"]["resolution"] == 10


def test_merging_diverged_copies_does_not_mix_their_settings(run, tmp_path):
    a, b, fine_config = tmp_path / "a", tmp_path / "b", make_config(resolution=[10, 10**6], models=90, shard_size=25)
    run(make_config(), a)
    shutil.copytree(a, b)
    run(make_config(resolution=[10, 3], models=100, shard_size=30), a)
    clean = run(fine_config, b)["e"].summary()
    shutil.copytree(b, a, dirs_exist_ok=True)
    merged_summary = pipeline.open_results(a)["e"].summary()
    assert merged_summary.sel(resolution=10**6).equals(clean.sel(resolution=10**6))
    assert "written by something else" in run_command("verify", a, status=1).stdout
    fine_config["experiments"]["e"]["models"] = 100
    run(fine_config, a)
    run(fine_config, b)
    assert read_tables(a) == read_tables(b)
    assert len(list(a.glob("_aside/e/*/*"))) == 8
    assert "are valid" in run_command("verify", a).stdout


def test_shards_of_a_lost_run_record_are_not_assigned_to_another_setting(run, tmp_path):
    run(make_config(), tmp_path / "a")
    run(make_config(resolution=[10, 3]), tmp_path / "a")
    (tmp_path / "a" / "_runs" / "000002.json").unlink()
    assert pipeline.open_results(tmp_path / "a")["e"].list_caveats()
    for name in "ab":
        run(make_config(resolution=[10, 10**6]), tmp_path / name)
    assert read_tables(tmp_path / "a") == read_tables(tmp_path / "b")


def test_run_whose_directory_was_cleared_fails_and_changes_no_result(run, tmp_path):
    out = tmp_path / "out"
    run(make_config(resolution=3), tmp_path / "late")
    old = make_plan(read_config(make_config(resolution=3)), ResultStore(out))
    shutil.rmtree(out)
    shutil.copytree(tmp_path / "late" / "e", out / "e")  # simulates files that the old run's workers still write
    run(make_config(), out)
    run(make_config(), tmp_path / "clean")
    with pytest.raises(RunFailed, match="was cleared"):
        old.clean_directory()
    assert read_tables(out) == read_tables(tmp_path / "clean")


def test_every_reader_detects_a_flipped_bit(run, tmp_path):
    run(make_config(shard_size=60), tmp_path)
    (file,), rng = tmp_path.glob("e/statements/*"), random.Random(0)
    readers = [
        lambda e: e.list_files("statements"),
        lambda e: e.dataset().to_table(),
        lambda e: e.dataframe().compute(),
    ]
    for reader in readers * 3:
        flip_bit(file, offset := rng.randrange(10**6))
        with pytest.raises(InputError, match="is corrupt"):
            reader(pipeline.open_results(tmp_path)["e"])
        flip_bit(file, offset)
    flip_bit(file)
    assert "is corrupt" in run_command("query", tmp_path, "SELECT sum(gap) FROM e.statements", status=2).stderr
    assert "corrupt or deleted: e/0/0 to 59" in run_command("verify", tmp_path, status=1).stdout


def test_flipped_bit_in_a_run_record_or_shard_metadata_changes_no_count(run, tmp_path):
    clean, rng = run(make_config(shard_size=60), tmp_path)["e"], random.Random(1)
    for file in [tmp_path / "_runs" / "000001.json", *tmp_path.glob("e/_receipts/*")] * 60:
        flip_bit(file, offset := rng.randrange(10**6))
        try:
            experiment = pipeline.open_results(tmp_path)["e"]
            assert not experiment.finished or (experiment.total, experiment.settings) == (clean.total, clean.settings)
        except InputError as error:
            assert "corrupt" in str(error)
        flip_bit(file, offset)


@pytest.mark.parametrize("lost", ["e/models/00001-*", "e/*/00001-*"])
def test_lost_shard_of_a_setting_omitted_from_the_config_is_recomputed(lost, run, tmp_path):
    run(make_config(resolution=[10, 3]), tmp_path)
    clean = read_tables(tmp_path)
    run(make_config(), tmp_path)
    for path in tmp_path.glob(lost):
        path.unlink()
    assert not pipeline.open_results(tmp_path).finished
    assert run(make_config(), tmp_path).finished
    assert read_tables(tmp_path) == clean


def test_smaller_run_recomputes_shards_that_lost_their_metadata(run, tmp_path):
    run(make_config(resolution=[10, 3], shard_size=20), tmp_path)
    clean = read_tables(tmp_path)
    shutil.rmtree(tmp_path / "e" / "_receipts")
    assert run(make_config(models=5), tmp_path).finished
    assert read_tables(tmp_path) == clean


def test_verify_reports_an_experiment_that_no_run_record_names(run, tmp_path):
    run(make_config(), tmp_path / "a")
    run({"experiments": {"f": make_config()["experiments"]["e"]}}, tmp_path / "b")
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    assert "e/ holds results that no run record names" in run_command("verify", tmp_path / "a", status=1).stdout


def test_corrupt_line_in_a_metadata_bundle_loses_one_shard(run, tmp_path):
    run(make_config(shard_size=10), tmp_path)
    next(tmp_path.glob("e/models/*")).touch()  # a new stamp makes the next run bundle the metadata
    run(make_config(), tmp_path)
    (bundle,) = tmp_path.glob("e/_receipts/*")
    bundle.write_bytes(bundle.read_bytes().replace(b'{"shard"', b'{"shard', 1))
    assert pipeline.open_results(tmp_path)["e"].status_counts["ok"] == 50


def test_first_run_fails_if_a_second_replaces_its_empty_experiment(tmp_path):
    first = make_plan(read_config(make_config(resolution=[10, 3])), ResultStore(tmp_path))
    make_plan(read_config(make_config()), ResultStore(tmp_path))
    first.clean_directory()
    assert len(first.list_unfinished_settings()) == 2
    make_plan(read_config(make_config(resolution=[10, 5])), ResultStore(tmp_path))
    with pytest.raises(RunFailed, match="another run has put other results"):
        first.clean_directory()


def test_models_that_an_earlier_run_only_requested_are_not_required(run, tmp_path):
    run(make_config(models=5), tmp_path)
    make_plan(read_config(make_config(models=10**6, shard_size=10**6)), ResultStore(tmp_path))
    experiment = run(make_config(models=7, shard_size=1), tmp_path)["e"]
    assert experiment.finished
    assert [shard.numbers for shard in experiment.shard_status.done][-2:] == [range(5, 6), range(6, 7)]


def test_higher_limit_recomputes_only_models_that_were_too_large(run, tmp_path, capsys):
    @pipeline.study("networks", measures=["limit_seen"])
    def allocate_per_edge(network):
        pipeline.utils.limits.check_memory_limit(1e6 * len(network.graph.edges), "its edges")
        return {"limit_seen": pipeline.utils.limits.get_limit_bytes() / 1e6}

    assert run(make_config(study=allocate_per_edge, limit=1), tmp_path)["e"].status_counts["too_large"] > 0
    before = read_tables(tmp_path)["e.models"].to_pandas()
    experiment = run(make_config(study=allocate_per_edge, limit=5), tmp_path, quiet=False)["e"]
    assert f"done, {(before.status == 'too_large').sum()} to do" in " ".join(capsys.readouterr().err.split())
    after = read_tables(tmp_path)["e.models"].to_pandas()
    assert list(after.limit_seen) == [1 if status == "ok" else 5 for status in before.status]
    assert experiment.status_counts["ok"] == 60
    assert experiment.summary().limit_seen_hits == after.limit_seen.sum()


def test_raising_the_limit_gives_the_rows_of_a_fresh_run(run, tmp_path):
    large = {"models": 6, "nodes": 30, "states": 6, "edges": 50, "max_parents": 2, "resolution": 100}
    assert run(make_config(**large), tmp_path / "a")["e"].status_counts["too_large"] == 6
    assert run(make_config(**large, statements=10, limit=1), tmp_path / "a")["e"].aggregates[1].statements["unchecked"]
    raised, clean = (run(make_config(**large, statements=10), tmp_path / name)["e"] for name in "ab")
    assert raised.aggregates[1].to_record() == clean.aggregates[0].to_record()
    rows, expected = (read_tables(tmp_path / name)["e.statements"].drop_columns("setting") for name in "ab")
    assert rows == expected


def test_user_files_in_the_output_directory_are_not_overwritten(run, tmp_path):
    user_files = [tmp_path / "report.html", tmp_path / "_staging" / "draft.txt", tmp_path / "notes.bif"]
    for path in user_files:
        path.parent.mkdir(exist_ok=True)
        path.write_text("user text")
        os.utime(path, (0, 0))
    with pytest.raises(InputError, match="html is someone else's"):
        run(make_config(), tmp_path, report=True)
    run(make_config(), tmp_path)
    assert "someone else's" in run_command("report", tmp_path, status=2).stderr
    assert "--force" in run_command("explain", tmp_path, "e/0/0", "X1 _|_ X2", "--to", user_files[2], status=2).stderr
    assert [path.read_text() for path in user_files] == ["user text"] * 3
