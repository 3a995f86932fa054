"""Stopping rules: where a setting stops, and that this depends on nothing but its models."""

import os
import signal
from itertools import pairwise

import numpy as np
import pytest

import pipeline
import pipeline.batch
from pipeline.config.reader import read_config
from pipeline.evaluation.aggregates import ClaimAggregate
from pipeline.execution.cost import CostEstimator
from pipeline.execution.partition import ShardPartitioner
from pipeline.execution.plan import Plan, draft_plan
from pipeline.execution.stopping import CHECKPOINTS, ShardRuleCounts
from pipeline.execution.worker import ModelCost, ShardResult
from pipeline.storage.result_store import ResultStore
from tests.running import read_tables, run_command, start_command, wait_until

NETWORKS = {"study": "bayes-ball", "nodes": 4, "resolution": [4, 30], "keep": "disagreements", "models": 10**8}
HITS = {"claim": "unfaithful", "hits": 30}


def make_config(until, **values):
    return {"experiments": {"e": NETWORKS | {"until": until} | values}}


def get_model_counts(experiment):
    return experiment.summary().models.values.tolist()


@pytest.fixture(scope="module")
def reference(run, tmp_path_factory):
    """The tables of a run with a fixed number of models."""
    directory = tmp_path_factory.mktemp("fixed")
    run({"experiments": {"e": NETWORKS | {"models": 3000}}}, directory)
    return read_tables(directory)


def find_expected_counts(reference, hit_count):
    models = reference["e.models"].to_pandas()
    totals = [np.cumsum(rows.unfaithful.to_numpy() > 0) for _, rows in models.groupby("setting")]
    return [next(count for count in CHECKPOINTS if total[count - 1] >= hit_count) for total in totals]


def assert_has_first_models(directory, reference, counts):
    """Check what a program sees that reads the Parquet files directly."""
    for name, table in read_tables(directory).items():
        rows = reference[name].to_pylist()
        assert table.to_pylist() == [row for row in rows if row["model"] < counts[row["setting"]]]


def test_checkpoints_grow_by_at_most_a_quarter():
    assert all(previous < count <= 1.25 * previous for previous, count in pairwise(CHECKPOINTS))


@pytest.mark.parametrize("shard_size", [{}, {"shard_size": 37}])
def test_each_setting_stops_at_first_checkpoint_with_enough_hits(shard_size, reference, run, tmp_path):
    experiment = run(make_config(HITS, **shard_size), tmp_path)["e"]
    expected = find_expected_counts(reference, 30)
    assert expected[0] < expected[1]
    assert get_model_counts(experiment) == expected
    assert_has_first_models(tmp_path, reference, expected)
    assert pipeline.open_results(tmp_path).finished
    assert experiment.summary().stopped_by.values.tolist() == ["rule", "rule"]


def test_relative_error_holds_at_the_stop_and_not_one_checkpoint_earlier(run, tmp_path):
    until = {"claim": "unfaithful", "relative_error": 0.3}

    def run_until(name, max_count):
        summary = run(make_config(until, resolution=30, models=max_count), tmp_path / name)["e"].summary()
        return summary, float((summary.unfaithful_high - summary.unfaithful_low) / 2 / summary.unfaithful_rate)

    summary, error = run_until("met", 10**8)
    earlier_summary, earlier_error = run_until("earlier", CHECKPOINTS[CHECKPOINTS.index(summary.models) - 1])
    assert error <= 0.3 < earlier_error
    assert (summary.stopped_by, earlier_summary.stopped_by) == ("rule", "models")


def test_growth_and_stricter_rule_equal_a_fresh_run_and_looser_rule_removes_nothing(reference, run, tmp_path):
    experiment = run(make_config(HITS, models=230), tmp_path)["e"]
    assert experiment.stop_reasons == ["rule", "models"]
    assert "Setting 1 reached the maximum of 230 models before 30 models with a hit" in experiment.list_caveats()[1]
    assert get_model_counts(run(make_config(HITS), tmp_path)["e"]) == find_expected_counts(reference, 30)
    expected = find_expected_counts(reference, 60)
    assert get_model_counts(run(make_config(HITS), tmp_path, overrides=["until.hits=60"])["e"]) == expected
    for config in make_config(HITS), make_config(HITS, resolution=4):
        experiment = run(config, tmp_path)["e"]
        assert (get_model_counts(experiment), experiment.stop_reasons) == (expected, ["rule", "rule"])
    assert_has_first_models(tmp_path, reference, expected)


def test_lost_shard_and_lost_stop_are_restored(reference, run, tmp_path):
    expected = get_model_counts(run(make_config(HITS), tmp_path)["e"])
    for pattern in ("e/_stops/*", "e/models/00001-*"):
        min(tmp_path.glob(pattern)).unlink()
        assert not pipeline.open_results(tmp_path).finished
        assert run(make_config(HITS), tmp_path).finished
        assert_has_first_models(tmp_path, reference, expected)


@pytest.mark.parametrize("method", ["record_stop", "clean_directory"])
def test_shards_beyond_the_stop_do_not_count_after_a_crash(method, reference, run, tmp_path, monkeypatch):
    """The run dies before it has stored a stop, or before it has deleted the speculative shards."""
    expected = find_expected_counts(reference, 30)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Plan, method, lambda *arguments: None)
        patch.setattr(Plan, "clean_directory", lambda *arguments: 1 / 0)
        run(make_config(HITS), tmp_path)
    assert len(read_tables(tmp_path)["e.models"]) > sum(expected)
    crashed = pipeline.open_results(tmp_path)["e"]
    assert crashed.finished == (method == "clean_directory")
    assert not crashed.finished or get_model_counts(crashed) == expected
    assert get_model_counts(run(make_config(HITS), tmp_path)["e"]) == expected
    assert_has_first_models(tmp_path, reference, expected)


