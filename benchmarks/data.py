"""Benchmarks of G² tests on data from `alarm`, of sampling it, and of files with ten million rows.

Each library loads its data and converts its statements before timing starts. A peer's result cache is cleared before
each repeat. `python -m benchmarks.data` measures the large files.
"""

import random
import subprocess
import sys
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas
import pyagrum
from causallearn.utils.cit import CIT
from pgmpy.ci_tests import GSq

import pipeline
from benchmarks.timing import Comparison, measure_min_time
from pipeline.variables.batch import StatementBatch

CONDITIONING_SIZES = (0, 1, 2, 3, 5, 7, 10)
STATEMENT_COUNT, PEER_TIMEOUT = 600, 0.4


def _sample_statements(names, conditioning_size, rng):
    """Return distinct statements on random variables."""
    distinct = {}
    while len(distinct) < STATEMENT_COUNT:
        x, y, *z = rng.sample(names, conditioning_size + 2)
        distinct[frozenset([x, y]), frozenset(z)] = pipeline.Statement(x, y, z)
    return list(distinct.values())


class _PyAgrum:
    name = "pyAgrum"

    def __init__(self, data):
        self.learner = pyagrum.BNLearner(data.to_pandas().astype(str).map("s{}".format))
        self.learner.setNumberOfThreads(1)

    def prepare(self, statements):
        return self.learner.G2, [(*s.x, *s.y, list(s.z)) for s in statements]

    def check_answer(self, answer, score):
        """pyAgrum counts degrees of freedom differently, so only the statistics are compared."""
        return np.isclose(answer[0], score.statistic, 1e-9, 1e-9)


class _CausalLearn:
    name = "causal-learn"

    def __init__(self, data):
        self.index, self.test = data.frame.index, CIT(data.codes.T, "gsq")
        self.test.data = np.asfortranarray(self.test.data)  # it reads by columns, so this is much faster

    def prepare(self, statements):
        self.test.pvalue_cache.clear()
        indices = (s.get_member_indices(self.index) for s in statements)
        return self.test, [(x, y, z) for x, y, *z in indices]

    def check_answer(self, answer, score):
        return np.isclose(answer, score.p, 1e-9, 1e-9)


class _Pgmpy:
    name = "pgmpy"

    def __init__(self, data):
        self.data, self.test = data, GSq(pandas.DataFrame(dict(zip(data.frame, data.codes))), use_cache=False)

    def prepare(self, statements):
        return self.test.run_test, [(*s.x, *s.y, list(s.z)) for s in statements]

    def check_answer(self, answer, score):
        """pgmpy applies Yates's correction to strata of 2 × 2, which lowers the statistic or makes it NaN."""
        self.test.run_test(*score.statement.x, *score.statement.y, list(score.statement.z))
        return self.test.dof_ == score.df and not self.test.statistic_ > score.statistic + 1e-6


def _time_peer(peer, statements):
    """Return the seconds per test and the answers, for the statements that `peer` finishes within PEER_TIMEOUT."""
    call, arguments = peer.prepare(statements)
    start, count = time.perf_counter(), 0
    while count < len(arguments) and (count < 3 or time.perf_counter() - start < PEER_TIMEOUT):
        call(*arguments[count])
        count += 1
    times = []
    for _ in range(2):
        call, arguments = peer.prepare(statements[:count])
        seconds, answers = measure_min_time(lambda: [call(*call_arguments) for call_arguments in arguments], 1)
        times.append(seconds / count)
    return min(times), answers


