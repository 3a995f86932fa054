"""Estimate the cost of a setting's models from its finished shards. Shard sizes and the time left follow from it."""

from collections import defaultdict, deque
from dataclasses import dataclass
from statistics import median

from pipeline.execution.plan import MAX_SHARD_MODELS, SettingPlan
from pipeline.execution.worker import ModelCost

_MIN_SHARD_SECONDS = 1.0
# The client and the scheduler spend about 6 ms on a shard, so 80 shards a second use half of their time.
_MAX_SHARDS_PER_SECOND = 80
_MAX_ROWS_PER_SECOND = 6_000_000
_HISTORY_LENGTH = 5


def compute_shard_seconds(worker_count: int) -> float:
    """Return the target duration of a shard, which is long enough for one scheduler to keep all workers busy.

    >>> compute_shard_seconds(2), compute_shard_seconds(2000)
    (1.0, 25.0)
    """
    return max(_MIN_SHARD_SECONDS, worker_count / _MAX_SHARDS_PER_SECOND)


def compute_shard_size(cost: ModelCost, shard_seconds: float) -> int:
    """Return the number of models in a shard.

    It is rounded to two significant digits, so that concurrent runs usually choose the same ranges.
    """
    models_per_second = min(
        1 / max(cost.seconds, 1e-9), _MAX_ROWS_PER_SECOND / max(cost.row_count, 1), MAX_SHARD_MODELS
    )
    return max(1, int(float(f"{models_per_second * shard_seconds:.2g}")))


@dataclass
class _ExperimentTotals:
    """Running sums over the settings of one experiment, so that an update takes constant time."""

    measured_setting_count: int = 0
    model_seconds_sum: float = 0  # over the measured settings, of the seconds per model
    measured_remaining_seconds: float = 0
    unmeasured_model_count: int = 0


class CostEstimator:
    """Tracks the cost per model and the remaining models of each setting."""

    def __init__(self, setting_plans: list[SettingPlan]) -> None:
        self._remaining_counts = {setting_plan: setting_plan.remaining_count for setting_plan in setting_plans}
        self._histories: dict[SettingPlan, deque[ModelCost]] = defaultdict(lambda: deque(maxlen=_HISTORY_LENGTH))
        self._totals: dict[str, _ExperimentTotals] = defaultdict(_ExperimentTotals)
        for setting_plan, model_count in self._remaining_counts.items():
            self._totals[setting_plan.experiment].unmeasured_model_count += model_count

    def estimate_cost(self, setting_plan: SettingPlan) -> ModelCost | None:
        """Return the median time and the largest row count per model in recent shards, or None before the first."""
        if not (history := self._histories.get(setting_plan)):
            return None
        return ModelCost(median(cost.seconds for cost in history), max(cost.row_count for cost in history))

    def record_shard(self, setting_plan: SettingPlan, model_count: int, cost: ModelCost | None) -> None:
        """Record that `model_count` models are done. `cost` is None if the shard is not representative."""
        self._update_totals(setting_plan, -1)
        self._remaining_counts[setting_plan] -= model_count
        if cost:
            self._histories[setting_plan].append(cost)
        self._update_totals(setting_plan, 1)

    def set_remaining_count(self, setting_plan: SettingPlan, model_count: int) -> None:
        """Replace the number of models that a setting still needs, as predicted from its stopping rule."""
        self.record_shard(setting_plan, self._remaining_counts[setting_plan] - model_count, None)

    def estimate_remaining_seconds(self) -> float | None:
        """Return the remaining core time, or None until a setting of each experiment has been measured.

        An unmeasured setting is assumed to cost the mean of its experiment's measured settings. Other experiments
        are no guide, because studies differ in cost by orders of magnitude.
        """
        seconds = 0.0
        for totals in self._totals.values():
            seconds += totals.measured_remaining_seconds
            if totals.unmeasured_model_count:
                if not totals.measured_setting_count:
                    return None
                seconds += totals.unmeasured_model_count * totals.model_seconds_sum / totals.measured_setting_count
        return max(seconds, 0)

    def _update_totals(self, setting_plan: SettingPlan, sign: int) -> None:
        totals = self._totals[setting_plan.experiment]
        model_count = self._remaining_counts[setting_plan]
        if cost := self.estimate_cost(setting_plan):
            totals.measured_setting_count += sign
            totals.model_seconds_sum += sign * cost.seconds
            totals.measured_remaining_seconds += sign * cost.seconds * model_count
        else:
            totals.unmeasured_model_count += sign * model_count
