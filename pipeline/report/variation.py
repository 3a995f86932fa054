"""How the rate or mean of a claim varies over the settings and axes of an experiment."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pipeline.report.effects import Effect, EffectFinder, compute_rate
from pipeline.report.grid import Axis, Grid, format_values
from pipeline.report.nominal_rates import NominalCheck, check_nominal_rates
from pipeline.results.findings import Finding, compute_finding, compute_findings_by_setting
from pipeline.results.reader import ExperimentReader
from pipeline.utils.text import join_with_and


def _has_estimate(finding: Finding) -> bool:
    return finding.claim.kind != "theorem" and finding.premise > 0


@dataclass(frozen=True, eq=False)
class ClaimVariation:
    """The results of one claim in an experiment. `pooled` is its finding over all settings."""

    experiment: ExperimentReader
    grid: Grid
    pooled: Finding
    effect_finder: EffectFinder

    @property
    def is_pooled(self) -> bool:
        return len(self.pooled.settings) > 1

    @property
    def has_estimate(self) -> bool:
        """Whether the claim is a rate or a mean, and has at least one case."""
        return _has_estimate(self.pooled)

    @cached_property
    def setting_findings(self) -> list[Finding]:
        return compute_findings_by_setting(self.experiment, self.pooled.claim)

    @cached_property
    def nominal_check(self) -> NominalCheck | None:
        return check_nominal_rates(self.experiment, self.pooled)

    def format_table(self, keys: list[str]) -> tuple[list[str], Iterator[list[str]]]:
        """Return the headers, and a row for each setting with cases: its index, its `keys` and its results."""
        is_measure = self.pooled.claim.kind == "measure"
        extra_columns: dict[str, Mapping[int, str]] = {}
        if any(reasons := self.experiment.stop_reasons):
            extra_columns["stopped by"] = dict(enumerate(reasons))
        if check := self.nominal_check:
            extra_columns[f"above {check.key}"] = dict.fromkeys(check.exceeding, "yes")

        def format_row(setting_index: int) -> list[str]:
            result = self.setting_findings[setting_index]
            counts = [f"{result.premise:,}"] if is_measure else [f"{result.hits:,.0f}", f"{result.premise:,}"]
            values = format_values(self.experiment.settings[setting_index], keys)
            extra_cells = (cells.get(setting_index, "") for cells in extra_columns.values())
            return [str(setting_index), *values, *counts, result.rate_text, result.interval_text, *extra_cells]

        result_headers = ["cases", "mean"] if is_measure else ["hits", "cases", "rate"]
        return ["setting", *keys, *result_headers, "95% interval", *extra_columns], map(
            format_row, self.pooled.settings
        )

    @cached_property
    def rate_range(self) -> tuple[float, float]:
        """The lowest and the highest rate of any setting."""
        rates = [compute_rate(self.experiment, self.pooled.claim, [index]) for index in self.pooled.settings]
        return min(rates, default=math.nan), max(rates, default=math.nan)

    @property
    def varies(self) -> bool:
        """Whether two settings have different rates."""
        lowest, highest = self.rate_range
        return lowest < highest

    def pool_settings(self, setting_indices: list[int]) -> Finding:
        """Return the finding over some of the settings."""
        if len(setting_indices) == 1:
            return self.setting_findings[setting_indices[0]]
        return compute_finding(self.experiment, self.pooled.claim, setting_indices)

    def group_settings(self, *axes: Axis) -> dict[tuple[int, ...], list[int]]:
        """Group the indices of the settings that have cases by their level indices on the axes."""
        groups: dict[tuple[int, ...], list[int]] = {}
        for index in self.pooled.settings:
            groups.setdefault(tuple(axis.level_indices[index] for axis in axes), []).append(index)
        return dict(sorted(groups.items()))

    @cached_property
    def effects(self) -> list[Effect]:
        """The effect of each axis that has cases at two or more levels: significant ones first, then by size."""
        return self.effect_finder.find_effects(self.pooled) if self.has_estimate and self.varies else []

    @property
    def main_effect(self) -> Effect | None:
        """The largest significant effect."""
        return next((effect for effect in self.effects if effect.is_significant), None)

    def describe_pooled_axes(self, groups: Iterable[Sequence[int]]) -> str:
        """Return a suffix such as ", pooled over nodes" for the axes that vary within any group of settings."""
        groups = list(groups)
        names = [
            axis.name
            for axis in self.grid.axes
            if any(len({axis.level_indices[index] for index in group}) > 1 for group in groups)
        ]
        return f", pooled over {join_with_and(names)}" if names else ""

    def describe_fixed_axes(self, effect: Effect) -> str:
        """Return a suffix such as ", with nodes = 4" if the effect was found at one level of the other axes."""
        indices = [index for finding in effect.findings for index in finding.settings]
        equations = [
            axis.format_equation(axis.level_indices[indices[0]])
            for axis in self.grid.axes
            if len({axis.level_indices[index] for index in indices}) == 1
            and axis.has_effect(axis.level_indices[indices[0]])
            and len(self.group_settings(axis)) > 1
        ]
        return f", with {join_with_and(equations)}" if equations else ""


def analyze_claims(experiment: ExperimentReader, grid: Grid) -> list[ClaimVariation]:
    """Return the variation of each claim of an experiment."""
    findings = [compute_finding(experiment, claim) for claim in experiment.claims]
    effect_finder = EffectFinder(experiment, grid, [finding.claim for finding in findings if _has_estimate(finding)])
    return [ClaimVariation(experiment, grid, finding, effect_finder) for finding in findings]