def _benchmark_tests(network, count):
    data, rng = pipeline.read_data(pipeline.sample(network, count, seed=count)), random.Random(count)
    peers = [peer(data) for peer in (_PyAgrum, _Pgmpy, _CausalLearn)]
    for conditioning_size in CONDITIONING_SIZES:
        statements = _sample_statements(data.frame.names, conditioning_size, rng)
        bulk_scores, peer_timings = pipeline.test(data, statements, test="g2"), []
        for peer in peers:
            seconds, answers = _time_peer(peer, statements)
            assert all(map(peer.check_answer, answers, bulk_scores)), (peer.name, count, conditioning_size)
            peer_timings.append((seconds, peer.name, statements[: len(answers)]))
        peer_seconds, fastest, timed_statements = min(peer_timings)
        batch, work = (
            StatementBatch.from_statements(timed_statements, data.frame.index),
            f"G² on {count:,} rows of `alarm`, {conditioning_size} given",
        )
        bulk_seconds = measure_min_time(lambda: pipeline.test(data, batch, test="g2"), 10)[0]
        single_seconds, scores = measure_min_time(
            lambda: [pipeline.test(data, statement, test="g2") for statement in timed_statements], 5
        )
        assert scores == list(bulk_scores)[: len(timed_statements)]
        yield Comparison(f"{work}, in bulk", fastest, "test", bulk_seconds / len(timed_statements), peer_seconds, 15)
        yield Comparison(
            f"{work}, one a call", fastest, "test", single_seconds / len(timed_statements), peer_seconds, 2
        )


def _benchmark_sampling(network, count=200_000):
    converted = pipeline.to_pyagrum(network)  # the generator does not keep it alive
    generator = pyagrum.BNDatabaseGenerator(converted)
    peer_seconds = measure_min_time(lambda: generator.drawSamples(count))[0]
    seconds, table = measure_min_time(lambda: pipeline.sample(network, count), 10)
    for sample in (table, generator.to_pandas()):
        for name, states in network.frame.items():
            probabilities = np.array([float(network.marginal(name)[state]) for state in states])
            frequencies = sample[name].astype(str).value_counts(normalize=True).reindex(states, fill_value=0).to_numpy()
            assert (
                abs(frequencies - probabilities) < 6 * np.sqrt(probabilities * (1 - probabilities) / count)
            ).all(), name
    return Comparison("sampling `alarm`", "pyAgrum", "row", seconds / count, peer_seconds / count, 25)


def benchmark_data(client):
    network = pipeline.read_model(next(Path(find_spec("pgmpy").origin).parent.rglob("alarm.bif.gz")))
    with warnings.catch_warnings(action="ignore"):
        for count in (1000, 100_000):
            yield from _benchmark_tests(network, count)
    yield _benchmark_sampling(network)


def _measure_command(*arguments):
    """Return the seconds and the peak megabytes of one command."""
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("pipeline"), *map(str, arguments)]
    # A child's peak memory starts from its parent's, so a small intermediate process starts it.
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    kilobytes = int(subprocess.check_output([sys.executable, "-c", script, *command]))
    return time.perf_counter() - start, kilobytes / 1000


def measure_large_files(sizes=(10**6, 10**7), max_megabytes=2000):
    """Print the time and memory of `sample`, `fit` and `test` on 30 columns, and fail above 2 GB."""
    names, rng = [f"v{i}" for i in range(30)], np.random.default_rng(0)
    parents = {name: names[max(i - 2, 0) : i] for i, name in enumerate(names)}
    tables = {name: rng.dirichlet([1] * 3, [3] * len(parents[name])) for name in names}
    network = pipeline.Network(dict.fromkeys(names, ("low", "middle", "high")), parents, tables)
    statements = [f"v0 _|_ v29 | {', '.join(names[1:11])}", f"v11 _|_ v12 | {', '.join(names[13:29])}", "v0 _|_ v3"]
    print("| rows of 30 columns | file | command | seconds | peak MB |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        pipeline.write_model(network, model := Path(scratch, "network.bif"))
        for count in (1000, *sizes):  # the first compiles the kernels
            for suffix in ("csv", "parquet"):
                file = Path(scratch, f"rows.{suffix}")
                for command in (
                    ("sample", model, "--rows", count, "--to", file),
                    ("fit", file, "--graph", model),
                    ("test", file, *statements),
                ):
                    seconds, megabytes = _measure_command(*command)
                    if count in sizes:
                        print(
                            f"| {count:,} | {suffix} | `{command[0]}` | {seconds:.1f} | {megabytes:,.0f} |", flush=True
                        )
                    assert megabytes < max_megabytes, command
                file.unlink()


if __name__ == "__main__":
    measure_large_files()
