"""Partially directed graphs, which stand for Markov equivalence classes of DAGs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.graphs.batch import Dags
from pipeline.graphs.cpdag_kernels import CONFLICT, DIRECTION_BITS, FORWARD, UNDIRECTED, label_compelled_edges
from pipeline.graphs.dag import Dag, Graph, render_graph
from pipeline.numerics.jit import Array
from pipeline.utils.arguments import INTEGER, ITERABLE, ArgumentType, validate_argument, validate_arguments
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.limits import check_memory_limit
from pipeline.utils.notebook import Html
from pipeline.utils.text import pluralize
from pipeline.variables.statement import Statement, quote_name
from pipeline.viz.picture import Picture

Edge = tuple[str, str]
_MAX_REPR_EDGES = 20


@hide_attributes("build_picture", "from_edge_types")
@dataclass(frozen=True, repr=False)
class Cpdag:
    """A graph with directed and undirected edges and no directed cycle, as `learn_structure` returns it.

    Without conflicts it is a completed partially directed acyclic graph (CPDAG): an edge is directed if it has the same
    direction in all DAGs with the same independences. Equality compares the nodes and the edges.

    Attributes
    ----------
    nodes : tuple of str
        The nodes, sorted by name.
    directed : list of (parent, child)
    undirected : list of (str, str)
    conflicting : list of (str, str)
        The undirected edges whose orientations contradicted each other.
    null_verdicts : int
        The number of statements without a verdict that could have removed an edge or a collider.
    """

    nodes: tuple[str, ...]
    directed: list[Edge]
    undirected: list[Edge]
    conflicting: list[Edge] = field(default_factory=list, compare=False)
    null_verdicts: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        for name in "nodes", "directed", "undirected", "conflicting":
            validate_argument(name, getattr(self, name), ITERABLE)
        validate_argument("null_verdicts", self.null_verdicts, INTEGER)

    @classmethod
    def from_edge_types(cls, names: Sequence[str], edge_types: Array, null_verdicts: int = 0) -> "Cpdag":
        """Create a Cpdag from node `names` and a (nodes, nodes) matrix of `run_pc` or `compute_cpdags`."""
        pairs, present_types = np.argwhere(edge_types).tolist(), edge_types[edge_types > 0].tolist()
        entries = sorted((names[a], names[b], edge_type) for (a, b), edge_type in zip(pairs, present_types))
        directed = [(a, b) for a, b, edge_type in entries if edge_type == FORWARD]
        undirected = [(a, b) for a, b, edge_type in entries if a < b and edge_type in (UNDIRECTED, CONFLICT)]
        conflicting = [(a, b) for a, b, edge_type in entries if a < b and edge_type == CONFLICT]
        return cls(tuple(sorted(names)), directed, undirected, conflicting, null_verdicts)

    @classmethod
    @validate_arguments(graph=ArgumentType("a Dag", ("separated",)))
    def from_graph(cls, graph: Graph) -> "Cpdag":
        """Compute the equivalence class of a graph.

        Parameters
        ----------
        graph : Dag
            For a model, pass `model.graph`. The edges of an undirected graph stay undirected.

        Returns
        -------
        Cpdag

        Examples
        --------
        >>> Cpdag.from_graph(Dag([("a", "b"), ("b", "d"), ("c", "d")]))
        Cpdag(4 nodes: b -> d, c -> d, a -- b)
        """
        return cls.from_edge_types(graph.nodes, compute_cpdags(graph.batch)[0])

    @property
    def conflicts(self) -> int:
        """The number of edges in `conflicting`."""
        return len(self.conflicting)

    @cached_property
    def graph(self) -> Dag:
        """A DAG that orients the undirected edges, if possible without creating an unshielded collider."""
        # Dor and Tarsi (1992): find a node without children whose edges can all point to it without a new collider.
        # Orient them, remove the node, and repeat.
        neighbours: dict[str, set[str]] = {node: set() for node in self.nodes}
        parents: dict[str, set[str]] = {node: set() for node in self.nodes}
        for a, b in self.directed + self.undirected:
            neighbours[a].add(b)
            neighbours[b].add(a)
        for parent, child in self.directed:
            parents[child].add(parent)

        def count_new_colliders(node: str) -> int:
            return sum(len(neighbours[node] - neighbours[other]) - 1 for other in neighbours[node] - parents[node])

        edges: list[Edge] = []
        while neighbours:
            sinks = [node for node in reversed(neighbours) if not any(node in parents[v] for v in neighbours[node])]
            sink = next((node for node in sinks if not count_new_colliders(node)), None)
            sink = sink or min(sinks, key=count_new_colliders)
            for neighbour in neighbours.pop(sink):
                neighbours[neighbour].remove(sink)
                edges.append((neighbour, sink))
        return Dag(sorted(edges), self.nodes)

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `--json` prints. It has the key `null_verdicts` only if there are any."""
        edges = {"directed": list(map(list, self.directed)), "undirected": list(map(list, self.undirected))}
        counts = {"conflicts": self.conflicts} | ({"null_verdicts": self.null_verdicts} if self.null_verdicts else {})
        return {**edges, **counts}

    def format_edges(self) -> list[str]:
        """Return a text for each edge, such as "a -> b", "a -- b" or "a -- b (conflict)"."""
        labels = dict.fromkeys(self.conflicting, " (conflict)")
        texts = [f"{quote_name(a)} -> {quote_name(b)}" for a, b in self.directed]
        return texts + [f"{quote_name(a)} -- {quote_name(b)}{labels.get((a, b), '')}" for a, b in self.undirected]

    def format_summary(self) -> str:
        """Return one line with the numbers of nodes, edges, conflicts and null verdicts."""
        summary = (
            f"{pluralize(len(self.nodes), 'node')}, {pluralize(len(self.directed), 'directed edge')}, "
            f"{pluralize(len(self.undirected), 'undirected edge')}, {pluralize(self.conflicts, 'conflict')}"
        )
        if self.null_verdicts:
            summary += f"; {pluralize(self.null_verdicts, 'null verdict')} counted as dependent"
        return summary

    @validate_arguments()
    def build_picture(self, statement: Statement | str | None = None) -> Picture:
        """Build the picture that `pipeline.draw` renders. A statement needs a DAG, so it is drawn on `graph`."""
        if statement is not None:
            return self.graph.build_picture(statement)
        return Picture(self.nodes, tuple(self.directed), tuple(self.undirected))

    def _repr_html_(self) -> Html:
        return render_graph(self, len(self.directed) + len(self.undirected))

    def __repr__(self) -> str:
        texts = self.format_edges()
        ellipsis = ", …" if len(texts) > _MAX_REPR_EDGES else ""
        return f"Cpdag({len(self.nodes):,} nodes: {', '.join(texts[:_MAX_REPR_EDGES])}{ellipsis})"


