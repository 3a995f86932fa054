"""The plots of a report. Series are offset from each other, and differ in marker and line style as well as colour."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from pipeline.numerics.jit import Array
from pipeline.report.grid import format_value
from pipeline.results.intervals import Estimate
from pipeline.utils.text import format_percent, format_plain_number, format_si_number

_TEXT_COLOUR, _GRID_COLOUR = "#1b1b1b", "#e3e3e3"
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#555555", "#cc79a7", "#b07d00"]
_SERIES_STYLES = list(zip(_COLOURS, "os^Dvx", ["-", "--", "-.", ":"] * 2))
MAX_SERIES = len(_SERIES_STYLES)
CSS_COLOURS = {_TEXT_COLOUR: "currentColor", _GRID_COLOUR: "var(--border)"}
CSS_COLOURS |= {colour: f"var(--series{index})" for index, colour in enumerate(_COLOURS)}
_STYLE = dict.fromkeys(
    ["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], _TEXT_COLOUR
) | {
    "font.size": 10,
    "font.family": "sans-serif",
    "text.parse_math": False,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # skips the slow automatic title placement
    "grid.color": _GRID_COLOUR,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_WIDTH = 4.4  # all lengths are in inches
_BOTTOM_MARGIN = 0.53
_RIGHT_MARGIN = 0.3
_CHARACTER_WIDTH = 0.088
_LOG_SCALE_RATIO = 25  # values that differ by this factor get a logarithmic scale


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the matplotlib style of the report inside the block."""
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser has more fonts
        yield


def _format_power(exponent: float) -> str:
    return "10" + str(round(exponent)).translate(_SUPERSCRIPT) if round(exponent) else "1"


def _create_axes(
    height: float, left_margin: float, legend: Iterable[str] = (), title_height: float = 0
) -> tuple[Figure, Any]:
    """Create a figure with margins computed from the labels, which is several times faster than a layout engine."""
    figure_height = (
        _BOTTOM_MARGIN + height + title_height + 0.15 + 0.19 * sum(name.count("\n") + 1 for name in legend if name)
    )
    figure, width = Figure((_WIDTH, figure_height)), _WIDTH - left_margin - _RIGHT_MARGIN
    axes = figure.add_axes(
        (left_margin / _WIDTH, _BOTTOM_MARGIN / figure_height, width / _WIDTH, height / figure_height)
    )
    axes.xaxis.set_label_coords(0.5, -0.3 / height)
    axes.yaxis.set_label_coords((0.22 - left_margin) / width, 0.5)
    return figure, axes


