"""Decide on which axes a claim's rate or mean depends, with one error rate for the whole experiment."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.evaluation.claims import Claim
from pipeline.report.grid import Axis, Grid
from pipeline.results.comparison import Comparison, compare_findings
from pipeline.results.findings import Finding, compute_finding
from pipeline.results.intervals import ERROR_RATE
from pipeline.results.pairing import RowMatcher
from pipeline.results.reader import ExperimentReader

MAX_PAIRED_MODELS = 2_000_000  # above this model count, the report does not read rows to pair the models
_MAX_TESTED_COMBINATIONS = 10  # the combinations of the other axes that are tested if they cannot be pooled

SettingsByLevel = dict[int, list[int]]


class Effect(NamedTuple):
    """The two levels of an axis between which a claim's rate differs most, in axis order."""

    axis: Axis
    level_indices: tuple[int, int]
    comparison: Comparison
    is_significant: bool

    @property
    def findings(self) -> tuple[Finding, Finding]:
        return self.comparison.first, self.comparison.later

    @property
    def size(self) -> float:
        return abs(self.comparison.difference)

    def compute_strength(self) -> float:
        """Return the difference divided by the standard deviation of one case, so that claims are comparable."""
        variances = [_compute_case_variance(self.comparison.experiment, finding) for finding in self.findings]
        return self.size and self.size / math.sqrt(sum(variances) / 2 + self.size**2 / 4)


def _compute_case_variance(experiment: ExperimentReader, finding: Finding) -> float:
    """Return the variance of one case. A measure stores only model sums, so it uses the models' means."""
    if finding.claim.kind != "measure":
        return finding.rate * (1 - finding.rate)
    setting_sums = [experiment.aggregates[index].get_claim(finding.claim.name).sums for index in finding.settings]
    yy, ny, nn = (float(sum(sums[name] for sums in setting_sums)) for name in ("yy", "ny", "nn"))
    return max(yy - 2 * finding.rate * ny + finding.rate**2 * nn, 0) / nn


def compute_rate(experiment: ExperimentReader, claim: Claim, setting_indices: Sequence[int]) -> float:
    """Return the pooled rate of some settings. This is cheaper than `compute_finding`, which adds an interval."""
    sums = [experiment.aggregates[index].get_claim(claim.name).sums for index in setting_indices]
    return float(sum(entry["hits"] for entry in sums) / sum(entry["premise"] for entry in sums))


class EffectFinder:
    """Tests the axes of an experiment for each of `claims`.

    The family-wise error rate, the probability of any false significant effect, is at most ERROR_RATE. That rate is
    divided equally among the claims, then among the axes, and then among the pairs of levels (Bonferroni).
    """

    def __init__(self, experiment: ExperimentReader, grid: Grid, claims: Sequence[Claim]) -> None:
        self._experiment = experiment
        self._axes = grid.axes
        self._matcher = RowMatcher(experiment, [claim.name for claim in claims])
        self._axis_error_rate = ERROR_RATE / max(len(claims) * len(grid.axes), 1)

    def find_effects(self, pooled: Finding) -> list[Effect]:
        """Return the effect of each axis that has cases at two or more levels: significant ones first, then by size."""
        candidates = (min(self._iter_candidates(pooled, axis), key=_rank_effect, default=None) for axis in self._axes)
        return sorted(filter(None, candidates), key=_rank_effect)

    def _iter_candidates(self, pooled: Finding, axis: Axis) -> Iterator[Effect]:
        partitions = self._partition_settings(pooled, axis)
        pair_count = sum(math.comb(len(partition), 2) for partition in partitions)
        extremes = []
        for partition in partitions:
            rates = {level: compute_rate(self._experiment, pooled.claim, partition[level]) for level in partition}
            lowest, *_, highest = sorted(rates, key=rates.__getitem__)
            extremes.append((rates[highest] - rates[lowest], sorted((lowest, highest)), partition))
        extremes.sort(key=lambda extreme: -extreme[0])
        for _, (first, later), partition in extremes[:_MAX_TESTED_COMBINATIONS]:
            comparison = self._compare_settings(pooled.claim, partition[first], partition[later])
            yield Effect(
                axis, (first, later), comparison, comparison.is_significant(self._axis_error_rate / pair_count)
            )

    def _compare_settings(self, claim: Claim, first_indices: list[int], later_indices: list[int]) -> Comparison:
        first, later = (compute_finding(self._experiment, claim, indices) for indices in (first_indices, later_indices))
        is_small = self._experiment.total.models.total() <= MAX_PAIRED_MODELS
        try:
            return compare_findings(self._matcher, first, later, read_rows=is_small)
        except InputError:  # a file is corrupt, but the stored counts are valid
            return compare_findings(self._matcher, first, later, read_rows=False)

    @cached_property
    def _config_axes(self) -> list[tuple[list[str], list[int]]]:
        return [(keys, level_indices) for keys, _, level_indices in self._experiment.compute_grid()]

    def _partition_settings(self, pooled: Finding, axis: Axis) -> list[SettingsByLevel]:
        """Return the groups of settings within which the levels of `axis` are comparable.

        The other axes are pooled if each level has them in the same proportions. Otherwise their effect would be
        attributed to `axis`, so each of their combinations is a group.
        """
        other_axes = [level_indices for keys, level_indices in self._config_axes if keys != axis.keys]
        tested_indices = set(pooled.settings)
        model_counts: dict[int, Counter[tuple[int, ...]]] = {}
        all_combinations: SettingsByLevel = {}
        by_combination: dict[tuple[int, ...], SettingsByLevel] = {}
        for index, level in enumerate(axis.level_indices):
            if axis.has_effect(level) and pooled.claim.is_applicable(self._experiment.record.settings[index].values):
                combination = tuple(level_indices[index] for level_indices in other_axes)
                model_counts.setdefault(level, Counter())[combination] += self._experiment.aggregates[
                    index
                ].models.total()
                if index in tested_indices:
                    all_combinations.setdefault(level, []).append(index)
                    by_combination.setdefault(combination, {}).setdefault(level, []).append(index)
        is_balanced = _are_proportional([model_counts[level] for level in all_combinations])
        partitions = [all_combinations] if is_balanced else list(by_combination.values())
        return [dict(sorted(partition.items())) for partition in partitions if len(partition) > 1]


def _rank_effect(effect: Effect) -> tuple[bool, float]:
    return not effect.is_significant, -effect.size


def _are_proportional(counters: list[Counter[tuple[int, ...]]]) -> bool:
    totals = [counter.total() for counter in counters]
    return all(
        counter[key] * totals[0] == counters[0][key] * total
        for counter, total in zip(counters, totals)
        for key in counter
    )
