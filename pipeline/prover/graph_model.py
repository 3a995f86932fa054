"""A small DAG whose nodes are assigned to the letters of a formula."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

from pipeline.certificates.facts import Fact, make_fact

Edge = tuple[str, str]


@dataclass(frozen=True)
class GraphModel:
    """`node_letters` maps each node to its letter, or to None if the formula does not mention the node."""

    node_letters: Mapping[str, str | None]
    edges: frozenset[Edge]

    def list_nodes(self, letters: Iterable[str]) -> list[str]:
        selected = set(letters)
        return [node for node, letter in self.node_letters.items() if letter in selected]

    def list_parents(self, node: str) -> list[str]:
        return sorted(parent for parent, child in self.edges if child == node)

    def sort_nodes(self) -> list[str]:
        """Return the nodes with parents before their children. Raises CycleError if the graph has a cycle."""
        return list(TopologicalSorter({node: self.list_parents(node) for node in self.node_letters}).static_order())

    def satisfies(self, fact: Fact) -> bool:
        return self.find_active_path(fact) is None

    def find_active_path(self, fact: Fact) -> list[str] | None:
        """Return a shortest walk of Bayes-ball from x to y given z, or None if the statement is separated."""
        x, y, z = (self.list_nodes(part) for part in (fact.x, fact.y, fact.z))
        walks = [([node], False) for node in x]  # with whether the ball arrived from a parent
        visited = {(node, False) for node in x}
        for walk, is_from_parent in walks:
            node = walk[-1]
            if node in y:
                return walk
            moves = [] if node in z else [(child, True) for parent, child in sorted(self.edges) if parent == node]
            if is_from_parent == (node in z):
                moves += [(parent, False) for parent in self.list_parents(node)]
            walks += [([*walk, move[0]], move[1]) for move in moves if move not in visited]
            visited.update(moves)
        return None

    def list_markov_facts(self, relation: str) -> list[Fact]:
        """List the statements that each node is independent of the other earlier nodes, given its parents."""
        order = self.sort_nodes()
        return [
            make_fact(relation, [node], others, self.list_parents(node))
            for index, node in enumerate(order)
            if (others := set(order[:index]).difference(self.list_parents(node)))
        ]
