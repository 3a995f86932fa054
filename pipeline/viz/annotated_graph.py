"""The content of a drawing, independent of its layout and file format."""

from dataclasses import dataclass

from pipeline.errors import InputError, TooLarge

MAX_NODES = 2_000
MAX_EDGES = 4_000

Edge = tuple[str, str]


@dataclass(frozen=True)
class AnnotatedGraph:
    """A graph with directed and undirected edges, and the result of Bayes-ball for a statement.

    Attributes
    ----------
    nodes
        The node names.
    directed_edges, undirected_edges
        Pairs of node names. A directed edge is (parent, child).
    x, y, observed
        The nodes on the two sides of the statement, and the nodes that are given.
    active_edges
        The edges that the ball traverses, written as in `directed_edges` or `undirected_edges`.
    blocked_steps
        Pairs of a node that the ball reaches and a neighbour that it never reaches.
    caption
        The text below the graph.
    """

    nodes: tuple[str, ...]
    directed_edges: tuple[Edge, ...] = ()
    undirected_edges: tuple[Edge, ...] = ()
    x: tuple[str, ...] = ()
    y: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()
    active_edges: frozenset[Edge] = frozenset()
    blocked_steps: frozenset[Edge] = frozenset()
    caption: str = ""

    def __post_init__(self) -> None:
        if not self.nodes:
            raise InputError("a graph without nodes cannot be drawn")
        if len(self.nodes) > MAX_NODES or len(self.edges) > MAX_EDGES:
            raise TooLarge(
                f"the graph has {len(self.nodes):,} nodes and {len(self.edges):,} edges, but a drawing is limited to "
                f"{MAX_NODES:,} nodes and {MAX_EDGES:,} edges; draw a subgraph"
            )

    @property
    def edges(self) -> tuple[Edge, ...]:
        """The directed edges, followed by the undirected edges."""
        return self.directed_edges + self.undirected_edges
