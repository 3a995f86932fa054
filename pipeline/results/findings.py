"""The counts, rate and interval of a claim over some settings of an experiment."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.evaluation.aggregates import STATUSES, ClaimAggregate
from pipeline.evaluation.claims import Claim
from pipeline.results.intervals import ERROR_RATE, Estimate, Sums, estimate_interval
from pipeline.results.reader import ExperimentReader
from pipeline.storage.records import StoredSetting
from pipeline.utils.text import format_percent, format_plain_number


@dataclass(frozen=True)
class Finding:
    """The result of a claim over some settings.

    `settings` are those in which some case met the premise. `first` and `smallest` are addresses of models with a hit.
    `low` and `high` are NaN if there are too few models, or if the rate is `exact` because nothing was random.
    """

    claim: Claim
    settings: tuple[int, ...]
    tried: int
    premise: int
    hits: float
    models: int
    rate: float
    low: float
    high: float
    exact: bool
    first_address: str | None
    smallest_address: str | None

    def format_value(self, value: float, extra_digits: int = 0) -> str:
        """Format a fraction as a percentage, and any other measure as a plain number."""
        return (
            format_percent(value, extra_digits) if is_fraction(self.claim) else format_plain_number(value, extra_digits)
        )

    @property
    def _extra_digits(self) -> int:
        """The number of extra digits that distinguishes the two ends of the interval."""
        if not self.low < self.high:
            return 0
        return next(
            (count for count in range(6) if self.format_value(self.low, count) != self.format_value(self.high, count)),
            0,
        )

    @property
    def rate_text(self) -> str:
        """The rate or mean as text, with the same precision as the interval."""
        return self.format_value(self.rate, self._extra_digits)

    @property
    def interval_text(self) -> str:
        """The interval as text, or the reason why there is none."""
        if not math.isnan(self.low):
            return " to ".join(self.format_value(end, self._extra_digits) for end in (self.low, self.high))
        if self.exact:
            return "exact"
        return "one model" if self.models == 1 else "no interval"

    @property
    def result(self) -> str:
        if not self.premise:
            return "untested"
        if self.claim.kind == "theorem":
            return f"VIOLATED, first by {self.first_address}" if self.hits else "holds"
        return f"{self.rate_text} ({self.interval_text})"


def is_fraction(claim: Claim) -> bool:
    """Return whether the values of `claim` are fractions, which are shown as percentages."""
    return claim.kind != "measure" or bool(claim.bounds and claim.bounds[0] >= -1 and claim.bounds[1] <= 1)


def get_summary_names(claims: Sequence[Claim]) -> set[str]:
    """Return the variable names of `summary()`, which no axis may use."""
    suffixes = ("tried", "premise", "hits", "rate", "low", "high")
    count_names = {"setting", "wanted", "models", "stopped_by", *STATUSES, "checked", "unchecked", "rounded"}
    return count_names | {f"{claim.name}_{suffix}" for claim in claims for suffix in suffixes}


def group_settings_by_generator(experiment: ExperimentReader, settings: Sequence[int] | None = None) -> list[list[int]]:
    """Partition `settings`, by default all, into groups that share their models."""
    groups: dict[str, list[int]] = {}
    for index in range(len(experiment.settings)) if settings is None else settings:
        groups.setdefault(json.dumps(experiment.record.load_setting(index).generator_values), []).append(index)
    return list(groups.values())


def _is_sampled(claim: Claim, setting: StoredSetting) -> bool:
    """Return whether the value of `claim` depends on random draws. In a file or an exact enumeration it does not."""
    return "graph" in setting.random_parts if claim.of_graph else bool(setting.random_parts)


def _to_sums(aggregate: ClaimAggregate, needs_migration: bool) -> Sums:
    """Shards that need migration lack the third moment and the extremes, so those become NaN."""
    sums = aggregate.sums
    is_complete = not needs_migration and "least" in aggregate.minima
    return Sums(
        tried=float(sums["tried"]),
        premise=float(sums["premise"]),
        hits=float(sums["hits"]),
        models=float(sums["models"]),
        nn=float(sums["nn"]),
        yy=float(sums["yy"]),
        ny=float(sums["ny"]),
        yyy=float(sums["yyy"]) if is_complete else math.nan,
        minimum=aggregate.minima["least"] if is_complete else math.nan,
        maximum=-aggregate.minima["-greatest"] if is_complete else math.nan,
    )


def _estimate_claim(
    claim: Claim,
    sums: Sums,
    is_sampled: Any,
    is_sequential: Any,
    max_sharing_count: int = 1,
    error_rate: float = ERROR_RATE,
) -> Estimate:
    """If up to `max_sharing_count` settings share their models, the interval uses the sample size divided by it."""
    effective = Sums(*(value / max_sharing_count for value in sums))
    effective = effective._replace(minimum=sums.minimum, maximum=sums.maximum)
    _, low, high = estimate_interval(effective, claim.bounds, claim.kind == "measure", error_rate, is_sequential)
    with np.errstate(all="ignore"):
        rate = np.divide(sums.hits, sums.premise)
        has_interval = np.logical_and(is_sampled, effective.models > 1)
    return Estimate(rate, np.where(has_interval, low, np.nan), np.where(has_interval, high, np.nan))


def estimate_by_setting(experiment: ExperimentReader, claim: Claim) -> tuple[Sums, Estimate]:
    """Return the sums and estimates of `claim` as arrays of shape (settings,)."""
    needs_migration = experiment.shard_status.needs_migration
    rows = [_to_sums(aggregate.get_claim(claim.name), needs_migration) for aggregate in experiment.aggregates]
    sums = Sums(*np.array(rows).T)
    settings = experiment.record.settings
    is_sampled = [_is_sampled(claim, setting) for setting in settings]
    return sums, _estimate_claim(claim, sums, is_sampled, [bool(setting.rule) for setting in settings])


def estimate_aggregate(claim: Claim, aggregate: ClaimAggregate, setting: StoredSetting) -> Estimate:
    """Return the estimate that is reported for some models of `setting`. An exact value has an interval of width 0."""
    estimate = _estimate_claim(claim, _to_sums(aggregate, needs_migration=False), True, bool(setting.rule))
    return estimate if _is_sampled(claim, setting) else Estimate(estimate.rate, estimate.rate, estimate.rate)


def compute_findings_by_setting(experiment: ExperimentReader, claim: Claim) -> list[Finding]:
    """Return the finding of `claim` in each setting."""
    sums, estimates = estimate_by_setting(experiment, claim)
    findings = []
    for index, (hits, rate, low, high) in enumerate(np.array([sums.hits, *estimates]).T.tolist()):
        aggregate = experiment.aggregates[index].get_claim(claim.name)
        counts = aggregate.sums["tried"], aggregate.sums["premise"], hits, aggregate.sums["models"]
        is_exact = index not in experiment.missing_counts and not _is_sampled(claim, experiment.record.settings[index])
        tested_settings = (index,) if aggregate.sums["premise"] else ()
        addresses = _find_hit_addresses(experiment, {index: aggregate})
        findings.append(Finding(claim, tested_settings, *counts, rate, low, high, is_exact, *addresses))
    return findings


def _find_hit_addresses(
    experiment: ExperimentReader, aggregates: dict[int, ClaimAggregate]
) -> tuple[str | None, str | None]:
    """Return the addresses of the first and of a smallest model with a hit. `aggregates` is keyed by setting."""
    with_hits = [index for index, value in aggregates.items() if value.sums["premise"] and "first" in value.minima]
    if not with_hits:
        return None, None

    def get_size(index: int) -> tuple[float, float]:
        return experiment.record.settings[index].variable_count or math.inf, aggregates[index].minima["smallest"][0]

    first_setting, smallest_setting = with_hits[0], min(with_hits, key=get_size)
    first_model = aggregates[first_setting].minima["first"]
    smallest_model = aggregates[smallest_setting].minima["smallest"][1]
    return f"{experiment.name}/{first_setting}/{first_model}", f"{experiment.name}/{smallest_setting}/{smallest_model}"


def compute_finding(
    experiment: ExperimentReader, claim: Claim, settings: Sequence[int] | None = None, error_rate: float = ERROR_RATE
) -> Finding:
    """Return the finding of `claim`, pooled over `settings` or by default over all."""
    indices = range(len(experiment.settings)) if settings is None else settings
    aggregates = {index: experiment.aggregates[index].get_claim(claim.name) for index in indices}
    pooled = ClaimAggregate()
    for aggregate in aggregates.values():
        pooled.add(aggregate.sums, aggregate.minima)
    tested_settings = tuple(index for index, aggregate in aggregates.items() if aggregate.sums["premise"])
    is_sampled = any(_is_sampled(claim, experiment.record.settings[index]) for index in tested_settings)
    max_sharing_count = max(map(len, group_settings_by_generator(experiment, tested_settings)), default=1)
    sums = _to_sums(pooled, experiment.shard_status.needs_migration)
    is_sequential = any(experiment.record.settings[index].rule for index in tested_settings)
    rate, low, high = map(float, _estimate_claim(claim, sums, is_sampled, is_sequential, max_sharing_count, error_rate))
    is_exact = experiment.missing_counts.keys().isdisjoint(tested_settings) and not is_sampled
    counts = pooled.sums["tried"], pooled.sums["premise"], sums.hits, pooled.sums["models"]
    addresses = _find_hit_addresses(experiment, aggregates)
    return Finding(claim, tested_settings, *counts, rate, low, high, is_exact, *addresses)
