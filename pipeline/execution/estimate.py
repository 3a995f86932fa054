"""A dry run: list the settings, and estimate the remaining time and disk space from a short trial of each."""

import math
import random
import threading
from collections import Counter
from dataclasses import dataclass, field, replace
from io import BytesIO

import numpy as np
from rich.console import Console

from pipeline.cluster.parallel import WorkerOptions
from pipeline.errors import RunFailed
from pipeline.evaluation.aggregates import Aggregate
from pipeline.execution.clock import read_work_clock
from pipeline.execution.cost import compute_shard_seconds, compute_shard_size
from pipeline.execution.plan import Plan, SettingPlan
from pipeline.execution.stopping import count_checkpoints
from pipeline.execution.worker import ModelCost, ShardResult, keep_freed_memory, write_shard
from pipeline.report.terminal import create_table
from pipeline.utils.text import format_duration, format_si_number, pluralize

_TOTAL_TRIAL_SECONDS = 4.0  # excludes compilation
_MIN_TRIAL_SECONDS = 0.01
_MAX_TRIAL_SECONDS = 0.4
_MODEL_TIMEOUT = 3.0  # additional seconds to wait for a model that is still running
_MAX_LISTED_SETTINGS = 200


@dataclass(frozen=True)
class _Trial:
    """The measurements of one trial. If it `timed_out`, only `cost.seconds` is known, as a lower bound."""

    cost: ModelCost
    bytes_per_model: float = 0
    bytes_per_shard: float = 0
    status_fractions: dict[str, float] = field(default_factory=dict)
    timed_out: bool = False
    aggregate: Aggregate | None = None  # None if this trial is copied from another setting


def _write_to_memory(
    setting_plan: SettingPlan, numbers: range, time_limit: float
) -> tuple[ShardResult, int, Aggregate]:
    """Compute a shard without storing it. Return its result, its size in bytes and its aggregate."""
    files, aggregates, result = write_shard(replace(setting_plan.make_task(numbers), time_limit=time_limit), BytesIO)
    if result.failure:
        address = f"{setting_plan.experiment}/{setting_plan.setting.number}/{result.stop}"
        raise RunFailed(f"{address} fails: {result.failure}")
    return result, sum(file.tell() for file in files.values()), aggregates.compute_total()


