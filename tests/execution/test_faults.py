"""Kills and signals, sent to the processes of real runs."""

import os
import random
import shutil
import signal
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest

import pipeline
from pipeline.cluster import local
from tests.running import read_tables, run_command, start_command, wait_until

ROUND_COUNT = int(os.environ.get("FAULT_ROUNDS", "2"))
CONFIG_TEMPLATE = """
[experiments.nets]
study = "bayes-ball"
nodes = 5
resolution = {resolutions}
models = {model_count}
shard_size = {shard_size}
"""
SECOND_EXPERIMENT = "[experiments.criteria]\nvariables = 4\nmodels = 1500\nshard_size = 100\n"
LONG_CONFIG = CONFIG_TEMPLATE.format(resolutions=[10], model_count=10**8, shard_size=20_000) + 'keep = "none"'


def list_workers(process):
    with suppress(psutil.Error):
        return [child for child in psutil.Process(process.pid).children() if local.__name__ in child.cmdline()]
    return []


def list_shard_files(directory):
    return set(directory.glob("*/models/*"))


def kill_process_group(process):
    """Kill the remaining processes of a run, and return its standard error."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    return "" if process.stderr.closed else process.communicate()[1]


def make_random_config(rng, resolutions, model_count):
    """Half of the configs have no `shard_size`, so their shards are sized by time."""
    text = CONFIG_TEMPLATE.format(resolutions=resolutions, model_count=model_count, shard_size=rng.randrange(100, 300))
    if rng.random() >= 0.5:
        text = text.rpartition("shard_size")[0]
    return text + 'keep = "disagreements"\n'


def merge_extended_copy(rng, run, out, resolutions, model_count):
    """Extend a copy of `out` with other shard ranges and another setting, and copy its shards back."""
    copy = out.with_name("copy")
    config = out.with_name("copy.toml")
    shutil.copytree(out, copy, ignore=shutil.ignore_patterns("_staging"))
    config.write_text(make_random_config(rng, [*resolutions, 7], model_count + rng.randrange(2000)))
    run(config, copy)
    shutil.copytree(copy / "nets", out / "nets", dirs_exist_ok=True)
    shutil.rmtree(copy)


def corrupt_random_files(rng, out):
    paths = sorted(out.glob("[!_]*/*/*.*"))
    for path in rng.sample(paths, min(len(paths), 3)):
        data = bytearray(path.read_bytes())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        rng.choice([path.unlink, partial(path.write_bytes, data), partial(path.write_bytes, data[:100])])()
    if (run_records := sorted(out.glob("_runs/??????.json"))) and rng.random() < 0.3:
        run_records[-1].unlink()


def start_run_and_kill_workers(rng, config, out):
    """Kill one or two workers, usually after the first new shard and otherwise during start-up."""
    earlier_files = list_shard_files(out)
    process = start_command("run", config, "--out", out, "--workers", 2, "--no-report")
    during_start_up = rng.random() < 0.2
    if not during_start_up:
        wait_until(lambda: list_shard_files(out) - earlier_files or process.poll() is not None)
    for _ in range(rng.randrange(1, 3)):
        time.sleep(rng.uniform(0, 1.5 if during_start_up else 0.06))
        with suppress(psutil.Error, IndexError):
            rng.choice(list_workers(process)).kill()
    return process


@pytest.mark.parametrize("seed", range(ROUND_COUNT))
def test_rows_equal_a_clean_run_after_kills_merges_corruption_and_growth(seed, run, tmp_path):
    rng = random.Random(seed)
    config = tmp_path / "config.toml"
    out = tmp_path / "out"
    model_count = 0
    processes = []
    for stage in range(3):
        model_count += rng.randrange(3000, 8000)
        resolutions = [10, 100, 1000][: stage + 1]
        config.write_text(make_random_config(rng, resolutions, model_count) + (SECOND_EXPERIMENT if stage else ""))
        process = start_run_and_kill_workers(rng, config, out)
        processes.append(process)
        if stage < 2:
            time.sleep(rng.uniform(0, 0.06))
            process.kill()  # its workers may still write while the next run starts
            if stage == 0 and list_shard_files(out):
                assert read_tables(out)  # reading would raise on a partial file
            if out.exists() and rng.random() < 0.7:
                kill_process_group(process)
                if rng.random() < 0.7:
                    merge_extended_copy(rng, run, out, resolutions, model_count)
                corrupt_random_files(rng, out)
    try:
        assert process.wait(timeout=300) == 0, kill_process_group(process)
    finally:
        for process in processes:
            kill_process_group(process)
    expected = run(config, tmp_path / "clean")
    assert read_tables(out) == read_tables(tmp_path / "clean")
    results = pipeline.open_results(out, verify=True)
    assert results.finished
    assert results["nets"].summary().equals(expected["nets"].summary())


def test_workers_killed_during_start_up_are_replaced(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(CONFIG_TEMPLATE.format(resolutions=[10], model_count=1000, shard_size=100))
    process = start_command("run", config, "--out", tmp_path, "--workers", 1, "--no-report")
    killed_workers = set()
    for _ in range(3):
        (worker,) = wait_until(lambda: set(list_workers(process)) - killed_workers)
        worker.kill()
        killed_workers.add(worker)
    assert process.wait(timeout=300) == 0, kill_process_group(process)


def test_workers_exit_when_the_client_is_killed(tmp_path):
    (tmp_path / "long.toml").write_text(LONG_CONFIG)
    process = start_command("run", tmp_path / "long.toml", "--out", tmp_path)
    wait_until(lambda: list_shard_files(tmp_path))
    process.kill()
    assert "Traceback" not in process.communicate(timeout=60)[1]  # returns once no worker holds the pipe


def test_concurrent_runs_on_one_directory_store_each_model_once(run, tmp_path):
    configs = [tmp_path / "a.toml", tmp_path / "b.toml"]
    for config, model_count, shard_size in zip(configs, (5010, 8020), (130, 170)):
        config.write_text(CONFIG_TEMPLATE.format(resolutions=[10, 100], model_count=model_count, shard_size=shard_size))
    processes = [
        start_command("run", config, "--out", tmp_path / "out", "--workers", 1, "--no-report") for config in configs
    ]
    assert [process.wait(timeout=300) for process in processes] == [0, 0], list(map(kill_process_group, processes))
    run(configs[1], tmp_path / "clean")
    assert read_tables(tmp_path / "out") == read_tables(tmp_path / "clean")


@pytest.mark.parametrize(("send_signal", "signal_number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_signal_stops_the_run_with_a_hint_to_resume(send_signal, signal_number, tmp_path):
    (tmp_path / "long.toml").write_text(LONG_CONFIG)
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = start_command("run", tmp_path / "long.toml", "--out", tmp_path, preexec_fn=reset_sigint)
    try:
        wait_until(lambda: list_shard_files(tmp_path))
        workers = list_workers(process)
        connections = [item for member in (psutil.Process(process.pid), *workers) for item in member.net_connections()]
        assert {connection.laddr.ip for connection in connections if connection.status == "LISTEN"} == {"127.0.0.1"}
        assert "still running" in run_command("status", tmp_path).stdout
        send_signal(process.pid, signal_number)
        assert process.wait(timeout=60) == 1
        _, surviving_workers = psutil.wait_procs(workers, timeout=10)
        assert not surviving_workers
    finally:
        stderr = kill_process_group(process)
    assert "run the same command again" in stderr
    assert "Traceback" not in stderr
    assert pipeline.open_results(tmp_path).runs[-1]["outcome"] == "interrupted"
