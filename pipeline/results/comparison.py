"""The difference of a claim's rate or mean between settings."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.errors import InputError, format_suggestion
from pipeline.evaluation.claims import Claim
from pipeline.results.differences import PairedSums, combine_margins, compute_paired_margins
from pipeline.results.findings import Finding, compute_finding, compute_findings_by_setting, is_fraction
from pipeline.results.intervals import ERROR_RATE, Estimate
from pipeline.results.pairing import RowMatcher
from pipeline.results.reader import ExperimentReader
from pipeline.utils.text import format_number_ranges, format_percent, format_plain_number

_FLOAT_COLUMNS = ("first_rate", "later_rate", "difference", "low", "high")
_COUNT_COLUMNS = ("increased", "decreased")
_RESULT_COLUMNS = ("first_setting", "later_setting", *_FLOAT_COLUMNS, "paired", "exact", *_COUNT_COLUMNS)

logger = logging.getLogger("pipeline")


@dataclass(frozen=True)
class Comparison:
    """Two findings of one claim. `paired_sums` is None unless they share models whose rows were read."""

    experiment: ExperimentReader
    first: Finding
    later: Finding
    shares_models: bool
    paired_sums: PairedSums | None

    @property
    def difference(self) -> float:
        return self.later.rate - self.first.rate

    @property
    def is_paired(self) -> bool:
        return self.paired_sums is not None

    @property
    def is_exact(self) -> bool:
        return self.first.exact and self.later.exact and not math.isnan(self.difference)

    def compute_interval(self, error_rate: float = ERROR_RATE) -> tuple[float, float]:
        """Return the ends of the interval of the difference. They are NaN if it is exact or has too few models."""
        if self.is_exact or math.isnan(self.difference):
            return math.nan, math.nan
        first, later = (self._estimate_side(finding, error_rate) for finding in (self.first, self.later))
        value_range = _get_value_range(self.first.claim)
        if self.paired_sums is not None:
            below, above = compute_paired_margins(self.paired_sums, first, later, value_range, error_rate)
        else:  # without the rows, the correlation of shared models is unknown, and -1 is the worst case
            below, above = combine_margins(first, later, -1 if self.shares_models else 0)
        return max(self.difference - float(below), -value_range), min(self.difference + float(above), value_range)

    def _estimate_side(self, finding: Finding, error_rate: float) -> Estimate:
        if error_rate != ERROR_RATE:
            finding = compute_finding(self.experiment, finding.claim, finding.settings, error_rate)
        ends = (finding.rate, finding.rate) if finding.exact else (finding.low, finding.high)
        return Estimate(*np.array([finding.rate, *ends]))

    def is_significant(self, error_rate: float) -> bool:
        """Return whether the interval at `error_rate` excludes zero."""
        if self.is_exact:
            return not math.isclose(self.first.rate, self.later.rate, rel_tol=1e-12)
        low, high = self.compute_interval(error_rate)
        return low > 0 or high < 0

    def format_difference(self) -> str:
        """Format the difference with its 95% interval, such as `+0.46 points (+0.1 to +0.82, paired)`."""
        if math.isnan(self.difference):
            return "untested"
        in_points = is_fraction(self.first.claim)
        low, high = self.compute_interval()

        def format_signed(value: float, extra_digits: int) -> str:
            format_value = format_percent if in_points else format_plain_number
            return ("+" if value > 0 else "-" if value else "") + format_value(abs(value), extra_digits).rstrip("%")

        if math.isnan(low):
            digits, interval = 0, "exact" if self.is_exact else "no interval"
        else:
            digits = next((count for count in range(6) if format_signed(low, count) != format_signed(high, count)), 0)
            interval = f"{format_signed(low, digits)} to {format_signed(high, digits)}" + ", paired" * self.is_paired
        return f"{format_signed(self.difference, digits)}{' points' * in_points} ({interval})"


def _get_value_range(claim: Claim) -> float:
    if claim.kind != "measure":
        return 1.0
    return claim.bounds[1] - claim.bounds[0] if claim.bounds else math.inf


def compare_findings(matcher: RowMatcher, first: Finding, later: Finding, read_rows: bool = True) -> Comparison:
    """Compare two findings over disjoint sets of settings. Without `read_rows` the comparison is never paired."""
    shares_models = matcher.shares_models(first, later)
    sums = (
        matcher.compute_sums(first, later) if shares_models and read_rows and matcher.has_rows(first, later) else None
    )
    return Comparison(matcher.experiment, first, later, shares_models, sums)


@dataclass(frozen=True)
class ComparisonTable:
    """The comparisons along one axis. `label_columns` names the key values that identify each row."""

    claim: Claim
    label_columns: list[str]
    rows: list[tuple[list[Any], tuple[int, int], Comparison]]  # the labels, the two settings and their comparison

    @property
    def headers(self) -> list[str]:
        labels = [f"values.{name}" if name in _RESULT_COLUMNS else name for name in self.label_columns]
        return [*labels, *_RESULT_COLUMNS]

    def iter_rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield the cells under `headers`. A number that does not exist is None."""
        for labels, settings, comparison in self.rows:
            numbers = (
                comparison.first.rate,
                comparison.later.rate,
                comparison.difference,
                *comparison.compute_interval(),
            )
            sums = comparison.paired_sums
            counts = (int(sums.increased_count), int(sums.decreased_count)) if sums else (None, None)
            cells = (None if math.isnan(number) else number for number in numbers)
            yield (*labels, *settings, *cells, comparison.is_paired, comparison.is_exact, *counts)

    def to_dataframe(self) -> Any:
        import pandas as pd

        dtypes = dict.fromkeys(_FLOAT_COLUMNS, "float64") | dict.fromkeys(_COUNT_COLUMNS, "Int64")
        return pd.DataFrame(list(self.iter_rows()), columns=self.headers).astype(dtypes)