def test_counts_are_identical_on_one_worker_on_two_and_after_a_kill(run, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(
        '[experiments.e]\nstudy = "bayes-ball"\nnodes = 4\nresolution = [10, 300]\nmodels = 1e8\nkeep = "counts"\n'
        'until = {claim = "unfaithful", relative_error = 0.2}\n'
    )
    process = start_command("run", config, "--out", tmp_path / "killed", "--workers", 1)
    wait_until(lambda: len(list(tmp_path.glob("killed/e/_receipts/*"))) > 10)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert not pipeline.open_results(tmp_path / "killed").finished
    expected = run(config, tmp_path / "two")["e"].summary()
    assert run(config, tmp_path / "killed", client=None, workers=1)["e"].summary().identical(expected)


@pytest.mark.parametrize("keep", ["none", "counts"])
def test_conjecture_rule_stops_at_first_checkpoint_with_a_counterexample(keep, run, tmp_path):
    values = {
        "resolution": 300,
        "keep": keep,
        "conjectures": {"faithful": "independent(a _|_ b | C) => separated(a _|_ b | C)"},
    }
    experiment = run(make_config({"conjecture": "faithful"}, **values), tmp_path / "rule")["e"]
    first_hit = experiment.total.get_claim("unfaithful").minima["first"]
    assert first_hit > CHECKPOINTS[0]
    assert experiment.summary().models == next(count for count in CHECKPOINTS if count > first_hit)
    assert experiment.conjectures()["faithful"].first_refuted


def test_true_conjecture_reaches_the_maximum(run, tmp_path):
    until = {"conjecture": "composition", "relation": "separated"}
    experiment = run(make_config(until, conjectures=["composition"], models=130, resolution=2), tmp_path)["e"]
    assert (get_model_counts(experiment), experiment.stop_reasons) == (130, ["models"])


def test_failed_model_stops_speculation_and_matters_only_before_the_stop(run, tmp_path):
    def examine_sample(sample):
        if 160 in sample.numbers:
            raise ValueError("model 160")
        hits = np.ones((len(sample), 1), bool)
        return pipeline.batch.Findings({"event": pipeline.batch.rate(hits, hits)})

    claims = [pipeline.batch.Claim("event", "question", "always")]
    table = {"study": pipeline.batch.Study("user", "networks", examine_sample, claims), "nodes": 2, "models": 10**8}
    config = {"experiments": {"e": table | {"until": {"claim": "event", "hits": 120}}}}
    assert get_model_counts(run(config, tmp_path)["e"]) == 125
    with pytest.raises(pipeline.RunFailed, match="e/0/160"):
        run(config, tmp_path, overrides=["e.until.hits=200"])


@pytest.mark.parametrize("thread_count", [1, 16])
def test_every_worker_has_a_task_and_speculation_is_bounded(thread_count, tmp_path):
    config = read_config(make_config(HITS, resolution=4))
    (setting_plan,) = draft_plan(config, ResultStore(tmp_path)).list_unfinished_settings()
    partitioner = ShardPartitioner([setting_plan], None, CostEstimator([setting_plan]), lambda *_: None, pytest.fail)
    while not setting_plan.monitor.stop:
        while partitioner.get_next_task(thread_count):
            pass
        task = next(iter(partitioner.running))
        numbers = task.arguments[1].shard.numbers
        assert len(partitioner.running) == (2 * thread_count if numbers.start else 1)
        rule_counts = ShardRuleCounts(numbers, 1, ClaimAggregate())
        partitioner.record_result(task, ShardResult(numbers.stop, 1, ModelCost(1e-6, 1), rule_counts=rule_counts))
    assert setting_plan.monitor.stop == (CHECKPOINTS[29], "rule")
    assert partitioner.get_next_task(thread_count) is None


def test_dry_run_predicts_the_stop_or_gives_the_maximum(tmp_path):
    (tmp_path / "config.toml").write_text(
        '[experiments.e]\nstudy = "bayes-ball"\nnodes = 4\nresolution = [4, 1e9]\nmodels = 1e8\n'
        'until = {claim = "unfaithful", hits = 5}\n'
    )
    output = run_command("run", "config.toml", "--dry-run", cwd=tmp_path).stdout
    assert "about 100 " in output
    assert "at most 100,000,000" in output
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("until", "values", "message"),
    [
        (0.2, {}, "until must be"),
        ({"claim": "unfaithful"}, {}, "until must be"),
        (HITS | {"relative_error": 0.2}, {}, "until must be"),
        ({"claim": "unfaithful", "hit": 3}, {}, "did you mean 'hits'"),
        ({"claim": "unfaithfull", "hits": 3}, {}, "did you mean 'unfaithful'"),
        ({"claim": "unfaithful", "relative_error": 20}, {}, "until.relative_error: expected less than or equal to 1"),
        ({"claim": "separated_independent", "relative_error": 0.2}, {}, "is a theorem"),
        ({"conjecture": "composition"}, {}, "not in the experiment's conjectures"),
        ({"conjecture": "composition", "relation": "x"}, {"conjectures": ["composition"]}, "no relation 'x'"),
        (HITS, {"graphs": "all"}, "needs random models"),
    ],
)
def test_invalid_rule_is_rejected(until, values, message):
    with pytest.raises(pipeline.InputError, match=message):
        read_config(make_config(until, **values))
