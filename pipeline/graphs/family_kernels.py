"""Selection of the tables of a network that a query needs.

The *family* of a node, which is its table's scope, is its parents and itself.
"""

from typing import NamedTuple

import numpy as np

from pipeline.numerics.jit import Array, inline, kernel


class Scopes(NamedTuple):
    """Lists of variables in compressed form. Scope i is `members[offsets[i] : offsets[i + 1]]`."""

    offsets: Array  # (scopes + 1,) int64
    members: Array  # int64


@kernel
def list_ancestral_families(starts: Array, parents: Array, first: Array, as_roots: Array) -> tuple[Array, Scopes]:
    """List the nodes in `first` (int32), followed by their other ancestors. Also return the family of each.

    The families refer to nodes by their position in that list.
    Node v has the parents `parents[starts[v] : starts[v + 1]]`, or none if it is true in `as_roots`, which has a
    bool for each node of `first`.
    """
    position = np.zeros(len(starts) - 1, np.int32)  # 1-based, so that 0 means "not an ancestor"
    nodes, offsets = np.empty(len(position), np.int64), np.empty(len(position) + 1, np.int64)
    members = np.empty(len(position) + starts[len(position)] - starts[0], np.int64)
    for i in range(len(first)):
        nodes[i], position[first[i]] = first[i], i + 1
    head, count, member_count = 0, len(first), 0
    offsets[0] = 0
    while head < count:
        if not (head < len(first) and as_roots[head]):
            for edge in range(starts[nodes[head]], starts[nodes[head] + 1]):
                parent = parents[edge]
                if not position[parent]:
                    nodes[count] = parent
                    count += 1
                    position[parent] = count
                members[member_count] = position[parent] - 1
                member_count += 1
        members[member_count] = head
        member_count += 1
        head += 1
        offsets[head] = member_count
    return nodes[:count], Scopes(offsets[: count + 1], members[:member_count])


@kernel
def find_disconnected_families(families: Scopes, target_count: int, observed_count: int) -> Array:
    """Return a mask of the families that are not connected to a target variable through unobserved variables.

    The target variables are numbered first, and the observed ones next. Given the observed states, the disconnected
    tables multiply every cell of the marginal by the same number.
    """
    count = len(families.offsets) - 1
    roots = np.empty(count + 1, np.int64)  # a union-find forest; i is both a family and its node
    for i in range(count + 1):
        roots[i] = count if i < target_count else i
    for i in range(count):
        for position in range(families.offsets[i], families.offsets[i + 1]):
            v = families.members[position]
            if not target_count <= v < target_count + observed_count:
                roots[_find_root(roots, v)] = _find_root(roots, i)
    is_disconnected = np.empty(count, np.bool_)
    for i in range(count):
        is_disconnected[i] = _find_root(roots, i) != _find_root(roots, count)
    return is_disconnected


@inline
def _find_root(roots: Array, i: int) -> int:
    while roots[i] != i:
        roots[i] = roots[roots[i]]
        i = roots[i]
    return i
