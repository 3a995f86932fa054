"""Choose the figures of a report, and render them as inline SVG and optionally as files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from pipeline.report import plots
from pipeline.report.grid import Axis
from pipeline.report.sentences import describe_claim
from pipeline.report.variation import ClaimVariation
from pipeline.results.findings import is_fraction
from pipeline.results.intervals import Estimate
from pipeline.results.reader import ExperimentReader
from pipeline.utils.text import join_with_and
from pipeline.viz.picture import Picture
from pipeline.viz.rendering import render_figure, render_inline_svg

_MAX_CATEGORIES = 30  # levels of a non-numeric axis
_MAX_REFERENCE_LINES = 4


class InlineFigure(NamedTuple):
    """A figure on the page. Without `svg`, the caption says why there is none."""

    name: str
    caption: str
    svg: Markup | None


@dataclass
class FigureRenderer:
    """Renders figures. If `file_format` is set, `files` collects the content of a file for each."""

    file_format: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)

    def add(self, name: str, figure: Figure | Picture, caption: str) -> InlineFigure:
        svg = figure.svg() if isinstance(figure, Picture) else render_inline_svg(figure, plots.CSS_COLOURS)
        if self.file_format:
            canvas = figure.figure() if isinstance(figure, Picture) else figure
            canvas.set_facecolor("white")
            self.files[f"{name.replace('/', '-')}.{self.file_format}"] = render_figure(canvas, self.file_format)
        return InlineFigure(name, caption, Markup(svg))


def _choose_plot_axes(variation: ClaimVariation) -> Iterator[tuple[Axis, ...]]:
    """Yield the main axis and optional series axis of each plot, largest effect first. Each axis occurs once."""
    axes = [effect.axis for effect in variation.effects]
    for axis in variation.grid.axes:  # an unfinished or irregular grid may have an axis with no comparable levels
        if axis not in axes and sum(axis.has_effect(level) for (level,) in variation.group_settings(axis)) > 1:
            axes.append(axis)
    while axes:
        main_axis = axes.pop(0)
        candidates = [axis for axis in axes if len(axis.levels) <= plots.MAX_SERIES]
        if not candidates:
            yield (main_axis,)
            continue
        axes.remove(series_axis := candidates[0])
        is_preferred = not main_axis.is_numeric or len(series_axis.levels) > len(main_axis.levels)
        should_swap = series_axis.is_numeric and is_preferred and len(main_axis.levels) <= plots.MAX_SERIES
        yield (series_axis, main_axis) if should_swap else (main_axis, series_axis)


def _list_references(variation: ClaimVariation) -> dict[float, str]:
    """Map each nominal rate of a claim to its label. Return nothing if there are too many to draw."""
    if not (check := variation.nominal_check):
        return {}
    rates = sorted(set(check.nominal_rates.values()))
    return {rate: f"level {check.format_label(rate)}" for rate in rates} if len(rates) <= _MAX_REFERENCE_LINES else {}


def render_claim_figures(variation: ClaimVariation, renderer: FigureRenderer) -> Iterator[InlineFigure]:
    """Yield the plots of a claim. There are none if its rate is the same in every setting."""
    claim = variation.pooled.claim
    for plot_axes in _choose_plot_axes(variation) if variation.varies else ():
        main_axis, groups = plot_axes[0], variation.group_settings(*plot_axes)
        name = f"{variation.experiment.name}-{claim.name}-by-{'-'.join(main_axis.keys)}"
        row_by_level = {level: row for row, level in enumerate(sorted({key[0] for key in groups}))}
        if not main_axis.is_numeric and len(row_by_level) > _MAX_CATEGORIES:
            yield InlineFigure(
                name, f"No figure by {main_axis.name}: its {len(row_by_level):,} values would not be readable.", None
            )
            continue
        series: dict[str, Estimate] = {}
        for key in sorted(groups, key=lambda key: key[::-1]):
            label = plot_axes[1].format_equation(key[1]) if plot_axes[1:] else ""
            finding = variation.pool_settings(groups[key])
            estimate = series.setdefault(label, Estimate(*np.full((3, len(row_by_level)), np.nan)))
            for array, value in zip(estimate, (finding.rate, finding.low, finding.high)):
                array[row_by_level[key[0]]] = value
        levels = [
            main_axis.levels[level][0] if main_axis.is_numeric else main_axis.format_label(level)
            for level in row_by_level
        ]
        figure = plots.plot_rates(
            main_axis.name,
            levels,
            series,
            "mean" if claim.kind == "measure" else "rate",
            is_fraction(claim),
            _list_references(variation),
        )
        has_intervals = any(np.isfinite(estimate.low).any() for estimate in series.values())
        axes = join_with_and([axis.name for axis in plot_axes])
        caption = f"“{describe_claim(claim)}” by {axes}{variation.describe_pooled_axes(groups.values())}."
        yield renderer.add(name, figure, caption + " Bars are 95% intervals." * has_intervals)


def render_gap_figure(experiment: ExperimentReader, renderer: FigureRenderer) -> InlineFigure | None:
    """Return the histogram of the gaps, or None if no statement has a gap."""
    if not (counts := np.array([experiment.total.gaps[str(decade)] for decade in range(15)])).any():
        return None
    pooled = ", pooled over all settings" * (len(experiment.settings) > 1)
    caption = f"The gaps of the dependent statements{pooled}. A tolerance would mistake those below it for zero."
    return renderer.add(f"{experiment.name}-gaps", plots.plot_gaps(counts), caption)
