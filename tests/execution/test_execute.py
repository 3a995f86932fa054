"""Complete runs: growth, resumption, and failures of shards, workers and storage."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import pipeline
from pipeline import InputError, RunFailed
from pipeline.execution import worker
from tests.conftest import MIXED
from tests.running import ROOT, read_tables, run_command


def make_config(**changes):
    return {"experiments": {"e": {"study": "bayes-ball", "models": 250, "nodes": [3, 4], "shard_size": 100} | changes}}


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("*.parquet")}


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.fixture
def thread_client():
    """A client whose worker runs in this process, so that a test can patch what the worker calls."""
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(processes=False, protocol="tcp://", n_workers=1, threads_per_worker=1, **addresses) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_one_worker_stores_the_same_rows_as_two(mixed, tmp_path):
    pipeline.run(MIXED, tmp_path, workers=1, quiet=True, report=False)
    assert read_tables(tmp_path) == read_tables(mixed)
    assert {path.suffix for path in tmp_path.glob("[!_]*/[!_]*/*")} == {".parquet"}


def test_dashboard_address_as_scheduler_gives_clear_error(tmp_path):
    options = "--out", tmp_path, "--scheduler", "http://127.0.0.1:1"
    process = run_command("run", ROOT / "configs/quick.toml", *options, status=1, fresh=True)
    assert "no Dask scheduler answers at http://127.0.0.1:1" in process.stderr


def test_run_uses_existing_scheduler_and_leaves_its_workers(client, run, tmp_path):
    pipeline.run(make_config(), tmp_path / "a", scheduler=client.scheduler.address, quiet=True, report=False)
    run(make_config(), tmp_path / "b")
    assert read_tables(tmp_path / "a") == read_tables(tmp_path / "b")
    assert len(client.nthreads()) == 2


def test_adaptive_cluster_without_workers_finishes_a_run(thread_client, run, tmp_path):
    cluster = thread_client.cluster
    cluster.scale(0)
    cluster.sync(cluster._correct_state)
    cluster.adapt(minimum=0, maximum=10, interval="50ms")
    assert run(make_config(), tmp_path, client=thread_client)["e"].status_counts["ok"] == 500


def test_growth_computes_only_new_models_and_keeps_setting_numbers(run, tmp_path):
    grown = tmp_path / "grown"
    run(make_config(), grown)
    original_times = read_modification_times(grown)
    run(make_config(), grown)
    assert read_modification_times(grown) == original_times
    larger_config = make_config(models=420, nodes=[2, 3, 4.0], shard_size=64)
    larger_config["experiments"]["extension"] = {"models": 10}
    results = run(larger_config, grown)
    assert read_modification_times(grown).items() > original_times.items()
    assert [values["nodes"] for values in results["e"].settings] == [3, 4, 2]
    larger_config["experiments"]["e"]["nodes"] = [3, 4, 2]
    run(larger_config, tmp_path / "clean")
    assert read_tables(grown) == read_tables(tmp_path / "clean")
    assert run(make_config(models=10, nodes=3), grown)["e"].status_counts["ok"] == 3 * 420


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"keep": "none"}, "keep is 'all' there and 'none' here"),
        ({"study": "markov"}, "study is 'bayes-ball' there and 'markov' here"),
        ({"states": 3}, "states is 2 there and 3 here"),
    ],
)
def test_incompatible_config_is_rejected_without_changes(change, message, run, tmp_path):
    run(make_config(), tmp_path)
    original_times = read_modification_times(tmp_path)
    with pytest.raises(InputError, match=message):
        run(make_config(**change), tmp_path)
    assert read_modification_times(tmp_path) == original_times
    assert len(pipeline.open_results(tmp_path).runs) == 1


def test_changed_model_file_and_occupied_directory_are_rejected(run, tmp_path):
    network = Path(shutil.copy(ROOT / "data" / "serial.bif", tmp_path))
    config = {"experiments": {"markov": {"network": network}}}
    assert len(run(config, tmp_path / "out").runs[0]["inputs"]["serial.bif"]) == 64
    network.write_text(network.read_text().replace("0.3, 0.7", "0.4, 0.6"))
    with pytest.raises(InputError, match="the file's digest is"):
        run(config, tmp_path / "out")
    (tmp_path / "out" / "e" / "notes").mkdir(parents=True)
    with pytest.raises(InputError, match="holds other files"):
        run(make_config(), tmp_path / "out")


def test_resume_recomputes_corrupt_and_deleted_shards(run, tmp_path):
    run(make_config(), tmp_path)
    expected = read_tables(tmp_path)
    paths = sorted(tmp_path.glob("e/statements/*"))
    paths[0].unlink()
    paths[1].write_bytes(paths[1].read_bytes()[:100])
    flip_bit(paths[2])
    sorted(tmp_path.glob("e/_receipts/*"))[3].write_text('[{"shard": "000')
    paths[4].touch()
    touch_time = paths[4].stat().st_mtime_ns
    assert run_command("status", tmp_path).stdout.count("corrupt or deleted") == 3
    assert run(make_config(), tmp_path).finished
    assert read_tables(tmp_path) == expected
    assert paths[4].stat().st_mtime_ns == touch_time


def test_verify_recomputes_corrupt_shard_with_unchanged_size_and_time(run, tmp_path):
    run(make_config(), tmp_path)
    expected = read_tables(tmp_path)
    path = max(tmp_path.glob("e/statements/*"))
    original_stat = path.stat()
    flip_bit(path)
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    run(make_config(), tmp_path, verify=True)
    assert read_tables(tmp_path) == expected


def test_corruption_never_gives_wrong_counts_or_models(run, tmp_path):
    run(make_config(), tmp_path)
    metadata_path = max(tmp_path.glob("e/_receipts/*"))
    metadata_path.write_text(metadata_path.read_text().replace('\\"ok\\":50', '\\"ok\\":51'))
    flip_bit(min(tmp_path.glob("e/models/*")))
    (tmp_path / "_runs" / "000001.end.json").write_text("{")
    assert pipeline.open_results(tmp_path)["e"].status_counts["ok"] == 450
    assert "corrupt" in run_command("export", tmp_path, "e/0/0", status=2).stderr
    assert run(make_config(), tmp_path, report=True)["e"].status_counts["ok"] == 500


def test_shard_metadata_is_bundled_without_loss(run, tmp_path):
    config = make_config(models=110, shard_size=1, keep="none")
    run(config, tmp_path)
    original_times = read_modification_times(tmp_path)
    assert len(list(tmp_path.glob("e/_receipts/*"))) == 1
    assert run(config, tmp_path)["e"].status_counts["ok"] == 220
    assert read_modification_times(tmp_path) == original_times


def test_failed_shard_is_recorded_and_other_shards_continue(thread_client, run, tmp_path, monkeypatch):
    original_write_shard = worker.write_shard

    def fail_on_one_shard(task, *arguments):
        if (task.shard.setting, task.shard.start) == (1, 100):
            raise ZeroDivisionError
        return original_write_shard(task, *arguments)

    with monkeypatch.context() as patch, pytest.raises(RunFailed, match="e/1/100 to 199: ZeroDivisionError"):
        patch.setattr(worker, "write_shard", fail_on_one_shard)
        run(make_config(), tmp_path, client=thread_client, report=True)
    status = run_command("status", tmp_path).stdout
    assert "failed: e/1/100 to 199" in status
    assert "UNFINISHED" in status
    assert "Unfinished" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "unfinished" in run_command("query", tmp_path, "FROM e.models LIMIT 1").stderr
    assert not pipeline.open_results(tmp_path)["e"].summary().attrs["finished"]
    assert not run(make_config(), tmp_path)["e"].shard_status.failures


def test_full_disk_leaves_no_partial_file(thread_client, run, tmp_path, monkeypatch):
    def fail_for_large_file(descriptor):
        if os.fstat(descriptor).st_size > 20_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunFailed, match="No space left"):
        patch.setattr(os, "fsync", fail_for_large_file)
        run(make_config(), tmp_path / "full", client=thread_client)
    assert not list(tmp_path.glob("full/_staging/*"))
    assert read_tables(tmp_path / "full")
    run(make_config(), tmp_path / "full")
    run(make_config(), tmp_path / "clean")
    assert read_tables(tmp_path / "full") == read_tables(tmp_path / "clean")


def test_worker_with_different_code_is_rejected(thread_client, run, tmp_path, monkeypatch):
    monkeypatch.setattr(worker.validate_code_digest.__module__ + ".get_code_digest", lambda: "other")
    with pytest.raises(RunFailed, match="other code"):
        run(make_config(), tmp_path, client=thread_client)
    assert not read_modification_times(tmp_path)


def test_code_digest_fails_if_files_change_after_import(tmp_path):
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")
    script = """
