"""DAGs with given separations and connections, found by a SAT solver.

Each letter has one node. An extra node may join any upper-case letter, or none.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError
from itertools import combinations, pairwise, permutations, product

from pysat.formula import IDPool

from pipeline.certificates.cases import Clause
from pipeline.certificates.facts import Fact, Variables
from pipeline.prover.deadline import Deadline
from pipeline.prover.graph_model import GraphModel
from pipeline.prover.sat import ConflictLimitExceeded, solve_clauses

BallState = tuple[str, bool]  # a node, and whether the ball arrived from a parent
_INITIAL_CONFLICT_COUNT = 2000


class _GraphEncoding:
    """The DAGs on the letters and some extra nodes, as Boolean variables."""

    def __init__(self, letters: Sequence[str], extra_node_count: int) -> None:
        self.pool = IDPool()
        self.letters = letters
        self.extra_nodes = [str(number) for number in range(extra_node_count)]
        self.nodes = [*letters, *self.extra_nodes]
        self.states = list(product(self.nodes, (False, True)))

    def encode_edge(self, parent: str, child: str) -> int:
        return self.pool.id(("edge", parent, child))

    def encode_membership(self, node: str, letters: Variables) -> int:
        return self.pool.id(("member", node, letters))

    def iter_dag_clauses(self) -> Iterator[list[int]]:
        """Every edge follows one strict order of the nodes."""
        precedes = {pair: self.pool.id(("precedes", *pair)) for pair in permutations(self.nodes, 2)}
        for u, v in precedes:
            yield [-self.encode_edge(u, v), precedes[u, v]]
            yield [-precedes[u, v], -precedes[v, u]]
        yield from ([-precedes[u, v], -precedes[v, w], precedes[u, w]] for u, v, w in permutations(self.nodes, 3))

    def iter_membership_clauses(self, facts: Sequence[Fact]) -> Iterator[list[int]]:
        for node in self.nodes:
            members = {letter: self.encode_membership(node, frozenset([letter])) for letter in self.letters}
            yield from ([-first, -second] for first, second in combinations(members.values(), 2))
            if node in members:
                yield [members[node]]
            else:
                yield from ([-variable] for letter, variable in members.items() if letter.islower())
            for part in dict.fromkeys(part for fact in facts for part in (fact.x, fact.y, fact.z)):
                union = self.encode_membership(node, part)
                yield [-union, *(members[letter] for letter in sorted(part))]
                yield from ([-members[letter], union] for letter in sorted(part))

    def encode_move(self, source: BallState, target: BallState, z: Variables) -> list[int]:
        """Return the two literals that must be true for the ball to make this move."""
        (node, is_from_parent), (next_node, is_to_child) = source, target
        is_observed = self.encode_membership(node, z)
        if is_to_child:
            return [self.encode_edge(node, next_node), -is_observed]
        return [self.encode_edge(next_node, node), is_observed if is_from_parent else -is_observed]

    def iter_separation_clauses(self, fact: Fact) -> Iterator[list[int]]:
        """A set of states contains the start states, is closed under the ball's moves, and avoids y."""
        reached = {state: self.pool.id(("reached", fact, state)) for state in self.states}
        yield from ([-self.encode_membership(node, fact.x), reached[node, False]] for node in self.nodes)
        yield from ([-self.encode_membership(state[0], fact.y), -reached[state]] for state in self.states)
        for source, target in permutations(self.states, 2):
            if source[0] != target[0]:
                conditions = self.encode_move(source, target, fact.z)
                yield [-reached[source], *(-literal for literal in conditions), reached[target]]

    def iter_connection_clauses(self, fact: Fact, max_move_count: int) -> Iterator[list[int]]:
        """The ball is somewhere at each time, starts in x, ends in y, and between two times stays or moves."""
        positions = [
            {state: self.pool.id(("position", fact, time, state)) for state in self.states}
            for time in range(max_move_count + 1)
        ]
        yield from (list(position.values()) for position in positions)
        for node, is_from_parent in self.states:
            yield [
                -positions[0][node, is_from_parent],
                *([] if is_from_parent else [self.encode_membership(node, fact.x)]),
            ]
            yield [-positions[-1][node, is_from_parent], self.encode_membership(node, fact.y)]
        for source, target in permutations(self.states, 2):
            conditions = [[]] if source[0] == target[0] else [[c] for c in self.encode_move(source, target, fact.z)]
            for before, after in pairwise(positions):
                yield from ([-before[source], -after[target], *condition] for condition in conditions)

    def iter_clauses(self, case: Clause, max_move_count: int) -> Iterator[list[int]]:
        yield from self.iter_dag_clauses()
        yield from self.iter_membership_clauses(case.premises + case.conclusions)
        for fact in case.premises:
            yield from self.iter_separation_clauses(fact)
        for fact in case.conclusions:
            yield from self.iter_connection_clauses(fact, max_move_count)

    def decode_graph(self, solution: set[int]) -> GraphModel:
        node_letters: dict[str, str | None] = dict.fromkeys(self.nodes)
        for node, letter in product(self.nodes, self.letters):
            if self.encode_membership(node, frozenset([letter])) in solution:
                node_letters[node] = letter
        edges = frozenset(pair for pair in permutations(self.nodes, 2) if self.encode_edge(*pair) in solution)
        return GraphModel(node_letters, edges)


def is_counterexample(graph: GraphModel, case: Clause) -> bool:
    return all(map(graph.satisfies, case.premises)) and not any(map(graph.satisfies, case.conclusions))


def find_graph(
    letters: Sequence[str], case: Clause, extra_node_count: int, level: int, deadline: Deadline
) -> GraphModel | None:
    """Find a DAG that separates the premises of a case and connects its conclusions. No edge of it can be removed."""
    encoding = _GraphEncoding(letters, extra_node_count)
    clauses = encoding.iter_clauses(case, min(len(encoding.states) - 2, 4 * 2**level))
    try:
        solution = solve_clauses(clauses, _INITIAL_CONFLICT_COUNT * 4**level, deadline)
    except ConflictLimitExceeded:
        return None
    if solution is None:
        return None
    graph = encoding.decode_graph(solution)
    for edge in sorted(graph.edges):
        if deadline.remaining_seconds and is_counterexample(
            smaller := replace(graph, edges=graph.edges - {edge}), case
        ):
            graph = smaller
    connected_nodes = {node for edge in graph.edges for node in edge}.union(letters)
    return GraphModel(
        {node: letter for node, letter in graph.node_letters.items() if node in connected_nodes}, graph.edges
    )


def add_edges(graph: GraphModel, case: Clause) -> GraphModel:
    """Add edges for as long as the graph stays a counterexample, so that it constrains a distribution least."""
    pairs = list(combinations(graph.sort_nodes(), 2))
    for edge in [*pairs, *((second, first) for first, second in pairs)]:
        larger = replace(graph, edges=graph.edges | {edge})
        with suppress(CycleError):
            larger.sort_nodes()
            if is_counterexample(larger, case):
                graph = larger
    return graph