def _get_claim(experiment: ExperimentReader, name: str) -> Claim:
    claims = {claim.name: claim for claim in experiment.claims}
    if name not in claims:
        raise InputError(f"{experiment.name} has no claim {name!r}{format_suggestion(name, claims)}")
    return claims[name]


def _make_axis_error(experiment: ExperimentReader, key: str, axis_keys: Sequence[str]) -> InputError:
    if not axis_keys:
        return InputError(f"{experiment.name} has only one setting; give a key a list of values, and run it again")
    if key in experiment.settings[0]:
        return InputError(
            f"{key} has only one value in {experiment.name}; the keys that vary are {', '.join(axis_keys)}"
        )
    return InputError(f"{experiment.name} has no key {key!r}{format_suggestion(key, axis_keys)}")


def compare_along_axis(experiment: ExperimentReader, claim_name: str, key: str) -> ComparisonTable:
    """Compare each later level of the axis of `key` with its first level, for each combination of the other axes."""
    claim = _get_claim(experiment, claim_name)
    axes = [(keys, indices) for keys, levels, indices in experiment.compute_grid() if len(levels) > 1]
    axis = next((axis for axis in axes if key in axis[0]), None)
    if axis is None:
        raise _make_axis_error(experiment, key, [name for keys, _ in axes for name in keys])
    axis_keys, level_indices = axis
    other_keys = [name for keys, _ in axes if keys != axis_keys for name in keys]
    values = [setting.values for setting in experiment.record.settings]
    combinations: dict[tuple[Any, ...], list[int]] = {}
    for index, setting_values in enumerate(values):
        combinations.setdefault(tuple(map(setting_values.get, other_keys)), []).append(index)

    matcher, findings = RowMatcher(experiment), compute_findings_by_setting(experiment, claim)
    rows = []
    for combination, indices in combinations.items():
        first = next((index for index in indices if level_indices[index] == level_indices[0]), None)
        if first is None:
            skipped = format_number_ranges("setting", indices)
            logger.warning("note: %s left out: no setting has these values with the first value of %s", skipped, key)
            continue
        for later in (index for index in indices if index != first):
            labels = [*combination, *(values[index].get(name) for index in (first, later) for name in axis_keys)]
            rows.append((labels, (first, later), compare_findings(matcher, findings[first], findings[later])))
    if any(comparison.shares_models and not comparison.is_paired for _, _, comparison in rows):
        logger.warning('note: these settings share their models, but keep = "counts" stores no rows to pair them by')
    if not experiment.finished:
        logger.warning("note: %s is unfinished, so only its finished shards are counted", experiment.name)
    return ComparisonTable(claim, [*other_keys, *(f"first_{name}" for name in axis_keys), *axis_keys], rows)