import pipeline.utils.digest, pathlib
with pathlib.Path(pipeline.__file__).open("a") as file:
    file.write("# a change")
pipeline.utils.digest.get_code_digest()
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "files have changed since this process loaded them" in process.stderr


def test_directory_that_workers_cannot_see_is_rejected(run):
    with pytest.raises(RunFailed, match="does not see memory://private"):
        run(make_config(), "memory://private")


def test_memory_url_works_with_workers_in_this_process(thread_client, run):
    results = run(make_config(), "memory://shared/out", client=thread_client, report=True)
    assert results["e"].dataset("statements").count_rows() == 250 * (6 + 24)
    assert len(results.model("e/1/249").frame) == 4


def test_run_without_workers_times_out(thread_client, run, tmp_path):
    thread_client.cluster.scale(0)
    thread_client.cluster.sync(thread_client.cluster._correct_state)
    with pytest.raises(RunFailed, match="no worker arrived in 1 s"):
        run(make_config() | {"cluster": {"wait": 1}}, tmp_path, client=thread_client)


def test_plan_with_too_many_shards_is_rejected(run, tmp_path):
    with pytest.raises(pipeline.TooLarge, match="shards"):
        run(make_config(graphs="all", nodes=9), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        f"import pipeline\nprint(pipeline.run({make_config()}, 'out', quiet=True, report=False).finished)"
    )
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert process.stdout == "True\n"
    assert process.stderr == ""


def test_stored_sample_is_recomputed_on_a_worker_of_the_client(thread_client, run, tmp_path):
    """The study gives another value outside a worker, so recomputing it in the client would reject the growth."""

    @pipeline.study("sequences", measures=["on_worker"])
    def detect_worker(model):
        from distributed.worker import thread_state

        return {"on_worker": int(hasattr(thread_state, "execution_state"))}

    for model_count in (3, 5):
        config = {"experiments": {"e": {"study": detect_worker, "variables": 3, "models": model_count}}}
        run(config, tmp_path, client=thread_client)
    assert read_tables(tmp_path)["e.models"]["on_worker"].to_pylist() == [1] * 5
