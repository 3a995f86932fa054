"""Compare `refute` on a finished directory with the run that wrote it, on the same worker."""

import tempfile

import pipeline
from benchmarks.timing import Comparison, measure_min_time

FORMULA = "A _|_ B | C and A _|_ D | C and B _|_ D | C, A => A _|_ B, D | C"
EXPERIMENTS = [
    ("four-variable networks", {"study": "bayes-ball", "nodes": 4, "resolution": 10, "models": 10**7}),
    ("six-variable networks", {"study": "bayes-ball", "nodes": 6, "resolution": 10, "models": 10**6}),
    ("four-variable sequences", {"study": "criteria", "variables": 4, "models": 10**7}),
    ("six-variable sequences", {"study": "criteria", "variables": 6, "models": 10**6}),
]


def _run_experiment(client, table, directory):
    """Run with `keep = "none"`, which is fastest."""
    config = {"experiments": {"e": table | {"keep": "none"}}}
    return pipeline.run(config, directory, client=client, quiet=True, report=False)["e"]


def benchmark_conjectures(client, scale=1):
    for name, full_table in EXPERIMENTS:
        table = full_table | {"models": int(full_table["models"] * scale)}
        with tempfile.TemporaryDirectory(dir=".") as scratch:
            _run_experiment(client, table | {"models": 16}, f"{scratch}/warm").refute(FORMULA, client=client)
            run_seconds, _ = measure_min_time(lambda: _run_experiment(client, table, f"{scratch}/out"), 1)
            refute_seconds, outcomes = measure_min_time(
                lambda: pipeline.open_results(f"{scratch}/out")["e"].refute(FORMULA, client=client)
            )
        assert all(outcome.models + outcome.undefined == table["models"] for outcome in outcomes.values())
        work = f"three premises on sets, under each relation, on {table['models']:,} {name}"
        yield Comparison(
            work, "the run that made them", "model", refute_seconds / table["models"], run_seconds / table["models"], 1
        )
