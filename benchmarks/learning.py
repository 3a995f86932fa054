"""Benchmarks of PC-stable on samples of published networks, and of the study `discovery`.

Every library runs its PC-stable with G² at alpha = 0.05 and no limit on the conditioning sets, on one core. Loading the
data is not timed. A peer is stopped once it is slower than another peer, or than the timeout. If all are stopped, the
row shows the timeout, so its ratio is a lower bound. bnlearn takes part if `Rscript` can load it.
"""

import multiprocessing
import shutil
import subprocess
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas
import pyagrum
from causallearn.search.ConstraintBased.PC import pc
from pgmpy.causal_discovery import PC

import pipeline
from benchmarks.published import iter_network_texts
from benchmarks.timing import Comparison, measure_min_time
from pipeline.io.models.files import parse_model

# On 100,000 rows of hepar2, whose largest node has 19 neighbours, PC needs minutes even here.
ROW_COUNTS = dict.fromkeys(["child", "insurance", "water", "alarm", "hailfinder", "win95pts"], (1000, 100_000))
ROW_COUNTS["hepar2"] = 1000, 10_000
TARGET, MIN_TIMEOUT = 10, 1.0
TIMEOUT_FACTOR = 12  # a peer may take this many times as long as the product
STUDY_MODEL_COUNT = 200_000
BNLEARN_SCRIPT = """
suppressMessages(library(bnlearn))
rows <- read.csv(commandArgs(TRUE)[1], colClasses = "factor")
rows <- rows[sapply(rows, nlevels) > 1]
cat("loaded\\n"); flush(stdout())
cat(system.time(suppressWarnings(pc.stable(rows, test = "mi-adf", alpha = 0.05)))[["elapsed"]])
"""


def _prepare_pyagrum(table):
    learner = pyagrum.BNLearner(table)
    learner.setNumberOfThreads(1)
    learner.usePC().useG2Test().setPCAlpha(0.05).setPCStable(True)
    return learner.learnPDAG


def _prepare_pgmpy(table):
    options = {"significance_level": 0.05, "max_cond_vars": table.shape[1], "n_jobs": 1, "show_progress": False}
    return lambda: PC(variant="stable", ci_test="g_sq", **options).fit(table)


def _prepare_causal_learn(table):
    codes = np.asfortranarray(table, dtype=np.int64)  # it reads by columns
    return lambda: pc(codes, 0.05, "gsq", stable=True, show_progress=False)


def _run_peer(prepare, table, connection):
    with warnings.catch_warnings(action="ignore"):
        work = prepare(table)
        connection.send("loaded")
        connection.send(measure_min_time(work, 1)[0])


def _time_python_peer(prepare, table, timeout):
    """Return the seconds that a peer takes in a forked process, or None after `timeout` seconds."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_run_peer, args=(prepare, table, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()
        return receiver.recv() if receiver.poll(timeout) else None
    finally:
        process.kill()
        process.join()


@cache
def _has_bnlearn():
    command = ["Rscript", "-e", "library(bnlearn)"]
    return bool(shutil.which("Rscript")) and subprocess.run(command, capture_output=True).returncode == 0


def _time_bnlearn(table, timeout):
    """Return the seconds that bnlearn takes, or None after `timeout` seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(path := Path(scratch, "rows.csv"), index=False)
        (script := Path(scratch, "learn.R")).write_text(BNLEARN_SCRIPT)
        with subprocess.Popen(["Rscript", script, path], stdout=subprocess.PIPE, text=True) as process:
            process.stdout.readline()
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
                return float(process.stdout.read())
            process.kill()
    return None


def _time_fastest_peer(table, timeout):
    """Return the name and the seconds of the fastest peer."""
    timers = {"bnlearn": lambda seconds: _time_bnlearn(table, seconds)} if _has_bnlearn() else {}
    timers |= {
        "pyAgrum": lambda seconds: _time_python_peer(_prepare_pyagrum, table, seconds),
        "pgmpy": lambda seconds: _time_python_peer(_prepare_pgmpy, table, seconds),
        "causal-learn": lambda seconds: _time_python_peer(_prepare_causal_learn, table, seconds),
    }
    fastest = f"{', '.join(timers)}: all stopped"
    for name, time_peer in timers.items():
        if (seconds := time_peer(timeout)) is not None and seconds < timeout:
            fastest, timeout = name, seconds
    return fastest, timeout


def _benchmark_network(name, network, row_count):
    data = pipeline.read_data(pipeline.sample(network, row_count))
    # A copy has no cached bit sets, so building them is timed.
    seconds, _ = measure_min_time(lambda: pipeline.learn_structure(replace(data), test="g2", quiet=True))
    table = pandas.DataFrame(dict(zip(data.frame, data.codes)))
    peer, peer_seconds = _time_fastest_peer(table, max(TIMEOUT_FACTOR * seconds, MIN_TIMEOUT))
    return Comparison(f"PC-stable on {row_count:,} rows of `{name}`", peer, "graph", seconds, peer_seconds, TARGET)


def _measure_study(client, study):
    """Return the seconds per model of a complete run on six binary nodes."""

    def run_study():
        config = {"experiments": {"e": {"study": study, "models": STUDY_MODEL_COUNT, "keep": "none"}}}
        with tempfile.TemporaryDirectory(dir=".") as scratch:
            pipeline.run(config, Path(scratch, "out"), client=client, quiet=True, report=False)

    return measure_min_time(run_study, 2)[0] / STUDY_MODEL_COUNT


def benchmark_learning(client):
    texts = dict(iter_network_texts())
    for name, row_counts in ROW_COUNTS.items():
        network = parse_model(texts[name])
        yield from (_benchmark_network(name, network, row_count) for row_count in row_counts)
    seconds, baseline_seconds = (_measure_study(client, study) for study in ("discovery", "bayes-ball"))
    yield Comparison("`discovery`, exact oracle", "`bayes-ball`", "model", seconds, baseline_seconds, 1 / 3)
