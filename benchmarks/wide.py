"""`python -m benchmarks.wide [STUDY...]` times every study across sizes and shapes, to reveal sudden slowdowns.

A few models in a hundred can cost far more than the rest. So each setting is timed twice, in one process
and with `keep = "none"`: in batches, as in a run, for the mean, and one model at a time for the slowest.
"""

import sys
import time
from io import BytesIO
from statistics import median

from benchmarks.timing import format_seconds
from pipeline.config.reader import read_config
from pipeline.evaluation.setting import Setting
from pipeline.execution.worker import ShardTask, keep_freed_memory, write_shard
from pipeline.storage.shards import Shard

SEED = 1414
MIN_BATCH_SECONDS = 0.5  # the mean covers at least this much time
MODEL_COUNT = 200  # and this many models, unless they take longer than MAX_SECONDS
MAX_SECONDS = 30

FAMILIES = ["arbitrary", "bayesian", "consonant", "simple", "non-dogmatic"]
SHAPES = [
    *(("bayes-ball", {"nodes": nodes}) for nodes in (3, 4, 6, 8, 10, 12, 14)),
    *(("bayes-ball", {"nodes": nodes, "states": states}) for states in (3, 4) for nodes in (3, 6, 8, 10)),
    ("bayes-ball", {"max_states": 4}),
    *(("bayes-ball", {"nodes": 8, "edge_probability": probability}) for probability in (0.1, 0.9)),
    *(("bayes-ball", {"graphs": graphs}) for graphs in ("uniform", "all")),
    *(("bayes-ball", {"nodes": nodes, "statements": "sets"}) for nodes in (4, 7)),
    ("bayes-ball", {"nodes": 200, "edges": 300, "max_parents": 3, "statements": 100}),
    *(("markov", {"nodes": nodes}) for nodes in (3, 5, 7)),
    ("markov", {"nodes": 12, "statements": "elementary"}),
    ("markov", {"nodes": 5, "max_states": 4}),
    *(("criteria", {"variables": variables}) for variables in (3, 4, 6, 7, 8, 10, 12)),
    *(("criteria", {"variables": 5, "states": states}) for states in (3, 4)),
    ("criteria", {"max_states": 4}),
    *(("criteria", {"family": family}) for family in FAMILIES[1:]),
    *(("criteria", {"rule": rule}) for rule in ("dempster", "d-composition", "non-interactive")),
    *(("criteria", {"structure": structure}) for structure in ("network", "free")),
    ("criteria", {"statements": "sets"}),
    *(
        ("criteria", {"variables": variables, "structure": structure, "statements": 50})
        for structure in ("chain", "random")
        for variables in (30, 100)
    ),
    *(
        (study, {"variables": variables})
        for study in ("composition", "incoherence", "extension")
        for variables in (3, 6, 9, 12)
    ),
    *((study, {"variables": 5, "max_states": 4}) for study in ("composition", "incoherence", "extension")),
    *((study, {"family": family}) for study in ("composition", "extension") for family in FAMILIES[1:3]),
]


class SettingRunner:
    """Runs one setting in this process. The constructor loads its kernels."""

    def __init__(self, study, values, seed):
        self.experiment = read_config({"experiments": {"e": {"study": study, **values}}}).experiments["e"]
        (point,) = self.experiment.settings
        self.setting = Setting(0, point.generator_values, point.study_values, seed, "none")
        keep_freed_memory()
        self.run(range(10))

    def run(self, models):
        """Generate, evaluate and write a range of models, and return their aggregate."""
        job = ShardTask(self.experiment.packed_study, self.setting, Shard("e", 0, models.start, models.stop), {})
        _, aggregates, written = write_shard(job, BytesIO)
        assert not written.failure, written.failure
        return aggregates.compute_total()

    def measure(self, models):
        start = time.perf_counter()
        aggregate = self.run(models)
        return time.perf_counter() - start, aggregate

    def measure_seconds(self, models):
        return self.measure(models)[0]


def _time_single_models(runner):
    """Return the seconds of each of the first models."""
    times = []
    while len(times) < MODEL_COUNT and sum(times) < MAX_SECONDS:
        times.append(runner.measure_seconds(range(len(times), len(times) + 1)))
    return times


def _time_batches(runner, models):
    """Return the mean seconds over at least `models` models, and their aggregate."""
    seconds, aggregate = runner.measure(range(models))
    while seconds < MIN_BATCH_SECONDS:
        models = int(models * min(30, 1.5 * MIN_BATCH_SECONDS / seconds))
        seconds, aggregate = runner.measure(range(models))
    return seconds / models, aggregate


def main(study_names):
    headers = "study", "setting", "models", "mean", "a statement", "not ok", "alone: models", "median", "slowest"
    print(f"| {' | '.join(headers)} |\n" + "| --- " * len(headers) + "|")
    for study, values in SHAPES:
        if study_names and study not in study_names:
            continue
        runner = SettingRunner(study, values, SEED)
        single_seconds = _time_single_models(runner)
        mean, aggregate = _time_batches(runner, len(single_seconds))
        models, statements = aggregate.models.total(), aggregate.statements.total()
        cells = (
            study,
            ", ".join(f"{key} = {value}" for key, value in values.items()),
            f"{models:,}",
            format_seconds(mean),
            format_seconds(mean * models / statements) if statements else "",
            f"{1 - aggregate.models['ok'] / models:.0%}",
            f"{len(single_seconds):,}",
            format_seconds(median(single_seconds)),
            format_seconds(max(single_seconds)),
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
