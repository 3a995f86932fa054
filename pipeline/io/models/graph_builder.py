"""Collect the nodes and edges of a graph file into a DAG."""

from collections.abc import Collection
from itertools import product

from pipeline.errors import InputError
from pipeline.graphs.dag import Dag
from pipeline.utils.limits import check_memory_limit
from pipeline.variables.frame import validate_names

_BYTES_PER_EDGE = 200
_HINTS = {"<->": "give the hidden cause a node, as in {left} <- U -> {right}", "--": "give it a direction"}
_DEFAULT_HINT = "choose one DAG of its equivalence class"


def check_edge_count(edge_count: int) -> None:
    """Raise TooLarge if a graph with `edge_count` edges would exceed the memory limit."""
    check_memory_limit(_BYTES_PER_EDGE * edge_count, "the edges of the graph")


class GraphBuilder:
    """A DAG under construction. Nodes and edges keep the order in which they are added."""

    def __init__(self) -> None:
        self._nodes: dict[str, None] = {}
        self._edges: list[tuple[str, str]] = []

    def add_node(self, name: str) -> None:
        """Add a node unless it exists."""
        self._nodes[name] = None

    def add_edges(self, left_nodes: Collection[str], arrow: str, right_nodes: Collection[str]) -> None:
        """Add an edge between each left node and each right node. Any `arrow` but `->` and `<-` is an error."""
        check_edge_count(len(self._edges) + len(left_nodes) * len(right_nodes))
        for left, right in product(left_nodes, right_nodes):
            if arrow not in ("->", "<-"):
                hint = _HINTS.get(arrow, _DEFAULT_HINT).format(left=left, right=right)
                raise InputError(f"a DAG cannot have the edge {left} {arrow} {right}; {hint}")
            self._edges.append((left, right) if arrow == "->" else (right, left))

    def build(self) -> Dag:
        """Validate the node names and return the DAG."""
        if not self._nodes:
            raise InputError("the graph has no nodes")
        return Dag(self._edges, validate_names(self._nodes, "the nodes"))