def _run_trial(setting_plan: SettingPlan, time_limit: float, outcomes: list[_Trial | Exception]) -> None:
    """Append a trial of one model, and then of as many as fit. Their sizes give the bytes per shard and per model."""
    try:
        numbers = max([*setting_plan.gaps, *(metadata.shard.numbers for metadata in setting_plan.outdated)], key=len)
        if len(numbers) > 10_000:  # an enumeration starts with its smallest models, which are not representative
            numbers = numbers[len(numbers) // 3 :]
        result, first_byte_count, aggregate = _write_to_memory(setting_plan, numbers[:1], 0)
        outcomes.append(_Trial(result.cost, 0, first_byte_count, dict(aggregate.models)))
        if len(numbers) > 1:
            result, byte_count, aggregate = _write_to_memory(setting_plan, numbers, time_limit)
            model_count = result.stop - numbers.start
            bytes_per_model: float = byte_count
            if model_count > 1:
                bytes_per_model = max(0, byte_count - first_byte_count) / (model_count - 1)
            fractions = {status: count / model_count for status, count in aggregate.models.items()}
            bytes_per_shard = max(0, first_byte_count - bytes_per_model)
            if setting_plan.setting.keeps_only_examples:
                bytes_per_model, bytes_per_shard = 0, byte_count
            outcomes.append(_Trial(result.cost, bytes_per_model, bytes_per_shard, fractions, aggregate=aggregate))
    except Exception as error:
        outcomes.append(error)


def _run_trial_with_timeout(setting_plan: SettingPlan, time_limit: float) -> _Trial:
    """A single model may take minutes, so the trial runs in a daemon thread that can be abandoned."""
    outcomes: list[_Trial | Exception] = []
    thread = threading.Thread(target=_run_trial, args=(setting_plan, time_limit, outcomes), daemon=True)
    start_time = read_work_clock()
    thread.start()
    while thread.is_alive() and read_work_clock() - start_time < time_limit + _MODEL_TIMEOUT:
        thread.join(0.05)
    if not outcomes:
        return _Trial(ModelCost(read_work_clock() - start_time, 0), timed_out=True)
    if isinstance(outcome := outcomes[-1], Exception):
        raise outcome
    return outcome


def _run_trials(setting_plans: list[SettingPlan]) -> dict[SettingPlan, _Trial]:
    """Try one setting of each experiment, and then others in random order until the time is used up.

    An untried setting gets the trial of the nearest tried setting in its grid.
    """
    keep_freed_memory()
    candidates = [setting_plan for setting_plan in setting_plans if setting_plan.can_generate]
    candidates = random.Random(0).sample(candidates, len(candidates))
    by_experiment = {setting_plan.experiment: setting_plan for setting_plan in candidates}
    time_limit = min(_MAX_TRIAL_SECONDS, max(_MIN_TRIAL_SECONDS, _TOTAL_TRIAL_SECONDS / 2 / max(len(candidates), 1)))
    deadline = read_work_clock() + _TOTAL_TRIAL_SECONDS
    trials = {
        setting_plan: _run_trial_with_timeout(setting_plan, time_limit) for setting_plan in by_experiment.values()
    }
    for setting_plan in candidates:
        if setting_plan not in trials and read_work_clock() < deadline:
            trials[setting_plan] = _run_trial_with_timeout(setting_plan, time_limit)
    for experiment in by_experiment:
        grid = [setting_plan for setting_plan in setting_plans if setting_plan.experiment == experiment]
        coordinates = _compute_grid_coordinates(grid)
        tried_indices = [index for index, setting_plan in enumerate(grid) if setting_plan in trials]
        for setting_plan, point in zip(grid, coordinates):
            distances = abs(coordinates[tried_indices] - point).sum(axis=1)
            nearest = grid[tried_indices[distances.argmin()]]
            trials.setdefault(setting_plan, replace(trials[nearest], aggregate=None))
    return trials


def _compute_grid_coordinates(setting_plans: list[SettingPlan]) -> np.ndarray:
    """Return an array of shape (settings, keys + 1) with the rank of each value on its axis, scaled to [0, 1)."""
    settings = [plan.stored.settings[plan.setting.number].values for plan in setting_plans]
    columns = [[0.0] * len(settings)]
    for key in settings[0]:
        values = [setting.get(key) for setting in settings]
        levels = sorted(
            set(values), key=lambda value: (0, value) if isinstance(value, int | float) else (1, str(value))
        )
        ranks = {level: rank / len(levels) for rank, level in enumerate(levels)}
        columns.append([ranks[value] for value in values])
    return np.array(columns).T


def _predict_remaining_count(setting_plan: SettingPlan, trial: _Trial) -> int | None:
    """Return the number of models that a stopping rule will still need, or None if there are too few hits to tell."""
    monitor = setting_plan.monitor
    if monitor is None or (predicted_count := monitor.predict_count(trial.aggregate)) is None:
        return None
    return sum(len(range(gap.start, min(gap.stop, predicted_count))) for gap in setting_plan.gaps)


def _format_remaining_count(setting_plan: SettingPlan, predicted_count: int | None) -> str:
    if predicted_count is not None:
        return f"about {predicted_count:,}" if predicted_count else "0"
    return f"{'at most ' if setting_plan.monitor else ''}{setting_plan.remaining_count:,}"


def _extrapolate_trial(
    setting_plan: SettingPlan, trial: _Trial, worker_count: int, predicted_count: int | None = None
) -> Counter[str]:
    """Return the expected `seconds`, `bytes` and model count of each status for the setting's remaining models."""
    model_count = sum(map(len, setting_plan.gaps)) if predicted_count is None else predicted_count
    for metadata in setting_plan.outdated:
        recomputes_all = setting_plan.setting.keeps_only_examples
        model_count += len(metadata.shard.numbers) if recomputes_all else metadata.recompute_count
    shard_size = setting_plan.shard_size or compute_shard_size(trial.cost, compute_shard_seconds(worker_count))
    shard_count = math.ceil(model_count / shard_size)
    if monitor := setting_plan.monitor:  # each checkpoint ends a shard
        shard_count += count_checkpoints(range(monitor.model_count, monitor.model_count + model_count))
    byte_count = trial.bytes_per_model * model_count + trial.bytes_per_shard * shard_count
    status_counts = {status: fraction * model_count for status, fraction in trial.status_fractions.items()}
    return Counter({"seconds": trial.cost.seconds * model_count, "bytes": byte_count} | status_counts)


def _format_estimates(estimates: Counter[str], timed_out: bool) -> list[str]:
    """Return the cells "too large", "undefined", "core time" and "disk" of one setting."""
    core_time = format_duration(estimates["seconds"])
    if timed_out:
        return ["?", "?", f"over {core_time}", "?"]
    disk_space = f"{format_si_number(estimates['bytes'])}B"
    return [f"{estimates['too_large']:,.0f}", f"{estimates['undefined']:,.0f}", core_time, disk_space]


def print_estimate(plan: Plan, worker_count: int, console: Console) -> None:
    """Print a table of each experiment's settings, and the expected totals."""
    grids = {name: plan.list_setting_plans(name) for name in plan.config.experiments}
    unfinished = [setting_plan for grid in grids.values() for setting_plan in grid if setting_plan.remaining_count]
    plan.add_stored_rule_counts(unfinished, WorkerOptions(1))
    trials = _run_trials(unfinished)
    max_seconds = 0.0  # if no stopping rule is met
    totals = Counter[str]()
    for name, grid in grids.items():
        experiment = plan.manifest.experiments[name]
        axes = [key for axis in experiment.axes for key in axis]
        headers = ["setting", *axes, "models", "to do", "too large", "undefined", "core time", "disk"]
        table = create_table(f"{name} ({experiment.fixed_values['study']})", headers)
        for index, setting_plan in enumerate(grid):
            trial = trials.get(setting_plan, _Trial(ModelCost(0, 0), timed_out=setting_plan.remaining_count > 0))
            predicted_count = _predict_remaining_count(setting_plan, trial)
            estimates = _extrapolate_trial(setting_plan, trial, worker_count, predicted_count)
            max_seconds += _extrapolate_trial(setting_plan, trial, worker_count)["seconds"]
            totals.update(estimates)
            if index < _MAX_LISTED_SETTINGS:
                number = setting_plan.setting.number
                setting = experiment.settings[number]
                values = [
                    "" if setting.effective_values.get(key) is None else str(setting.effective_values[key])
                    for key in axes
                ]
                counts = [f"{setting.requested_count:,}", _format_remaining_count(setting_plan, predicted_count)]
                table.add_row(str(number), *values, *counts, *_format_estimates(estimates, trial.timed_out))
        console.print(table)
        if len(grid) > _MAX_LISTED_SETTINGS:
            console.print(f"… and {len(grid) - _MAX_LISTED_SETTINGS:,} more settings")
    if any(setting_plan.monitor for setting_plan in unfinished):
        console.print(
            "Stopping points are extrapolated from the hits so far. A setting with too few hits is assumed to reach "
            f"its maximum. If all settings did, the run would take {format_duration(max_seconds)} of core time."
        )
    _print_totals(totals, any(trial.timed_out for trial in trials.values()), worker_count, console)


def _print_totals(totals: Counter[str], is_lower_bound: bool, worker_count: int, console: Console) -> None:
    prefix = "over " if is_lower_bound else ""
    console.print(
        f"Expect {prefix}{format_duration(totals['seconds'])} of core time, so {prefix or 'about '}"
        f"{format_duration(totals['seconds'] / worker_count)} on {pluralize(worker_count, 'worker')} after start-up, "
        f"and {prefix}{format_si_number(totals['bytes'])}B more on disk."
    )
    if is_lower_bound:
        console.print(f"Some models take more than {_MODEL_TIMEOUT:.0f} s each, and were not waited for.")
    if totals["too_large"] or totals["undefined"]:
        console.print(
            f"By the trials, about {pluralize(totals['too_large'], 'model')} will be too large, "
            f"and {totals['undefined']:,.0f} undefined."
        )
    console.print("Nothing was written.")
