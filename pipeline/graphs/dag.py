"""A single graph with named nodes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, compress, pairwise
from typing import Any, NoReturn

import numpy as np

from pipeline.errors import InputError
from pipeline.graphs.ball_kernels import build_adjacency, run_bayes_ball
from pipeline.graphs.batch import Dags
from pipeline.numerics.jit import Array
from pipeline.utils.arguments import NAMES, STATEMENT_OR_NAMES, diagnose_failure, validate_arguments
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.notebook import Html, render_table, stack_vertically
from pipeline.variables.batch import enumerate_statements
from pipeline.variables.checking import StatementSelection, VerdictIterator, check_selection, make_statement
from pipeline.variables.frame import (
    get_variable_indices,
    normalize_name,
    normalize_names,
    validate_names,
    validate_ordered,
)
from pipeline.variables.statement import Statement
from pipeline.viz.picture import Picture

_NO_PREDECESSORS = np.empty(0, np.int32)
_MAX_DRAWN_NODES = 100  # a notebook shows a larger graph as text


@dataclass(frozen=True, slots=True)
class GraphVerdict:
    """Whether a statement is separated in a graph.

    Attributes
    ----------
    statement : Statement
    separated : bool
    """

    statement: Statement
    separated: bool

    def __bool__(self) -> NoReturn:
        raise TypeError("a verdict is neither true nor false; use its field .separated")

    def as_dict(self) -> dict[str, Any]:
        """Return the record that `--json` prints."""
        return self.statement.as_dict() | {"separated": self.separated}

    def _repr_html_(self) -> Html:
        return render_table(["statement", "separated"], [[self.statement, self.separated]])


def render_graph(graph: Any, edge_count: int) -> Html:
    """Render a `Graph` or a `Cpdag` for a notebook: as a drawing if it is small, and otherwise as text."""
    is_small = 0 < len(graph.nodes) <= _MAX_DRAWN_NODES and edge_count <= 2 * _MAX_DRAWN_NODES
    return graph.build_picture().svg() if is_small else stack_vertically(repr(graph))


class Graph:
    """A directed or an undirected graph, in which separation is checked by Bayes-ball.

    Attributes
    ----------
    nodes : tuple of str
    directed : bool
    """

    def __init__(self, index: Mapping[str, int], batch: Dags) -> None:
        self.index = index
        self.nodes = tuple(index)
        self.batch = batch
        self.directed = batch.nodes == batch.visible

    @property
    def graph(self) -> "Graph":
        """The graph itself, so that a graph can be passed wherever the graph of a model is used."""
        return self

    def literally(self) -> "Graph":
        """Return the graph itself. A model returns a copy with exact numbers, but a graph has no numbers."""
        return self

    @cached_property
    def edges(self) -> list[tuple[str, str]]:
        """The pairs (parent, child), or the pairs of adjacent nodes if the graph is undirected."""
        families = [node_parents.tolist() for node_parents in np.split(self.batch.parents, self.batch.starts[1:-1])]
        if self.directed:
            pairs = [(parent, child) for child, parents in enumerate(families) for parent in parents]
        else:
            pairs = sorted({pair for clique in families for pair in combinations(sorted(clique), 2)})
        return [(self.nodes[a], self.nodes[b]) for a, b in pairs]

    @cached_property
    def _adjacency(self) -> Array:
        return build_adjacency(self.batch.starts, self.batch.parents)

    @cached_property
    def _has_compound_names(self) -> bool:
        """Whether some node may have been given as a tuple or a frozenset."""
        return any(name.endswith(")") for name in self.nodes)

    def _list_names(self, names: Any) -> list[Any]:
        if isinstance(names, str):
            return [names]
        if self._has_compound_names and isinstance(names, tuple | frozenset) and normalize_name(names) in self.index:
            return [names]
        return [*names] if hasattr(names, "__iter__") else [] if names is None else [names]

    def separated(self, x: Any, y: Any = None, given: Any = None) -> bool:
        """Check whether `given` separates x from y, by Bayes-ball (Shachter, 1998).

        Parameters
        ----------
        x : node, collection of nodes, or statement
            A statement such as "a _|_ b | c" is passed without `y` and `given`.
        y, given : node or collection of nodes, optional
            An empty x or y is separated from anything.

        Returns
        -------
        bool

        Examples
        --------
        >>> dag = Dag([("a", "b"), ("c", "b")])
        >>> dag.separated("a", "c"), dag.separated("a", "c", given=["b"]), dag.separated("a _|_ c | b")
        (True, False, False)
        """
        try:
            if y is None:
                if given is not None or not isinstance(x, str | Statement):
                    raise InputError("give x and y, or one statement such as 'A _|_ B | C'")
                return self.check(x).separated
            xs, ys, zs = self._list_names(x), self._list_names(y), self._list_names(given)
            members = [*map(self.index.get, xs + ys + zs)]  # cleaning the names would cost as much as the search
            if not xs or not ys:
                get_variable_indices(self.index, validate_names(xs + ys + zs, "the sets must be disjoint, but they"))
                return True
            if None in members or len(set(members)) < len(members):
                members = [*Statement(xs, ys, zs).get_member_indices(self.index)]
            return self._run_bayes_ball(np.array(members, np.int32), len(xs), len(ys)) < 0
        except Exception as error:
            diagnose_failure(error, x=(x, STATEMENT_OR_NAMES), y=(y, NAMES), given=(given, NAMES))
            raise

    def check(self, statement: Any, y: Any = None, given: Any = None) -> GraphVerdict:
        """Check whether a statement is separated, with the same interface as a model's `check`.

        Parameters
        ----------
        statement : Statement or str
        y, given : str or list of str, optional
            The form `check(x, y, given=z)`, in which the first argument is x.

        Returns
        -------
        GraphVerdict

        Examples
        --------
        >>> Dag([("a", "b"), ("b", "c")]).check("a _|_ c | b").as_dict()
        {'x': ['a'], 'y': ['c'], 'z': ['b'], 'separated': True}
        """
        try:
            statement = make_statement(statement, y, given)
            return GraphVerdict(statement, self._search_statement(statement) < 0)
        except Exception as error:
            diagnose_failure(error, statement=(statement, STATEMENT_OR_NAMES), y=(y, NAMES), given=(given, NAMES))
            raise

    def check_all(self, statements: StatementSelection = "elementary") -> VerdictIterator[GraphVerdict]:
        """Check every statement on the nodes of the graph.

        Parameters
        ----------
        statements : {"elementary", "sets"} or list of statements
            Each pair of nodes given each subset of the rest, or all triples of disjoint sets.

        Returns
        -------
        iterator of GraphVerdict
            Its method `to_pandas` gives a data frame.

        Examples
        --------
        >>> sum(verdict.separated for verdict in Dag([("a", "b"), ("b", "c")]).check_all())
        1
        """
        return check_selection(statements, self.check, self._iter_verdicts)

    def _iter_verdicts(self, kind: str) -> Iterator[GraphVerdict]:
        statements = enumerate_statements(kind, len(self.nodes))
        for row, separated in enumerate(self.batch.separated(statements)[0].tolist()):
            yield GraphVerdict(statements.get_statement(row, self.nodes), separated)

    def _run_bayes_ball(
        self, members: Array, x_count: int, y_count: int, predecessors: Array = _NO_PREDECESSORS
    ) -> int:
        """Return the state in which the ball reaches y, or -1. `members` has the node indices of x, y and z."""
        return run_bayes_ball(self._adjacency, self.batch.visible, members, x_count, x_count + y_count, predecessors)

    def _search_statement(self, statement: Statement, predecessors: Array = _NO_PREDECESSORS) -> int:
        members = np.array(statement.get_member_indices(self.index), np.int32)
        return self._run_bayes_ball(members, len(statement.x), len(statement.y), predecessors)

    def _find_active_path(self, statement: Statement) -> list[tuple[str, bool]]:
        """List (node, whether the ball came from a parent) along a shortest active path from x to y, if any."""
        predecessors = np.full(2 * self.batch.nodes, -1, np.int32)
        state, active_path = self._search_statement(statement, predecessors), []
        while state >= 0:
            node, from_parent = divmod(int(state), 2)
            if node < len(self.nodes):
                active_path.append((self.nodes[node], bool(from_parent)))
            state = predecessors[state]
        return active_path[::-1]

    @validate_arguments()
    def path(self, statement: Statement | str) -> str | None:
        """Find a shortest active path from x to y, as Bayes-ball traverses it.

        Parameters
        ----------
        statement : Statement or str

        Returns
        -------
        str or None
            The path, with the given nodes in brackets. None if the statement is separated.

        Examples
        --------
        >>> Dag([("a", "b"), ("c", "b"), ("b", "d")]).path("a _|_ c | d")
        'a → b → [d] ← b ← c'
        """
        statement, tokens = Statement.parse(statement), []
        for name, from_parent in self._find_active_path(statement):
            arrow = "—" if not self.directed else "→" if from_parent else "←"
            tokens += [arrow, f"[{name}]" if name in statement.z else name]
        return " ".join(tokens[1:]) or None

    def _find_reachable_steps(self, statement: Statement) -> tuple[set[tuple[str, str]], set[str]]:
        """For a separated statement, return the steps (from, to) that the ball can take and the nodes it reaches."""
        predecessors = np.full(2 * self.batch.nodes, -1, np.int32)
        self._search_statement(statement, predecessors)
        arrived = predecessors.reshape(-1, 2)[: len(self.nodes)] >= 0
        from_child, from_parent = (set(compress(self.nodes, side)) for side in arrived.T)
        from_child.update(statement.x)
        reached, observed = from_child | from_parent, set(statement.z)
        down = reached - observed
        up = (from_child - observed) | (from_parent & observed) if self.directed else down
        return {(a, b) for a, b in self.edges if a in down} | {(b, a) for a, b in self.edges if b in up}, reached

    @validate_arguments()
    def build_picture(self, statement: Statement | str | None = None) -> Picture:
        """Build the picture that `pipeline.draw` renders, with the ball's traversal for `statement` if given."""
        edges = tuple(self.edges)
        plain = Picture(self.nodes, edges) if self.directed else Picture(self.nodes, undirected_edges=edges)
        if statement is None:
            return plain
        statement = Statement.parse(statement)
        active_path = [name for name, _ in self._find_active_path(statement)]
        steps, reached = (set(pairwise(active_path)), set()) if active_path else self._find_reachable_steps(statement)
        active_edges = frozenset(edge for edge in self.edges if edge in steps or edge[::-1] in steps)
        pairs = [*self.edges, *(edge[::-1] for edge in self.edges)]
        blocked_steps = frozenset((a, b) for a, b in pairs if a in reached and b not in reached)
        caption = f"{str(statement).replace('_|_', '⊥')}: {'connected' if active_path else 'separated'}"
        marked = replace(plain, x=statement.x, y=statement.y, observed=statement.z)
        return replace(marked, active_edges=active_edges, blocked_steps=blocked_steps, caption=caption)

    def _repr_html_(self) -> Html:
        return render_graph(self, len(self.edges))

    def _get_identity(self) -> tuple[bool, frozenset[str], frozenset[object]]:
        edges = self.edges if self.directed else map(frozenset, self.edges)
        return self.directed, frozenset(self.nodes), frozenset(edges)

    def __eq__(self, other: object) -> bool:
        """Graphs are equal if they have the same nodes and edges, in any order."""
        return isinstance(other, Graph) and self._get_identity() == other._get_identity()

    def __hash__(self) -> int:
        return hash(self._get_identity())

    def __repr__(self) -> str:
        link = "→" if self.directed else "—"
        shown = ", ".join(f"{a} {link} {b}" for a, b in self.edges[:20]) + (", …" if len(self.edges) > 20 else "")
        return f"{type(self).__name__}({len(self.nodes):,} nodes: {shown})"


