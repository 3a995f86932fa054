"""Evaluate stopping rules.

A rule is evaluated on the first n models of a setting, where n is a checkpoint. The checkpoints are fixed and no new
shard crosses one, so the stopping point depends neither on the workers nor on interruptions.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.conjectures.standard import read_formula
from pipeline.evaluation.aggregates import Aggregate, ClaimAggregate
from pipeline.model_types.registry import MODEL_TYPES
from pipeline.results.findings import estimate_aggregate
from pipeline.results.reader import StoredShard
from pipeline.results.refutation import FormulaQuery, evaluate_shard
from pipeline.results.verdicts import ShardInput
from pipeline.storage.records import StoredExperiment
from pipeline.storage.stops import Stop

# Each checkpoint is at most 25% above the previous one. Stored results depend on them, so they must never change.
CHECKPOINTS = tuple(
    mantissa * 10**exponent
    for exponent in range(14)
    for mantissa in (100, 125, 150, 175, 200, 250, 300, 350, 400, 500, 600, 700, 800)
)
_MIN_PREDICTION_HITS = 5


def find_next_checkpoint(model_count: int) -> int:
    """Return the smallest checkpoint above `model_count`.

    >>> [find_next_checkpoint(count) for count in (0, 100, 801, 1000)]
    [100, 125, 1000, 1250]
    """
    return CHECKPOINTS[bisect_right(CHECKPOINTS, model_count)]


def count_checkpoints(numbers: range) -> int:
    """Return the number of checkpoints c with `numbers.start` < c <= `numbers.stop`."""
    return bisect_right(CHECKPOINTS, numbers.stop) - bisect_right(CHECKPOINTS, numbers.start)


class ShardRuleCounts(NamedTuple):
    """The counts in the models `numbers` from which a stopping rule is evaluated.

    `hit_model_count` is the number of models that have a hit of the rule's claim, or that refute its conjecture.
    """

    numbers: range
    hit_model_count: int
    claim: ClaimAggregate


@dataclass(frozen=True)
class RuleTarget:
    """The claim or the formula queries whose hits a stopping rule counts. It is sent to the workers."""

    claim_name: str | None
    queries: tuple[FormulaQuery, ...]
    variable_count: int
    has_statements: bool

    def collect_rule_counts(self, shard: StoredShard) -> ShardRuleCounts:
        """Return the rule counts in a stored shard. For a conjecture this reads or recomputes the shard's verdicts."""
        numbers = shard.metadata.shard.numbers
        if self.claim_name is None:
            counts = evaluate_shard(ShardInput(shard, self.variable_count, self.has_statements), self.queries)
            return ShardRuleCounts(numbers, max(entry.refuted for entry in counts.values()), ClaimAggregate())
        claim = Aggregate.from_records(shard.metadata.aggregate_records.values()).get_claim(self.claim_name)
        hit_model_count = claim.sums["hit_models"]
        if "first" in claim.minima and not hit_model_count:  # release 0.2.0 did not store this count
            hits = shard.read_table("models", [self.claim_name])[self.claim_name]
            hit_model_count = sum(map(bool, hits.to_pylist()))
        return ShardRuleCounts(numbers, hit_model_count, claim)


class RuleMonitor:
    """Receives the rule counts of one setting's shards in any order, and finds the stopping point.

    Attributes
    ----------
    key : str
        The key under which the stop is recorded.
    model_count : int
        The number of consecutive models, from model 0, whose evidence has been added.
    stop : Stop or None
        The stopping point, once it is known.
    """

    def __init__(self, stored: StoredExperiment, number: int) -> None:
        self._setting = stored.settings[number]
        assert self._setting.rule
        self._until = self._setting.rule.until
        self._claim = next((claim for claim in stored.load_claims() if claim.name == self._until.get("claim")), None)
        self._pending: dict[int, ShardRuleCounts] = {}  # by first model
        self._aggregate = ClaimAggregate()
        self._hit_model_count = 0
        self.max_count = max(self._setting.requested_count, self._setting.min_count)
        self.key = self._setting.rule.compute_key(stored.compute_identity(number))
        self.model_count = 0
        self.stop: Stop | None = None
        self.target = RuleTarget(
            self._until.get("claim"),
            self._build_queries(stored, self._setting.rule.formula),
            self._setting.variable_count or 0,
            stored.has_statements,
        )

    def _build_queries(self, stored: StoredExperiment, text: str | None) -> tuple[FormulaQuery, ...]:
        if text is None:
            return ()
        formula = read_formula(text)
        if formula.relations or "relation" in self._until:
            return (FormulaQuery(formula, self._until.get("relation")),)
        return tuple(FormulaQuery(formula, relation.name) for relation in MODEL_TYPES[stored.model_type_name].relations)

    @property
    def required_count(self) -> int:
        """The next checkpoint at which the rule may stop. The models before it are needed in any case."""
        return find_next_checkpoint(max(self.model_count, self._setting.min_count - 1))

    def add_rule_counts(self, *shards: ShardRuleCounts) -> None:
        """Add shards, and evaluate the rule at each checkpoint that they complete, and at `max_count`."""
        self._pending.update((shard.numbers.start, shard) for shard in shards)
        while not self.stop and (shard := self._pending.pop(self.model_count, None)):
            self._aggregate.add(shard.claim.sums, shard.claim.minima)
            self._hit_model_count += shard.hit_model_count
            self.model_count = shard.numbers.stop
            is_checkpoint = find_next_checkpoint(self.model_count - 1) == self.model_count
            if is_checkpoint and self.model_count >= self._setting.min_count and self._is_rule_met():
                self.stop = Stop(self.model_count, "rule")
        if not self.stop and self.model_count >= self.max_count:
            self.stop = Stop(self.model_count, "rule" if self._is_rule_met() else "models")

    def _is_rule_met(self) -> bool:
        return self._compute_required_growth_factor(self._aggregate, self._hit_model_count) <= 1

    def _compute_required_growth_factor(self, aggregate: ClaimAggregate, hit_model_count: int) -> float:
        """Return the factor by which a sample with these counts would have to grow to meet the rule."""
        if not hit_model_count:
            return math.inf
        if "relative_error" not in self._until:
            return float(self._until.get("hits", 1) / hit_model_count)
        assert self._claim
        rate, low, high = estimate_aggregate(self._claim, aggregate, self._setting)
        if not rate or math.isnan(high - low):
            return math.inf
        return float(((high - low) / 2 / abs(rate) / self._until["relative_error"]) ** 2)

    def predict_count(self, trial: Aggregate | None = None) -> int | None:
        """Extrapolate the number of models at which the setting will stop, or return None if there are too few hits.

        The sample is that of the models added so far, or `trial` if it is larger.
        """
        if self.stop:
            return self.stop.model_count
        aggregate, hit_model_count, model_count = self._aggregate, self._hit_model_count, self.model_count
        if trial and self._claim and trial.models.total() > model_count:
            aggregate = trial.get_claim(self._claim.name)
            hit_model_count, model_count = aggregate.sums["hit_models"], trial.models.total()
        if hit_model_count < _MIN_PREDICTION_HITS:
            return None
        predicted_count = int(
            min(model_count * self._compute_required_growth_factor(aggregate, hit_model_count), self.max_count)
        )
        return min(max(find_next_checkpoint(predicted_count), self.required_count), self.max_count)
