"""Compare complete runs with release 0.2.0 on the same models, and check that the verdicts agree.

The release comes from `git archive`, so this needs a clone with its history. It compiles into a separate cache.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from benchmarks.timing import Comparison
from pipeline.studies import STUDIES

RELEASE = "1eaed66"
ROOT = Path(__file__).resolve().parents[1]
SEED = 2718  # no tuning has used it


class Case(NamedTuple):
    study: str
    values: dict
    models: int
    repeats: int = 1

    @property
    def name(self):
        settings = [f"`{key} = {json.dumps(value)}`" for key, value in self.values.items()]
        return ", ".join([f"`{self.study}`", *(settings or ["defaults"]), f"{self.models:,} models"])


def _make_long_sequence(variables, structure):
    return {"variables": variables, "structure": structure, "statements": 50}


LARGE = [
    Case("criteria", {"variables": 10}, 32),
    Case("criteria", {"variables": 12}, 2),
    Case("criteria", _make_long_sequence(30, "chain"), 48),
    Case("criteria", _make_long_sequence(100, "chain"), 17),
    Case("criteria", _make_long_sequence(30, "random"), 3),
    Case("bayes-ball", {"nodes": 12}, 160, 3),
    Case("bayes-ball", {"nodes": 14}, 16),
]
DEFAULTS = [
    Case("bayes-ball", {}, 60_000, 7),
    Case("markov", {}, 8_000, 7),
    Case("composition", {}, 16_000, 7),
    Case("criteria", {}, 10_000, 7),
    Case("incoherence", {}, 50_000, 7),
    Case("extension", {}, 16_000, 7),
]


@contextmanager
def _start_runner(root, scratch, **environment):
    """Yield a function that runs a case with the version in `root`, and returns its seconds and `models` table."""
    command = [sys.executable, "-P", str(Path(__file__).resolve().with_name("serve_runs.py"))]
    environment = os.environ | {"PYTHONPATH": str(root), **environment}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    scratch.mkdir()
    directories = (scratch / str(index) for index in count())

    def run_case(case, seed, models):
        table, out = {"study": case.study, "models": models, **case.values}, next(directories)
        print(json.dumps([{"seed": seed, "experiments": {"e": table}}, str(out)]), file=process.stdin, flush=True)
        seconds = float(process.stdout.readline())
        return seconds, pq.read_table(out / "e" / "models").sort_by("model")

    with subprocess.Popen(command, cwd=scratch, env=environment, **pipes) as process:
        assert Path(json.loads(process.stdout.readline())).is_relative_to(root), "another version is on the path"
        yield run_case


def _warm_up(run, case):
    """Compile and load what the case needs, for single models and for batches, on another seed."""
    if "variables" in case.values:  # the smallest sequences that take the same path
        case = case._replace(values=case.values | {"variables": 14 if "statements" in case.values else 7})
    run(case, 0, 10 if case.values else 2000)


def _compare_tables(case, current, released):
    """Assert that no model has fewer checked statements, and that those the release finished have equal counts."""

    def get_column(table, name):
        return table[name].fill_null(0).to_numpy()

    assert current["model"].to_pylist() == released["model"].to_pylist(), case.name
    if "checked" in released.column_names:
        assert (get_column(current, "checked") >= get_column(released, "checked")).all(), (
            f"{case.name}: fewer statements"
        )
    finished = np.array(released["status"].to_pylist()) == "ok"
    questions = [c.name for c in STUDIES[case.study].claims if c.kind == "question" and c.name in released.column_names]
    names = [name for name in ("size", *questions, *(f"{q}_of" for q in questions)) if name in current.column_names]
    assert finished.any(), f"{case.name}: nothing to compare"
    for name in names:
        assert (get_column(current, name) == get_column(released, name))[finished].all(), f"{case.name}: {name}"


def benchmark_previous_release(client, cases=(*DEFAULTS, *LARGE)):
    """Each version starts a separate worker in the same way, so `client` stays idle."""
    with tempfile.TemporaryDirectory(dir=".") as name:
        scratch = Path(name).resolve()
        release = scratch / "release"
        release.mkdir()
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        with (
            _start_runner(ROOT, scratch / "ours") as current,
            _start_runner(release, scratch / "theirs", PIPELINE_CACHE=str(scratch / "kernels")) as released,
        ):
            for case in cases:
                _warm_up(current, case)
                _warm_up(released, case)
                # The versions alternate, so a temporary slowdown of the machine affects both.
                seconds = np.empty((case.repeats, 2))
                for repeat in range(case.repeats):
                    seconds[repeat], tables = zip(*(run(case, SEED, case.models) for run in (current, released)))
                _compare_tables(case, *tables)
                times = seconds.min(axis=0) / case.models
                yield Comparison(case.name, "release 0.2.0", "model", *times, 1)
