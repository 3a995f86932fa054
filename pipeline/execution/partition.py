"""Partition the missing models into shards, sized by the measured cost of each setting.

A setting's first task gets a large range and a short time limit, and stores the models that it finishes in that time.
Only the stored shards record the ranges, so a later run may partition the remaining models differently.

A setting with a stopping rule needs only the models up to its next checkpoint. Tasks beyond that are speculative: they
are created only for workers that would otherwise be idle, and their shards are deleted if the rule stops before them.
"""

import math
import random
from bisect import bisect_left
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pipeline.cluster.tasks import Task, TaskFailure
from pipeline.execution.cost import CostEstimator, compute_shard_seconds, compute_shard_size
from pipeline.execution.plan import MAX_SHARD_MODELS, SettingPlan
from pipeline.execution.stopping import ShardRuleCounts, find_next_checkpoint
from pipeline.execution.worker import ModelCost, RunContext, ShardResult, ShardTask, run_shard_task
from pipeline.storage.shards import Shard

MAX_CONSECUTIVE_FAILURES = 10
MAX_FAILURES = 1000
_TRIAL_SECONDS = 0.25
_TIME_LIMIT_FACTOR = 3  # a shard ends early after this multiple of its target duration
_SPLIT_COUNT = 32
_SPECULATIVE_TASKS_PER_THREAD = 2  # one task runs while the next is queued, so the thread never waits for the client


@dataclass(eq=False)
class _SettingState:
    """The models of one setting that have not been assigned to a task."""

    plan: SettingPlan
    gaps: deque[range]
    replacements: deque[ShardTask]
    is_trial_running: bool = False
    is_queued: bool = False
    failure_count: int = 0
    consecutive_failure_count: int = 0
    stored_count: int = 0  # the models of `plan.gaps` that have been stored
    failure_checkpoint: float = math.inf  # the rule cannot be evaluated at this checkpoint, because a model failed

    @property
    def has_required_task(self) -> bool:
        monitor = self.plan.monitor
        return self.has_task and (monitor is None or self.gaps[0].start < monitor.required_count)

    @property
    def has_task(self) -> bool:
        monitor = self.plan.monitor
        if monitor and (monitor.stop or (self.gaps and self.gaps[0].start >= self.failure_checkpoint)):
            return False
        if self.consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES or self.failure_count >= MAX_FAILURES:
            return False
        return bool(self.replacements or (self.gaps and not self.is_trial_running))

    def create_task(self, cost: ModelCost | None, shard_seconds: float) -> ShardTask:
        if self.replacements:
            return self.replacements.popleft()
        gap = self.gaps.popleft()
        if self.plan.shard_size:
            size, time_limit = self.plan.shard_size, math.inf
        elif cost is None:
            size, time_limit = MAX_SHARD_MODELS, _TRIAL_SECONDS
            self.is_trial_running = True
        else:
            size, time_limit = compute_shard_size(cost, shard_seconds), _TIME_LIMIT_FACTOR * shard_seconds
            if len(gap) < 1.25 * size:  # avoids a tiny last shard
                size = len(gap)
        if monitor := self.plan.monitor:
            size = min(size, find_next_checkpoint(gap.start) - gap.start)
        if gap[size:]:
            self.gaps.appendleft(gap[size:])
        return replace(
            self.plan.make_task(gap[:size]), time_limit=time_limit, rule_target=monitor.target if monitor else None
        )

    def split_range(self, numbers: range) -> None:
        """Requeue a range in smaller ranges, to isolate the model in it that crashes its worker."""
        size = math.ceil(len(numbers) / _SPLIT_COUNT)
        index = self._find_gap_index(numbers)
        for start in reversed(range(0, len(numbers), size)):
            self.gaps.insert(index, numbers[start : start + size])

    def requeue_range(self, numbers: range) -> None:
        if not numbers:
            return
        index = self._find_gap_index(numbers)
        if index < len(self.gaps) and self.gaps[index].start == numbers.stop:
            self.gaps[index] = range(numbers.start, self.gaps[index].stop)
        else:
            self.gaps.insert(index, numbers)

    def _find_gap_index(self, numbers: range) -> int:
        """Return the index at which `numbers` keeps the gaps sorted, as a stopping rule needs."""
        return bisect_left(self.gaps, numbers.start, key=lambda gap: gap.start)


def _order_first_tasks(setting_plans: list[SettingPlan]) -> list[SettingPlan]:
    """Return one setting of each study, then one of each other experiment, and then the others in random order.

    New workers then compile different kernels and share them, and the measured settings are a fair sample of a grid.
    """
    shuffled = random.Random(0).sample(setting_plans, len(setting_plans))
    by_experiment = {setting_plan.experiment: setting_plan for setting_plan in shuffled}.values()
    by_study = {setting_plan.stored.fixed_values["study"]: setting_plan for setting_plan in by_experiment}.values()
    return list(dict.fromkeys([*by_study, *by_experiment, *shuffled]))


