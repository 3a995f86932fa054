"""Runs on a real Slurm and a real S3 server, both on loopback. `make test-cluster` runs these tests."""

import os
import signal
import subprocess

import psutil
import pytest

import pipeline
from tests.running import read_tables, run_fresh_command, start_command, wait_until
from tests.s3 import bucket as bucket

pytestmark = pytest.mark.cluster
SHARD_COUNT = 60
EXPERIMENT_CONFIG = """
[experiments.nets]
study = "bayes-ball"
resolution = 100
keep = "disagreements"
models = 600_000
shard_size = 10_000
"""
CLUSTER_CONFIG = """
[cluster]
kind = "slurm"
jobs = 2
memory = "1GB"
walltime = "00:10:00"
wait = 180
scheduler_options = {host = "127.0.0.1"}
worker_extra_args = ["--host", "127.0.0.1"]
"""
RUN_ARGUMENTS = ("run", "config.toml", "--cluster", "cluster.toml")


def list_job_ids():
    return subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).split()


@pytest.fixture
def directory(tmp_path):
    """A working directory whose name would break a job script that does not quote it."""
    directory = tmp_path / "it's $(touch injected) here"
    directory.mkdir()
    (directory / "config.toml").write_text(EXPERIMENT_CONFIG)
    (directory / "cluster.toml").write_text(CLUSTER_CONFIG)
    return directory


def run_and_kill_first_jobs(directory, out, count_shards):
    process = start_command(*RUN_ARGUMENTS, "--out", out, cwd=directory)
    wait_until(lambda: count_shards() or process.poll() is not None, 240)
    assert process.poll() is None, process.communicate()[1]
    killed_ids = list_job_ids()
    job_script = subprocess.check_output(["scontrol", "write", "batch_script", killed_ids[0], "-"], text=True)
    subprocess.run(["scancel", "--signal", "KILL", "--full", *killed_ids], check=True)
    assert "tls://127.0.0.1" in job_script
    assert count_shards() < SHARD_COUNT
    wait_until(lambda: set(list_job_ids()) - set(killed_ids), 240)
    stderr = process.communicate(timeout=600)[1]
    assert process.returncode == 0, stderr
    assert "Traceback" not in stderr
    wait_until(lambda: not list_job_ids())
    assert not list(directory.glob("injected"))
    assert not list(directory.glob(".pipeline-keys-*"))


def test_slurm_run_stores_the_same_rows_as_local_run(directory, run):
    run_and_kill_first_jobs(directory, "slurm", lambda: len(list(directory.glob("slurm/nets/models/*"))))
    run(directory / "config.toml", directory / "local")
    assert read_tables(directory / "slurm") == read_tables(directory / "local")


def test_stopping_rule_on_slurm_stores_the_same_rows_as_local_run(directory, run):
    rule = 'until = {claim = "unfaithful", hits = 300}\n'
    (directory / "config.toml").write_text(EXPERIMENT_CONFIG.replace("shard_size = 10_000\n", rule))
    run_fresh_command(*RUN_ARGUMENTS, "--out", "slurm", cwd=directory)
    local = run(directory / "config.toml", directory / "local")
    assert local["nets"].summary().models.item() < 600_000
    assert read_tables(directory / "slurm") == read_tables(directory / "local")


def test_slurm_run_on_s3_stores_the_same_rows_as_local_run(directory, bucket, run):
    url = "s3://results/out"
    config = directory / "config.toml"
    run_and_kill_first_jobs(directory, url, lambda: len(bucket.glob("results/out/nets/models/*")))
    bucket.pipe_file(bucket.ls("results/out/nets/statements")[3], b"corrupt")
    override = "models=605_000"
    assert "were corrupt or deleted" in run_fresh_command("run", config, "--out", url, "--set", override).stderr
    bucket.get("results/out", str(directory / "copy"), recursive=True)
    local = run(config, directory / "local", overrides=[override])
    assert read_tables(directory / "copy") == read_tables(directory / "local")
    assert (directory / "copy" / "report.html").exists()
    remote = pipeline.open_results(url)
    assert remote["nets"].summary().equals(local["nets"].summary())
    assert remote.model("nets/0/604999") == local.model("nets/0/604999")
    assert len(remote["nets"].dataframe("models", ["model"])) == 605_000
    assert remote["nets"].dataset("models").count_rows() == 605_000
    query = "SELECT count(*) AS n FROM nets.models"
    assert run_fresh_command("query", url, query, "--format", "csv").stdout == "n\n605000\n"
    assert "no-such-bucket" in run_fresh_command("run", config, "--out", "s3://no-such-bucket/x", status=2).stderr


def test_sigterm_cancels_the_jobs(directory):
    process = start_command(*RUN_ARGUMENTS, "--set", "models=1e9", cwd=directory)
    wait_until(lambda: list(directory.glob("results/config/nets/models/*")), 240)
    hosts = {connection.laddr.ip for connection in psutil.net_connections() if connection.status == "LISTEN"}
    assert hosts == {"127.0.0.1"}
    os.kill(process.pid, signal.SIGTERM)
    assert "run the same command again" in process.communicate(timeout=60)[1]
    wait_until(lambda: not list_job_ids(), 60)


@pytest.mark.parametrize(
    ("override", "status", "message"),
    [
        ("queue=nowhere", 1, "invalid partition"),
        ("job_extra_directives=['--hold']", 1, "no worker arrived"),
        ("quue=main", 2, "quue"),
    ],
)
def test_jobs_that_start_no_worker_give_clear_error(override, status, message, directory):
    overrides = "--set", f"cluster.{override}", "--set", "cluster.wait=4"
    assert message in run_fresh_command(*RUN_ARGUMENTS, *overrides, status=status, cwd=directory).stderr
    wait_until(lambda: not list_job_ids(), 60)
