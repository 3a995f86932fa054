"""Shard sizes and the time left, for simulated shards on a simulated clock."""

import time
from io import StringIO

import pytest
from rich.console import Console

from pipeline.config.reader import read_config
from pipeline.execution.cost import CostEstimator
from pipeline.execution.partition import ShardPartitioner
from pipeline.execution.plan import draft_plan
from pipeline.execution.progress import ProgressBar
from pipeline.execution.worker import ModelCost, ShardResult
from pipeline.storage.result_store import ResultStore


class SimulatedRun:
    """Runs the tasks of a real plan one at a time. `get_model_seconds` gives the cost of a model of a shard."""

    def __init__(self, experiments, get_model_seconds, directory):
        config = read_config({"experiments": experiments})
        setting_plans = draft_plan(config, ResultStore(directory)).list_unfinished_settings()
        estimator = CostEstimator(setting_plans)
        self.get_model_seconds = get_model_seconds
        self.now = 0.0
        self.bar = ProgressBar(1, estimator, Console(file=StringIO()))
        self.bar.start_time = 0
        self.partitioner = ShardPartitioner(setting_plans, None, estimator, self.bar.record_shard, pytest.fail)

    def iter_shard_durations(self, thread_count=1):
        while task := self.partitioner.get_next_task(thread_count):
            _, shard_task = task.arguments
            shard = shard_task.shard
            model_seconds = self.get_model_seconds(shard)
            model_count = min(len(shard.numbers), int(shard_task.time_limit / model_seconds) + 1)
            result = ShardResult(shard.start + model_count, model_count * model_seconds, ModelCost(model_seconds, 1))
            self.now += result.seconds
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(time, "monotonic", lambda: self.now)
                self.partitioner.record_result(task, result)
            yield result.seconds


@pytest.mark.parametrize(("thread_count", "expected_seconds"), [(2, 1), (80, 1), (320, 4), (2000, 25)])
@pytest.mark.parametrize("model_seconds", [5e-6, 1e-2])
def test_shard_duration_grows_with_worker_count(thread_count, expected_seconds, model_seconds, tmp_path):
    experiments = {"e": {"study": "bayes-ball", "models": round(200 / model_seconds)}}
    run = SimulatedRun(experiments, lambda shard: model_seconds, tmp_path)
    durations = list(run.iter_shard_durations(thread_count))
    assert durations[1] == pytest.approx(expected_seconds)
    assert sum(durations) == pytest.approx(200)


def test_time_left_is_accurate_when_experiments_differ_in_cost(tmp_path):
    """The run takes 86 s. Its cheap experiment comes last and has almost all of the models."""
    experiments = {
        "slow": {"study": "markov", "models": 3000, "nodes": [3, 4]},
        "cheap": {"study": "bayes-ball", "models": 1_300_000, "nodes": [3, 4]},
    }
    run = SimulatedRun(experiments, lambda shard: 1e-2 if shard.experiment == "slow" else 1e-5, tmp_path)
    total_seconds = [run.now + run.bar.estimate_seconds_left() for _ in run.iter_shard_durations() if run.now > 3]
    assert len(total_seconds) > 50
    assert total_seconds == pytest.approx([86] * len(total_seconds))
