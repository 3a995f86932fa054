"""Timers, including one for complete runs on a warm worker."""

import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pipeline
from pipeline.cluster.connect import ClusterConfig, open_worker_pool

REPEATS = 3


class Comparison(NamedTuple):
    """The seconds for one `unit` of `work`. `target` is the intended minimum of peer_seconds / seconds."""

    work: str
    peer: str
    unit: str
    seconds: float
    peer_seconds: float
    target: float | None = None


def measure_min_time(work, repeats=REPEATS):
    """Call `work` `repeats` times, and return the minimum seconds and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


@contextmanager
def local_client(workers):
    """Yield a client of the cluster that `pipeline run --workers N` would start."""
    with open_worker_pool(ClusterConfig(kind="local"), workers, None, None, max_task_count=workers) as pool:
        pool.client.wait_for_workers(workers)
        yield pool.client


@contextmanager
def measure_run(client, repeats=REPEATS, **table):
    """Yield the seconds per statement of `pipeline.run`, from config to files on disk, and the stored experiment."""
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        output_directory, times = Path(scratch, "out"), []
        for model_count in [16] + [table["models"]] * repeats:  # the first loads the kernels
            shutil.rmtree(output_directory, ignore_errors=True)
            config = {"experiments": {"e": table | {"models": model_count}}}
            seconds, results = measure_min_time(
                lambda: pipeline.run(config, output_directory, client=client, quiet=True, report=False), 1
            )
            times.append(seconds)
        yield min(times[1:]) / results["e"].total.statements.total(), results["e"]


def format_seconds(seconds):
    scale, unit = next(
        (scale, unit) for scale, unit in [(1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")] if seconds >= scale or unit == "ns"
    )
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"
