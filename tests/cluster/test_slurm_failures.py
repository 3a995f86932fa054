"""Failing jobs on a real Slurm. The study sleeps, so the tests need little CPU time."""

import subprocess
import time

import pytest

from tests.running import read_tables, run_fresh_command, start_command, wait_until

pytestmark = pytest.mark.cluster
STUDY = """
import os, time
import pipeline

@pipeline.study("sequences", measures=["focal_sets"])
def count_focal_sets(model):
    if "SLURM_JOB_ID" in os.environ and not os.path.exists("skip_sleep"):
        time.sleep(1)
    return {"focal_sets": len(model.components[0])}
"""
CONFIG = """
[experiments.e]
study = "user_study.py:count_focal_sets"
variables = 3
models = 1000
shard_size = 5

[cluster]
cores = 2
wait = 180
scheduler_options = {host = "127.0.0.1"}
worker_extra_args = ["--host", "127.0.0.1"]
"""
RUN_ARGUMENTS = ("run", "config.toml", "--no-report")


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "user_study.py").write_text(STUDY)
    (tmp_path / "config.toml").write_text(CONFIG)
    return tmp_path


def list_job_ids(states):
    return set(
        subprocess.check_output(["squeue", "--noheader", "--format=%i", f"--states={states}"], text=True).split()
    )


def test_run_with_two_core_jobs_outlasts_three_walltimes(directory):
    earlier_ids = list_job_ids("TIMEOUT")
    deadline = time.monotonic() + 600
    process = start_command(*RUN_ARGUMENTS, "--out", "slurm", "--set", "cluster.walltime='1'", cwd=directory)
    wait_until(lambda: list(directory.glob("slurm/e/models/*")) or process.poll() is not None, 240)
    (directory / "user_study.py").unlink()  # later workers must get the study from the client
    timed_out_ids = set()
    while len(timed_out_ids) < 3 and process.poll() is None and time.monotonic() < deadline:
        time.sleep(1)
        timed_out_ids |= list_job_ids("TIMEOUT") - earlier_ids
    (directory / "skip_sleep").touch()
    stderr = process.communicate(timeout=300)[1]
    assert process.returncode == 0, stderr
    assert len(timed_out_ids) >= 3
    (directory / "user_study.py").write_text(STUDY)
    run_fresh_command(*RUN_ARGUMENTS, "--out", "clean", "--workers", 1, "--set", "cluster.kind=local", cwd=directory)
    assert read_tables(directory / "slurm") == read_tables(directory / "clean") != {}


def test_jobs_that_die_before_connecting_are_replaced_and_their_log_is_shown(directory):
    override = "cluster.job_script_prologue=['echo no such module >&2', 'exit 1']"
    stderr = run_fresh_command(*RUN_ARGUMENTS, "--set", override, status=1, cwd=directory).stderr
    assert "keep dying" in stderr
    assert "no such module" in stderr
    assert len(list(directory.glob("pipeline-logs/*.err"))) >= 6
    wait_until(lambda: not list_job_ids("PENDING,RUNNING"))


def test_workers_with_too_little_memory_end_the_run(directory):
    """The pause threshold is so low that every worker exceeds it, but none is killed."""
    override = "cluster.job_script_prologue=['export DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=0.001']"
    process = run_fresh_command(*RUN_ARGUMENTS, "--set", override, "--set", "cluster.cores=1", status=1, cwd=directory)
    assert "cluster.memory" in process.stderr
