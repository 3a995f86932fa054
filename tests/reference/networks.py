"""Literal definitions for networks, in fractions.

A network is given by its states, its parents, and for each node a dict from (*parent states, state) to a fraction.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import combinations, product
from math import prod


def compute_joint(states, parents, tables):
    result = {}
    for values in product(*states.values()):
        assignment = dict(zip(states, values))
        result[frozenset(assignment.items())] = prod(
            tables[v][tuple(assignment[u] for u in [*parents[v], v])] for v in states
        )
    return result


def restrict_point(point, variables):
    return frozenset(pair for pair in point if pair[0] in variables)


def compute_marginal(distribution, variables):
    result = defaultdict(Fraction)
    for point, value in distribution.items():
        result[restrict_point(point, variables)] += value
    return result


def compute_gap(distribution, x, y, z):
    """Return the total variation distance from independence. It is zero exactly when x is independent of y given z."""
    xz, yz = [*x, *z], [*y, *z]
    ik, jk, k = (
        compute_marginal(distribution, xz),
        compute_marginal(distribution, yz),
        compute_marginal(distribution, z),
    )
    return sum(
        abs(value - ik[restrict_point(point, xz)] * jk[restrict_point(point, yz)] / k[restrict_point(point, z)]) / 2
        for point, value in compute_marginal(distribution, [*x, *y, *z]).items()
        if k[restrict_point(point, z)]
    )


def find_descendants(edges, node):
    return {node}.union(*(find_descendants(edges, child) for parent, child in edges if parent == node))


def iter_paths(edges, path, end_nodes):
    if path[-1] in end_nodes:
        yield path
        return
    for edge in edges:
        for source, target in (edge, edge[::-1]):
            if source == path[-1] and target not in path:
                yield from iter_paths(edges, [*path, target], end_nodes)


def is_separated(edges, x, y, z):
    """Decide d-separation by listing every path."""

    def is_blocked(a, b, c):
        collider = (a, b) in edges and (c, b) in edges
        return not find_descendants(edges, b) & set(z) if collider else b in z

    return all(any(map(is_blocked, path, path[1:], path[2:])) for start in x for path in iter_paths(edges, [start], y))


def is_separated_by_scopes(scopes, x, y, z):
    """Decide separation in the undirected graph that connects the variables of each scope."""
    edges = {pair for scope in scopes for pair in combinations(sorted(scope), 2)}
    return all(set(path) & set(z) for start in x for path in iter_paths(edges, [start], y))