class _Scale:
    """Maps values to axis positions. For a wide range of values it is logarithmic, with a separate position for 0."""

    def __init__(self, series: Sequence[Estimate], is_fraction: bool, references: Sequence[float]) -> None:
        rates = np.concatenate([*(estimate.rate for estimate in series), references])
        positive = rates[rates > 0]
        values = np.append(np.array(series, float), references)
        values = values[~np.isnan(values)]
        lowest, highest = min(values.min(), 0), values.max()
        self.logarithmic = bool(lowest == 0 and len(positive) and highest >= _LOG_SCALE_RATIO * positive.min())
        format_tick = format_percent if is_fraction else format_plain_number
        if self.logarithmic:
            min_positive = values[values > 0].min()  # includes interval ends, so no positive end is drawn at 0
            first, last = math.floor(math.log10(min_positive)), math.ceil(math.log10(highest))
            powers = range(last, first - 1, -math.ceil((last - first + 1) / 6))
            self.zero = first - max(0.6, (last - first) / 6)
            ticks = {float(power): format_tick(10.0**power) for power in powers} | {self.zero: format_tick(0)}
        else:
            positions = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(lowest, highest if highest > lowest else 1)
            ticks = {position: format_tick(float(f"{position:.12g}")) for position in positions}
        self.ticks = dict(sorted(ticks.items()))
        margin = 0.04 * (max(ticks) - min(ticks))
        self.limits = min(ticks) - margin, max(ticks) + margin

    def __call__(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.maximum(np.log10(values), self.zero) if self.logarithmic else values


def _select_ticks(ticks: dict[float, str], width: float) -> tuple[list[float], list[str]]:
    """Return the positions and labels of the ticks that fit into `width` without overlap, chosen greedily."""
    positions: list[float] = []
    labels: list[str] = []
    span = 1.12 * (max(ticks) - min(ticks))
    for position, label in ticks.items():
        if (
            not positions
            or abs(position - positions[-1]) / span * width >= _CHARACTER_WIDTH * (len(label) + len(labels[-1]) + 3) / 2
        ):
            positions.append(position)
            labels.append(label)
    return positions, labels


def _make_numeric_ticks(levels: Sequence[Any]) -> dict[float, str]:
    """Map the axis position of each level to its label."""
    if min(levels) <= 0 or max(levels) < _LOG_SCALE_RATIO * min(levels):
        return {level: format_value(level) for level in levels}
    positions = {math.log10(level): level for level in levels}
    return {x: _format_power(x) if x % 1 == 0 and abs(x) > 4 else format_value(level) for x, level in positions.items()}


def _draw_series(
    axes: Any, positions: Array, dodge_width: float, series: dict[str, Estimate], scale: _Scale, is_line_plot: bool
) -> None:
    """Offset the series within `dodge_width`. In a line plot `positions` are on the x axis, otherwise on the y axis."""
    for index, (name, estimate) in enumerate(series.items()):
        colour, marker, line = _SERIES_STYLES[index]
        rate, low, high = map(scale, estimate)
        shifted = positions + dodge_width * ((index + 0.5) / len(series) - 0.5)
        has_rate = ~np.isnan(rate)
        size = 4.5 if len(positions) <= 30 else 2
        style = {"color": colour, "marker": marker, "markersize": size, "linewidth": 1.1, "label": name}
        points = (shifted[has_rate], rate[has_rate]) if is_line_plot else (rate[has_rate], shifted[has_rate])
        axes.plot(*points, linestyle=line if is_line_plot else "none", **style)
        bar_positions = np.repeat(shifted, 3)
        ends = np.column_stack([low, high, np.full(len(shifted), np.nan)]).ravel()
        axes.plot(
            *((bar_positions, ends) if is_line_plot else (ends, bar_positions)), color=colour, linewidth=size / 3.5
        )


def _plot_categorical(
    axis: str, levels: Sequence[str], series: dict[str, Estimate], scale: _Scale, label: str, legend: list[str]
) -> Figure:
    """Plot one row for each level, so that the labels cannot overlap."""
    texts = [fill(level, 22) for level in levels]
    lines = [text.split("\n") for text in texts]
    row_height = max(0.17 * max(map(len, lines)) + 0.08, 0.11 * len(series) + 0.1)
    left_margin = 0.25 + _CHARACTER_WIDTH * max(len(line) for label_lines in lines for line in label_lines)
    height, title = max(row_height * len(levels), 0.7), fill(axis, 48)
    figure, axes = _create_axes(height, left_margin, legend, title_height=0.18 * (title.count("\n") + 1))
    _draw_series(axes, np.arange(len(levels), dtype=float), 0.75, series, scale, is_line_plot=False)
    axes.set_yticks(range(len(levels)), texts)
    axes.set_xticks(*_select_ticks(scale.ticks, _WIDTH - left_margin - _RIGHT_MARGIN))
    axes.set(xlabel=label, xlim=scale.limits, ylim=(len(levels) - 0.5, -0.5))
    axes.grid(axis="x")
    figure.text(0.02, (_BOTTOM_MARGIN + height + 0.08) / figure.get_figheight(), title, style="italic")
    return figure


def _plot_numeric(
    axis: str, levels: Sequence[Any], series: dict[str, Estimate], scale: _Scale, label: str, legend: list[str]
) -> Figure:
    left_margin = 0.45 + _CHARACTER_WIDTH * max(map(len, scale.ticks.values()))
    figure, axes = _create_axes(2.2, left_margin, legend)
    positions = np.array(list(ticks := _make_numeric_ticks(levels)), float)
    dodge_width = min(0.6 * np.diff(positions).min(), 0.025 * len(series) * np.ptp(positions))
    _draw_series(axes, positions, dodge_width, series, scale, is_line_plot=True)
    axes.set_xticks(*_select_ticks(ticks, _WIDTH - left_margin - _RIGHT_MARGIN))
    axes.set_yticks(list(scale.ticks), list(scale.ticks.values()))
    axes.set(xlabel=axis, ylabel=label, ylim=scale.limits)
    axes.grid(axis="y")
    return figure


def plot_rates(
    axis: str,
    levels: Sequence[Any],
    series: dict[str, Estimate],
    label: str,
    is_fraction: bool,
    references: Mapping[float, str] = {},
) -> Figure:
    """Plot rates and their intervals against one grid axis, whose `levels` are increasing numbers or strings.

    `references` maps the rates that get a dashed line to their labels.
    """
    scale = _Scale(list(series.values()), is_fraction, list(references))
    labelled_series = {fill(name, 50): estimate for name, estimate in series.items()}
    is_categorical = isinstance(levels[0], str)
    layout = _plot_categorical if is_categorical else _plot_numeric
    legend = [*labelled_series, *references.values()]
    figure = layout(axis, levels, labelled_series, scale, label + " (logarithmic)" * scale.logarithmic, legend)
    draw_line = figure.axes[0].axvline if is_categorical else figure.axes[0].axhline
    for index, (rate, name) in enumerate(references.items()):
        dashes = 3 + 4 * index, 3
        draw_line(float(scale(np.array(rate))), color=_TEXT_COLOUR, linewidth=0.9, dashes=dashes, label=name)
    if any(legend):
        figure.legend(loc="upper left", bbox_to_anchor=(0.01, 1), labelspacing=0.35, borderaxespad=0, borderpad=0.2)
    return figure


def plot_gaps(counts: Array) -> Figure:
    """Plot a histogram. `counts[d]` counts the gaps from 10^-(d+1) to 10^-d, and the last entry all smaller ones."""
    figure, axes = _create_axes(2.2, 0.9)
    decades = int(np.flatnonzero(counts)[-1]) + 1
    bar_counts, underflow_count = counts[:-1][:decades], counts[-1]
    axes.bar(-np.arange(len(bar_counts)) - 0.5, bar_counts, 0.92, color=_COLOURS[0])
    step = 3 if decades > 8 else 2 if decades > 5 else 1
    ticks: dict[float, str] = {
        -decade: _format_power(-decade) for decade in range(0, min(len(bar_counts), 12) + 1, step)
    }
    if underflow_count:  # a separate bar, because it spans many decades
        axes.bar(-15.5, underflow_count, 0.92, color=_COLOURS[1])
        ticks[-15.5] = "<" + _format_power(-14)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(yscale="log", xlabel="gap (total variation distance)", ylabel="statements (logarithmic)", ylim=(0.7, None))
    axes.yaxis.set_major_formatter(lambda value, _: format_si_number(value).strip())
    axes.yaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y")
    return figure
