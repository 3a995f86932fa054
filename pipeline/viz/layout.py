"""Lay out a graph with Graphviz's `dot` algorithm. Lengths are in points, and y grows downward."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from matplotlib.bezier import BezierSegment
from pygraphviz import AGraph  # type: ignore[import-untyped, unused-ignore]

from pipeline.errors import TooLarge
from pipeline.utils.graphviz import use_graphviz
from pipeline.viz.geometry import CORNER_RADIUS, Points, clip_start

MAX_SKIPPED_LAYERS = 20_000  # Summed over all edges. An edge skips the layers of nodes between its two ends.
POINTS_PER_INCH = 72
_NODE_PADDING = 3.0  # Graphviz lets an edge touch the bounding box of a node.
_GRAPH_ATTRIBUTES = {"nodesep": 16 / POINTS_PER_INCH, "ranksep": 32 / POINTS_PER_INCH, "pack": 14, "packmode": "graph"}
# Edges run from center to center, because this package clips them at the node outlines and adds the arrowheads.
_EDGE_ATTRIBUTES = {"dir": "none", "headclip": "false", "tailclip": "false"}
# These bound the iterations of the slow phases, which would otherwise take many minutes on a large graph.
_LARGE_GRAPH_ATTRIBUTES = {"nslimit": 1, "mclimit": 0.2, "packmode": "array_t"}
_LARGE_GRAPH_SIZE = 300  # Nodes plus skipped layers.
_MAX_HEIGHT_TO_WIDTH = 1.7  # A taller layout is drawn from left to right instead,
_MAX_ELONGATION_FACTOR = 2.5  # unless that multiplies the ratio of its long side to its short side by this factor.
_CURVE_PARAMETERS = np.linspace(0, 1, 17)[1:]

Edges = Sequence[tuple[int, int]]


class Layout(NamedTuple):
    """The geometry of a drawing.

    `centers` and `half_sizes` have shape (node count, 2). `polylines` has one entry for each edge, which runs from
    the border of its first node to the border of its second.
    """

    centers: Points
    half_sizes: Points
    polylines: list[Points]

    @property
    def bounds(self) -> tuple[Points, Points]:
        """The top left and the bottom right corner of the bounding box."""
        points = np.vstack([self.centers - self.half_sizes, self.centers + self.half_sizes, *self.polylines])
        return points.min(axis=0), points.max(axis=0)

    @property
    def height_to_width(self) -> float:
        top_left, bottom_right = self.bounds
        width, height = bottom_right - top_left
        return height / width


def compute_layout(half_sizes: Points, directed_edges: Edges, undirected_edges: Edges = ()) -> Layout:
    """Position nodes whose half widths and half heights are `half_sizes`, of shape (node count, 2).

    The polylines of the directed edges precede those of the undirected edges.
    """
    oriented_edges = _orient_edges(len(half_sizes), directed_edges, undirected_edges)
    edges = [*directed_edges, *oriented_edges]
    skipped_layer_count = _count_skipped_layers(half_sizes, edges)
    if skipped_layer_count > MAX_SKIPPED_LAYERS:
        raise TooLarge(
            f"the graph is too dense to draw: its edges skip {skipped_layer_count:,} layers in total, "
            f"and the limit is {MAX_SKIPPED_LAYERS:,}; draw a subgraph"
        )

    is_large = len(half_sizes) + skipped_layer_count > _LARGE_GRAPH_SIZE
    attributes = _GRAPH_ATTRIBUTES | (_LARGE_GRAPH_ATTRIBUTES if is_large else {})
    layout = _run_layout(half_sizes, edges, attributes)
    if layout.height_to_width > _MAX_HEIGHT_TO_WIDTH:
        horizontal_layout = _run_layout(half_sizes, edges, attributes | {"rankdir": "LR"})
        if 1 / horizontal_layout.height_to_width < _MAX_ELONGATION_FACTOR * layout.height_to_width:
            layout = horizontal_layout

    for index, edge in enumerate(undirected_edges, len(directed_edges)):
        if edge != edges[index]:
            layout.polylines[index] = layout.polylines[index][::-1]
    return layout


def _orient_edges(node_count: int, directed_edges: Edges, undirected_edges: Edges) -> list[tuple[int, int]]:
    """Orient the undirected edges without creating a cycle, which `dot` might break by reversing a directed edge."""
    sorter = TopologicalSorter({node: list[int]() for node in range(node_count)})
    for tail, head in directed_edges:
        sorter.add(head, tail)
    try:
        ranks = {node: rank for rank, node in enumerate(sorter.static_order())}
    except CycleError:
        return list(undirected_edges)
    return [(first, second) if ranks[first] < ranks[second] else (second, first) for first, second in undirected_edges]


def _build_graph(half_sizes: Points, edges: Edges, attributes: dict[str, Any]) -> Any:
    """Return a Graphviz graph with unlabelled nodes of fixed size, so that no font affects the layout."""
    graph = AGraph(directed=True, strict=False, **attributes)
    graph.node_attr.update(label="", fixedsize="true")
    graph.edge_attr.update(_EDGE_ATTRIBUTES)
    for node, half_size in enumerate(half_sizes):
        width, height = 2 * (half_size + _NODE_PADDING) / POINTS_PER_INCH
        shape = "circle" if (half_size == CORNER_RADIUS).all() else "box"
        graph.add_node(node, width=f"{width:.4f}", height=f"{height:.4f}", shape=shape)
    for index, (tail, head) in enumerate(edges):
        graph.add_edge(tail, head, key=str(index))
    return graph


def _count_skipped_layers(half_sizes: Points, edges: Edges) -> int:
    """Run only the first phase of `dot`, which assigns layers. The cost of the others grows with the result."""
    with use_graphviz():
        graph = _build_graph(half_sizes, edges, {"phase": 1})
        graph.layout("dot")
        layers = [int(graph.get_node(node).attr["rank"]) for node in range(len(half_sizes))]
        graph.close()
    return sum(abs(layers[head] - layers[tail]) - 1 for tail, head in edges)


def _run_layout(half_sizes: Points, edges: Edges, attributes: dict[str, Any]) -> Layout:
    with use_graphviz():
        graph = _build_graph(half_sizes, edges, attributes)
        graph.layout("dot")
        centers = np.vstack([_parse_points(graph.get_node(node).attr["pos"]) for node in range(len(half_sizes))])
        splines = [graph.get_edge(tail, head, str(index)).attr["pos"] for index, (tail, head) in enumerate(edges)]
        graph.close()

    polylines = []
    for (tail, head), spline in zip(edges, splines):
        # If Graphviz fails to route an edge, a straight line is better than a missing edge.
        polyline = _sample_spline(_parse_points(spline)) if spline else centers[[tail, head]]
        polyline = clip_start(polyline, centers[tail], half_sizes[tail])
        polylines.append(clip_start(polyline[::-1], centers[head], half_sizes[head])[::-1])
    return Layout(centers, half_sizes, polylines)


def _parse_points(text: str) -> Points:
    """Parse a `pos` attribute such as "1,2 3,4". In Graphviz, y grows upward."""
    return np.array([point.split(",") for point in text.split()], float) * [1, -1]


def _sample_spline(control_points: Points) -> Points:
    """Approximate a chain of cubic Bézier curves by a polyline."""
    curves = (BezierSegment(control_points[start : start + 4]) for start in range(0, len(control_points) - 1, 3))
    return np.vstack([control_points[:1], *(curve(_CURVE_PARAMETERS) for curve in curves)])