class ShardPartitioner:
    """The TaskSource of a run. Every setting gets its first task before any gets a second, so costs are known early.

    `on_progress` receives the model count and the result of each stored shard. `on_failure` receives each range
    that failed, and the cause. `on_stop` receives the plan of each setting whose monitor has found its stop.
    """

    def __init__(
        self,
        setting_plans: list[SettingPlan],
        context: RunContext,
        estimator: CostEstimator,
        on_progress: Callable[[int, ShardResult], None],
        on_failure: Callable[[Shard, str], None],
        on_stop: Callable[[SettingPlan], None] = lambda setting_plan: None,
    ) -> None:
        self.context = context
        self.estimator = estimator
        self.on_progress = on_progress
        self.on_failure = on_failure
        self.on_stop = on_stop
        self.unstarted_plans = deque(_order_first_tasks(setting_plans))
        self.queue: deque[_SettingState] = deque()
        self.speculative_queue: OrderedDict[_SettingState, None] = OrderedDict()
        self.running: dict[Task, _SettingState] = {}

    def get_next_task(self, thread_count: int) -> Task | None:
        if (setting := self._select_setting(thread_count)) is None:
            return None
        shard_task = setting.create_task(
            self.estimator.estimate_cost(setting.plan), compute_shard_seconds(thread_count)
        )
        self._enqueue_setting(setting)
        task = Task(run_shard_task, (self.context, shard_task))
        self.running[task] = setting
        return task

    def record_result(self, task: Task, result: Any) -> None:
        setting = self.running.pop(task)
        _, shard_task = task.arguments
        if not shard_task.replaces:
            setting.is_trial_running = False
        if not isinstance(result, TaskFailure):
            self._record_shard(setting, shard_task, result)
        elif result.crashed and not shard_task.replaces and len(shard_task.shard.numbers) > 1:
            setting.split_range(shard_task.shard.numbers)
        else:
            self._record_failure(setting, shard_task.shard, result.cause)
        self._enqueue_setting(setting)

    def _select_setting(self, thread_count: int) -> _SettingState | None:
        if self.unstarted_plans:
            plan = self.unstarted_plans.popleft()
            return _SettingState(plan, deque(plan.gaps), deque(plan.iter_replacement_tasks()))
        while self.queue and not self.queue[0].has_required_task:
            self.queue.popleft().is_queued = False
        if self.queue:
            return self.queue[0]
        while self.speculative_queue and len(self.running) < _SPECULATIVE_TASKS_PER_THREAD * thread_count:
            setting, _ = self.speculative_queue.popitem(last=False)
            if setting.has_task:
                return setting
        return None

    def _enqueue_setting(self, setting: _SettingState) -> None:
        if setting.plan.monitor and setting.has_task:
            self.speculative_queue[setting] = None
        if setting.has_required_task and not setting.is_queued:
            setting.is_queued = True
            self.queue.append(setting)

    def _record_shard(self, setting: _SettingState, shard_task: ShardTask, result: ShardResult) -> None:
        shard = shard_task.shard
        if model_count := result.stop - shard.start:
            setting.consecutive_failure_count = 0
            # A replacement reuses stored rows, so its cost must not size the shards of new models.
            is_representative = not result.failure and not (shard_task.replaces and setting.plan.gaps)
            self.estimator.record_shard(setting.plan, model_count, result.cost if is_representative else None)
            setting.stored_count += model_count
            if result.rule_counts:
                self._update_monitor(setting, result.rule_counts)
            self.on_progress(model_count, result)
        next_number = result.stop
        if result.failure:
            next_number += 1
            self._record_failure(setting, shard._replace(start=result.stop, stop=next_number), result.failure)
        if not shard_task.replaces:
            setting.requeue_range(range(next_number, shard.stop))

    def _update_monitor(self, setting: _SettingState, rule_counts: ShardRuleCounts) -> None:
        monitor = setting.plan.monitor
        assert monitor
        if not monitor.stop:
            monitor.add_rule_counts(rule_counts)
            if monitor.stop:
                self.on_stop(setting.plan)
        unneeded_count = monitor.max_count - (monitor.predict_count() or monitor.max_count)
        remaining_count = setting.plan.remaining_count - setting.stored_count - unneeded_count
        self.estimator.set_remaining_count(setting.plan, max(remaining_count, 0))

    def _record_failure(self, setting: _SettingState, shard: Shard, cause: str) -> None:
        setting.failure_checkpoint = min(setting.failure_checkpoint, find_next_checkpoint(shard.start))
        setting.failure_count += 1
        setting.consecutive_failure_count += 1
        self.on_failure(shard, cause)
