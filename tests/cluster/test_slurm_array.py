"""A job array on a real Slurm. `make test-cluster` runs this test."""

import os
import shutil
import subprocess

import pytest

import pipeline
from tests.running import COMMAND, ROOT, read_tables, wait_until

pytestmark = pytest.mark.cluster
CONFIG = """
[experiments.nets]
study = "bayes-ball"
nodes = 4
resolution = 100
keep = "disagreements"
models = 90_000
shard_size = 300
"""


def submit_parts(directory, indices):
    command = ["sbatch", "--parsable", f"--array={indices}", ROOT / "configs" / "array.sh", "3", "config.toml"]
    environment = os.environ | {"PIPELINE": COMMAND}
    return subprocess.check_output(
        [*command, "--out", "the results"], cwd=directory, env=environment, text=True
    ).strip()


def wait_for_empty_queue():
    wait_until(lambda: not subprocess.check_output(["squeue", "-h"]), 400)


def test_array_with_a_killed_and_repeated_part_equals_a_single_run(run, tmp_path):
    directory = tmp_path / "it's $(touch injected) here"
    directory.mkdir()
    (directory / "config.toml").write_text(CONFIG)
    out = directory / "the results"
    job_id = submit_parts(directory, "1-3")
    wait_until(lambda: len(list(out.glob("nets/_parts/1-2/*"))) > 3, 400)
    subprocess.run(["scancel", "--signal", "KILL", "--full", f"{job_id}_2"], check=True)
    wait_for_empty_queue()
    missing = pipeline.open_results(out)["nets"].shard_status.missing
    assert missing
    assert all(shard.start > 30_000 and shard.stop <= 60_000 for shard in missing)

    job_id = submit_parts(directory, "2")
    wait_for_empty_queue()
    log = (directory / f"slurm-{job_id}_2.out").read_text()
    assert f"part 2 of 3 has {sum(len(shard.numbers) for shard in missing):,} models to do" in log
    results = pipeline.open_results(out)
    assert (results.finished, len(results.runs)) == (True, 1)
    run(directory / "config.toml", directory / "single")
    assert read_tables(out) == read_tables(directory / "single")
    assert not list(directory.glob("injected"))


def test_make_target_submits_the_parts_and_then_the_report(tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG + '[cluster]\nkind = "slurm"\n')
    shutil.copy(ROOT / "Makefile", tmp_path)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    variables = {"CONFIG": tmp_path / "config.toml", "OUT": tmp_path / "out", "PARTS": 2, "ARGS": "--set models=900"}
    variables |= {"SBATCH_ARGS": f"--output={tmp_path}/%j.log", "BIN": os.path.dirname(COMMAND)}
    assignments = [f"{name}={value}" for name, value in variables.items()]
    subprocess.run(["make", "--assume-old=install", "array", *assignments], cwd=tmp_path, check=True)
    wait_for_empty_queue()
    assert (tmp_path / "out" / "report.html").exists()
    assert any("900 models done, 0 to do" in path.read_text() for path in tmp_path.glob("*.log"))