def compute_cpdags(dags: Dags) -> Array:
    """Compute the CPDAG of each graph of a batch.

    Parameters
    ----------
    dags : Dags
        If the graphs are undirected, all their edges stay undirected.

    Returns
    -------
    (models, nodes, nodes) uint8
        At [m, a, b]: 0 for no edge, 1 for a — b, 2 for a → b and 3 for a ← b.

    Examples
    --------
    >>> compute_cpdags(Dag([("a", "b"), ("b", "c")]).batch).tolist()
    [[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]
    """
    check_memory_limit(2 * len(dags) * dags.nodes**2, f"the adjacency matrix of {dags.nodes:,} nodes")
    edge_types = np.zeros((len(dags), dags.nodes, dags.nodes), np.uint8)
    label_compelled_edges(dags.starts, dags.parents, edge_types)
    if dags.visible == dags.nodes:
        return edge_types
    is_in_clique = edge_types[:, : dags.visible, dags.visible :] > 0
    is_adjacent = (is_in_clique @ is_in_clique.swapaxes(1, 2)) & ~np.eye(dags.visible, dtype=bool)
    return is_adjacent * np.uint8(UNDIRECTED)


def compute_hamming_distances(edge_types: Array, other_edge_types: Array) -> Array:
    """Compute the structural Hamming distance: the number of pairs of nodes whose edge or direction differs.

    Parameters
    ----------
    edge_types, other_edge_types : (models, nodes, nodes) uint8
        Graphs from `compute_cpdags` or `run_pc`. A conflict counts as an undirected edge.

    Returns
    -------
    (models,) int64

    Examples
    --------
    >>> chain, collider = Dag([("a", "b"), ("b", "c")]), Dag([("a", "b"), ("c", "b")])
    >>> compute_hamming_distances(compute_cpdags(chain.batch), compute_cpdags(collider.batch)).tolist()
    [2]
    """
    return np.count_nonzero((edge_types ^ other_edge_types) & DIRECTION_BITS, axis=(1, 2)) // 2
