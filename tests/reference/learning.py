"""PC-stable and the faithfulness assumptions, written as literally as possible."""

from itertools import combinations, permutations, product
from math import log2

from pipeline import Dag
from pipeline.graphs.dag import CyclicGraphError


def find_pattern(nodes, is_independent):
    """Return the edges that PC-stable keeps, as frozensets, and the arrows of its colliders."""
    edges, separators = set(map(frozenset, combinations(nodes, 2))), {}
    for size in range(len(nodes)):
        neighbours = {x: [y for y in nodes if {x, y} in edges] for x in nodes}
        for x in nodes:
            for y in neighbours[x]:
                for given in combinations([v for v in neighbours[x] if v != y], size):
                    if is_independent(x, y, given):
                        separators.setdefault(frozenset((x, y)), set()).update(given)
        edges -= set(separators)
    triples = [(x, y, z) for x, y, z in permutations(nodes, 3) if {x, z} in edges and {y, z} in edges]
    return edges, {(x, z) for x, y, z in triples if z not in separators.get(frozenset((x, y)), {z})}


def list_colliders(edges):
    return {
        (x, z, y) for (x, z), (y, head) in permutations(edges, 2) if head == z and not {(x, y), (y, x)} & set(edges)
    }


def find_compelled_edges(dag):
    """Return the edges that have the same direction in every DAG with the skeleton and the colliders of `dag`."""
    compelled = set(dag.edges)
    for edges in product(*((edge, edge[::-1]) for edge in dag.edges)):
        if list_colliders(edges) == list_colliders(dag.edges):
            try:
                compelled &= set(Dag(edges).edges)
            except CyclicGraphError:
                continue
    return compelled


def list_violations(dag, x, y, given):
    """Return the assumptions that are violated if x and y are independent given `given`."""
    if x in dag.parents[y] or y in dag.parents[x]:
        return ["adjacency_unfaithful"]
    edges = set(map(frozenset, dag.edges))
    middles = [z for z in dag.nodes if {x, z} in edges and {y, z} in edges]
    return ["orientation_unfaithful" for z in middles if ({x, y} <= set(dag.parents[z])) == (z in given)]


def compute_information(network, x, y, given):
    """Return I(x; y | given) in bits, from four entropies."""

    def compute_entropy(names):
        probabilities = network.marginal(names).values.ravel() if names else []
        return -sum(p * log2(p) for p in probabilities if p)

    joint_entropy = compute_entropy([x, y, *given]) + compute_entropy(given)
    return compute_entropy([x, *given]) + compute_entropy([y, *given]) - joint_entropy
