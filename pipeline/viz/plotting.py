"""Plot an annotated graph with matplotlib. One data unit is one point. No annotation depends on colour alone."""

import textwrap
import unicodedata
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from pipeline.viz.annotated_graph import AnnotatedGraph, Edge
from pipeline.viz.geometry import CORNER_RADIUS, Points, compute_outline, interpolate_points, trim_start
from pipeline.viz.layout import POINTS_PER_INCH, Layout, compute_layout

_FOREGROUND_COLOR = "#222222"
_OBSERVED_COLOR = "#808080"
_BALL_COLOR = "#d55e00"
CSS_COLORS = {_FOREGROUND_COLOR: "currentColor", _BALL_COLOR: f"var(--ball, {_BALL_COLOR})"}
_FONT = FontProperties(family=["DejaVu Sans", "sans-serif"], size=11)
_LINE_HEIGHT = 13.5
_LABEL_PADDING = 6.0
_MARGIN = 8.0
_CAPTION_GAP = 12.0
_DOUBLE_BORDER_GAP = 3.0
_ARROWHEAD_LENGTH = 8.0
_STOP_BAR_DISTANCE = 7.0


@lru_cache(maxsize=4096)
def _measure_character(character: str) -> float:
    """Return the width of a character."""
    if unicodedata.east_asian_width(character) in "WF":  # A browser takes it from another font, at full width.
        return _FONT.get_size_in_points()
    with warnings.catch_warnings(action="ignore"):
        return text_to_path.get_text_width_height_descent(character, _FONT, False)[0]


def _measure_half_size(lines: list[str]) -> Points:
    width = max(sum(map(_measure_character, line)) for line in lines)
    return np.array([width, _LINE_HEIGHT * len(lines)]) / 2


def _wrap_label(name: str) -> list[str]:
    return textwrap.wrap(name, 22, max_lines=4, placeholder="…") or [""]


def layout_graph(graph: AnnotatedGraph) -> Layout:
    """Size each node to fit its name, and compute the layout. It does not depend on the statement."""
    half_sizes = np.array([_measure_half_size(_wrap_label(name)) for name in graph.nodes]) + _LABEL_PADDING
    half_sizes[:, 0] += 2 * (half_sizes[:, 0] > CORNER_RADIUS + 1)
    half_sizes[half_sizes <= CORNER_RADIUS + 1] = CORNER_RADIUS  # A short name gets a circle.
    node_index = {name: index for index, name in enumerate(graph.nodes)}
    edges = [(node_index[first], node_index[second]) for first, second in graph.edges]
    directed_count = len(graph.directed_edges)
    return compute_layout(half_sizes, edges[:directed_count], edges[directed_count:])


def plot_graph(graph: AnnotatedGraph) -> Figure:
    """Return a new figure that is just large enough for the graph and its caption."""
    layout = layout_graph(graph)
    top_left, bottom_right = layout.bounds
    with style.context("default"):
        artists: list[Artist] = []
        caption_columns = max(50, int((bottom_right[0] - top_left[0]) / 7))
        if caption_lines := textwrap.wrap(graph.caption, caption_columns):
            half_size = _measure_half_size(caption_lines)
            center = np.array([(top_left[0] + bottom_right[0]) / 2, bottom_right[1] + _CAPTION_GAP + half_size[1]])
            top_left = np.minimum(top_left, center - half_size)
            bottom_right = np.maximum(bottom_right, center + half_size)
            artists += _make_text(caption_lines, center)
        for index, (edge, polyline) in enumerate(zip(graph.edges, layout.polylines)):
            artists += _make_edge(graph, edge, polyline, is_directed=index < len(graph.directed_edges))
        for name, center, half_size in zip(graph.nodes, layout.centers, layout.half_sizes):
            artists += _make_node(graph, name, center, half_size)

        left, top = top_left - _MARGIN
        right, bottom = bottom_right + _MARGIN
        figure = Figure(((right - left) / POINTS_PER_INCH, (bottom - top) / POINTS_PER_INCH))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
        axes.set_axis_off()
        for artist in artists:
            axes.add_artist(artist).set_clip_on(False)
    return figure


def _make_text(lines: list[str], center: Points) -> list[Artist]:
    baseline = center[1] - _LINE_HEIGHT * (len(lines) - 1) / 2 + 0.35 * _FONT.get_size_in_points()
    options: dict[str, Any] = {"color": _FOREGROUND_COLOR, "fontproperties": _FONT, "ha": "center", "parse_math": False}
    return [Text(center[0], baseline + _LINE_HEIGHT * index, line, **options) for index, line in enumerate(lines)]


def _make_node(graph: AnnotatedGraph, name: str, center: Points, half_size: Points) -> list[Artist]:
    """Return a node's border and label. The border is thick for x and double for y; an observed node is shaded."""

    def make_border(outset: float, **options: Any) -> Artist:
        outline = compute_outline(center, half_size, outset)
        return Polygon(outline, edgecolor=_FOREGROUND_COLOR, joinstyle="round", zorder=2, **options)

    fill_color = (_OBSERVED_COLOR, 0.45) if name in graph.observed else "none"
    borders = [make_border(0, facecolor=fill_color, linewidth=2.6 if name in graph.x else 1)]
    if name in graph.y:
        borders.append(make_border(_DOUBLE_BORDER_GAP, facecolor="none", linewidth=1))
    return borders + _make_text(_wrap_label(name), center)


def _make_edge(graph: AnnotatedGraph, edge: Edge, polyline: Points, is_directed: bool) -> list[Artist]:
    """Return an edge's line, arrowhead and stop bar. An edge that the ball traverses is thick."""
    for name in edge:  # Trim both ends; the two reversals restore the direction.
        polyline = trim_start(polyline, 0.5 + (_DOUBLE_BORDER_GAP if name in graph.y else 0))[::-1]

    artists: list[Artist] = []
    head_bar_distance = _STOP_BAR_DISTANCE + (_ARROWHEAD_LENGTH if is_directed else 0)
    for step, points, distance in (
        (edge, polyline, _STOP_BAR_DISTANCE),
        (edge[::-1], polyline[::-1], head_bar_distance),
    ):
        if step in graph.blocked_steps:
            bar = _compute_perpendicular(points, distance, half_width=5.5)
            artists.append(_make_line(bar, _BALL_COLOR, width=2.6, zorder=2.5))

    color, width, zorder = (_BALL_COLOR, 2.4, 1.5) if edge in graph.active_edges else (_FOREGROUND_COLOR, 1.0, 1.0)
    if is_directed:
        base = _compute_perpendicular(polyline[::-1], _ARROWHEAD_LENGTH, half_width=2.2 + width)
        artists.append(Polygon(np.vstack([polyline[-1], base]), facecolor=color, edgecolor="none", zorder=zorder))
        polyline = trim_start(polyline[::-1], _ARROWHEAD_LENGTH - 1)
    return [*artists, _make_line(polyline, color, width, zorder)]


def _make_line(points: Points, color: str, width: float, zorder: float) -> Artist:
    return PathPatch(Path(points), fill=False, edgecolor=color, linewidth=width, zorder=zorder, joinstyle="round")


def _compute_perpendicular(polyline: Points, distance: float, half_width: float) -> Points:
    """Return the two ends of a segment that crosses a polyline at `distance` from its start."""
    previous_point, point = interpolate_points(polyline, [distance - 4, distance])
    tangent = point - previous_point
    normal = tangent[::-1] * [1, -1] / np.linalg.norm(tangent)
    return point + half_width * np.array([normal, -normal])
