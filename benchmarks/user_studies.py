"""Compare the overhead of calling a user-defined study on each model with `check_all()` on the same models."""

import tempfile

import pipeline
from benchmarks.timing import Comparison, measure_min_time

SETTINGS = [
    ("networks", {"nodes": 3}),
    ("networks", {"nodes": 6}),
    ("sequences", {"variables": 3}),
    ("sequences", {"variables": 6}),
]
MODEL_COUNT, CHECKED_COUNT = 5000, 200


def _time_run(client, table, models):
    """Return the seconds of a complete run, and its first CHECKED_COUNT models."""
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        config = {"experiments": {"e": table | {"models": models}}}
        seconds, results = measure_min_time(
            lambda: pipeline.run(config, scratch, client=client, quiet=True, report=False), 1
        )
        return seconds, [results["e"].model(0, index) for index in range(min(models, CHECKED_COUNT))]


def benchmark_user_studies(client):
    for model_type, values in SETTINGS:
        table = {"study": pipeline.study(model_type, questions=["nothing"])(lambda model: {}), **values}
        list(_time_run(client, table, 16)[1][0].check_all())  # loads the kernels
        seconds, models = _time_run(client, table, MODEL_COUNT)
        check_seconds, _ = measure_min_time(lambda: [list(model.check_all()) for model in models], 1)
        ((key, count),) = values.items()
        work = f"a whole run of an empty function on {model_type}, `{key} = {count}`"
        yield Comparison(work, "`check_all()`", "model", seconds / MODEL_COUNT, check_seconds / CHECKED_COUNT, 1)
