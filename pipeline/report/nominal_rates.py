"""Compare a claim's rate with its nominal rate, such as the false rejections of a test with its level α."""

from typing import NamedTuple

from pipeline.report.grid import Grid
from pipeline.results.findings import Finding, compute_finding
from pipeline.results.intervals import ERROR_RATE
from pipeline.results.reader import ExperimentReader
from pipeline.utils.text import format_number_ranges, format_percent, join_with_and, pluralize


class NominalCheck(NamedTuple):
    """The nominal rate of each setting with cases, and the finding of each setting that clearly exceeds it."""

    key: str
    nominal_rates: dict[int, float]
    exceeding: dict[int, Finding]

    def format_label(self, nominal_rate: float) -> str:
        return f"{self.key} = {format_percent(nominal_rate)}"

    def describe(self, grid: Grid) -> str:
        """Return sentences that say where the nominal rate is exceeded, and at which values it never is."""
        distinct_rates = set(self.nominal_rates.values())
        level = self.format_label(*distinct_rates) if len(distinct_rates) == 1 else self.key
        if len(self.nominal_rates) == 1:
            return f"This {'clearly exceeds' if self.exceeding else 'does not clearly exceed'} the level {level}."
        if not self.exceeding:
            return f"No setting clearly exceeds the level {level}."
        worst = max(self.exceeding, key=lambda index: self.exceeding[index].rate / self.nominal_rates[index])
        values = ", ".join(axis.format_equation(axis.level_indices[worst]) for axis in grid.axes)
        text = (
            f"The level {level} is exceeded in {len(self.exceeding):,} of "
            f"{pluralize(len(self.nominal_rates), 'setting')} ({format_number_ranges('setting', self.exceeding)}), "
            f"most at {values}: {self.exceeding[worst].result}."
        )
        for axis in grid.axes:
            exceeding_levels = {axis.level_indices[index] for index in self.exceeding}
            other_levels = sorted({axis.level_indices[index] for index in self.nominal_rates} - exceeding_levels)
            if other_levels and not axis.is_numeric:
                equations = [f"with {axis.format_equation(index)}" for index in other_levels]
                text += f" It is never clearly exceeded {join_with_and(equations)}."
        return text


def check_nominal_rates(experiment: ExperimentReader, pooled: Finding) -> NominalCheck | None:
    """Find the settings whose interval lies above the nominal rate, with the error rate divided among the settings.

    Return None if the claim has no nominal rate.
    """
    key = pooled.claim.nominal_key
    values = {index: experiment.settings[index].get(key) for index in pooled.settings}
    nominal_rates = {index: value for index, value in values.items() if isinstance(value, float) and value > 0}
    if not nominal_rates:
        return None
    exceeding = {}
    for index, nominal_rate in nominal_rates.items():
        adjusted = compute_finding(experiment, pooled.claim, [index], ERROR_RATE / len(nominal_rates))
        if (adjusted.rate if adjusted.exact else adjusted.low) > nominal_rate:
            exceeding[index] = compute_finding(experiment, pooled.claim, [index])
    return NominalCheck(key, nominal_rates, exceeding)