@hide_attributes("batch", "build_picture", "index")
class Dag(Graph):
    """A directed acyclic graph. Two graphs are equal if they have the same nodes and edges.

    Parameters
    ----------
    edges : iterable of (parent, child) pairs
    nodes : iterable, optional
        Further nodes, such as isolated ones. Every node name is converted to a string.

    Attributes
    ----------
    parents : dict from each node to the tuple of its parents

    Raises
    ------
    InputError
        If the edges form a cycle.

    Examples
    --------
    >>> Dag([("b", "c"), ("a", "b")]).topological_order()
    ('a', 'b', 'c')
    """

    @validate_arguments()
    def __init__(self, edges: Iterable[tuple[object, object]] = (), nodes: Iterable[object] = ()) -> None:
        parents: dict[str, dict[str, None]] = {name: {} for name in normalize_names(nodes)}
        for edge in edges:
            if len(ends := normalize_names(validate_ordered(edge, "the ends of an edge"))) != 2:
                raise InputError(f"an edge is a pair (parent, child), not {edge!r}")
            parent, child = ends
            parents.setdefault(parent, {})
            parents.setdefault(child, {})[parent] = None
        self.parents = {name: tuple(node_parents) for name, node_parents in parents.items()}
        index = {name: i for i, name in enumerate(parents)}
        super().__init__(
            index, Dags.from_parents([get_variable_indices(index, node_parents) for node_parents in parents.values()])
        )
        try:
            self._order = tuple(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            raise CyclicGraphError(error.args[1]) from None

    def topological_order(self) -> tuple[str, ...]:
        """Return the nodes in an order in which each node follows its parents."""
        return self._order


class CyclicGraphError(InputError):
    """The edges form a cycle. `cycle` lists its nodes, or is a complete message."""

    def __init__(self, cycle: list[str] | str) -> None:
        self.cycle = cycle
        super().__init__(cycle if isinstance(cycle, str) else f"the edges {' → '.join(cycle)} form a cycle")
