"""Bayes-ball (Shachter, 1998; Bilmes, section 2.6).

Node v of model m has the parents `parents[starts[m·nodes + v] : starts[m·nodes + v + 1]]`, with `starts`
int64 and `parents` int32. Nodes numbered `visible` or higher are always observed.
"""

from typing import Any

import numpy as np
from numba import int64, uint32, uint64

from pipeline.numerics.jit import Array, inline, kernel
from pipeline.numerics.simd_kernels import has_any_bit, load_row, make_zero_row, store_row
from pipeline.variables.batch_kernels import get_statement_members

# A ball's state is 2·node + the side that it came from. The side is also the index of the node's visited flag.
FROM_CHILD, FROM_PARENT = 0, 1
_OBSERVED, _IN_Y = 4, 8
X, Y, Z = range(3)


@inline
def propagate_balls(from_child: Any, from_parent: Any, observed: Any) -> tuple[Any, Any]:
    """Return the balls that go from a node (to its parents, to its children). Each bit is one ball."""
    chain_or_fork_up = from_child & ~observed
    collider = from_parent & observed
    down = (from_child | from_parent) & ~observed
    return chain_or_fork_up | collider, down


@kernel
def build_adjacency(starts: Array, parents: Array) -> Array:
    """Build the adjacency lists of one graph, as one int32 array that begins with its offsets.

    The parents of v are `graph[graph[2v] : graph[2v + 1]]`, and its children `graph[graph[2v + 1] : graph[2v + 2]]`.
    """
    nodes = len(starts) - 1
    graph = np.zeros(2 * nodes + 1 + 2 * (starts[nodes] - starts[0]), np.int32)
    for edge in range(starts[0], starts[nodes]):
        graph[2 * parents[edge] + 1] += 1
    offset = 2 * nodes + 1
    for v in range(nodes):
        graph[2 * v] = offset
        offset += starts[v + 1] - starts[v] + graph[2 * v + 1]
        graph[2 * v + 1] = offset  # counts down as the children are filled in
    graph[2 * nodes] = offset
    for v in range(nodes):
        for edge in range(starts[v], starts[v + 1]):
            graph[graph[2 * v] + edge - starts[v]] = parents[edge]
            graph[2 * parents[edge] + 1] -= 1
            graph[graph[2 * parents[edge] + 1]] = v
    return graph


@kernel
def run_bayes_ball(graph: Array, visible: int, members: Array, x_end: int, y_end: int, predecessors: Array) -> int:
    """Search breadth first from x, in linear time. Return the state in which the ball reaches y, or -1.

    `graph` comes from `build_adjacency`. `members` (int32) lists x up to `x_end`, y up to `y_end`, and then z.
    `predecessors` is either empty, or (2·nodes,) int32 and receives the predecessor of each visited state.
    """
    nodes = graph[0] // 2
    flags, queue = np.zeros(nodes, np.uint8), np.empty(2 * nodes, np.int32)
    for v in range(visible, nodes):
        flags[v] = _OBSERVED
    for i in range(len(members)):
        flags[members[i]] = 1 << FROM_CHILD if i < x_end else _IN_Y if i < y_end else _OBSERVED
        queue[i] = 2 * members[i] + FROM_CHILD
    head, tail = 0, x_end
    while head < tail:
        state = queue[head]
        head += 1
        v, from_parent = state >> 1, state & 1
        up, down = propagate_balls(1 - from_parent, from_parent, int64(flags[v] & _OBSERVED != 0))
        children = graph[2 * v + 1]  # the parents end where these start, so one range has either or both
        for edge in range(graph[2 * v + 1 - up], graph[2 * v + 1 + down]):
            neighbour, side = uint32(graph[uint32(edge)]), FROM_PARENT if edge >= children else FROM_CHILD
            node_flags, reached = flags[neighbour], 2 * int64(neighbour) + side
            if not node_flags >> side & 1:
                flags[neighbour] = node_flags | 1 << side
                queue[uint32(tail)] = reached
                tail += 1
                if len(predecessors):
                    predecessors[reached] = state
                if node_flags & _IN_Y:
                    return reached
    return -1


@kernel
def check_separation_each(
    starts: Array, parents: Array, visible: int, members: Array, bounds: Array, shared: bool, out: Array
) -> None:
    """Fill `out`: (models, statements) bool with whether each statement of a `StatementBatch` is separated."""
    models, count = out.shape
    nodes, no_predecessors = (len(starts) - 1) // models, np.empty(0, np.int32)
    for model in range(models):
        graph = build_adjacency(starts[model * nodes : (model + 1) * nodes + 1], parents)
        for statement in range(count):
            variables, x_end, y_end = get_statement_members(
                members, bounds, statement if shared else model * count + statement
            )
            out[model, statement] = run_bayes_ball(graph, visible, variables, x_end, y_end, no_predecessors) < 0


@kernel
def check_separation_bitwise(starts: Array, parents: Array, nodes: int, roles: Array, balls: Array, out: Array) -> None:
    """Check separation for statements that all models share, in groups of 512 with one bit for each statement.

    The last three arguments are tables of bits, (rows, LANES). `roles` has three rows for each group and
    node: the statements in which it is in x, y and z. `balls` has two for each node: those that came
    from a child and from a parent. `out` has a row for each model and group.
    """
    groups, edges = len(roles) // (3 * nodes), np.empty((nodes * nodes, 2), np.uint32)
    for model in range(len(out) // groups):
        first = starts[model * nodes]
        for v in range(nodes):
            for edge in range(starts[model * nodes + v], starts[model * nodes + v + 1]):
                offset = uint64(edge - first)
                edges[offset, 0], edges[offset, 1] = parents[uint64(edge)], v
        for group in range(groups):
            role_offset, has_changed = 3 * nodes * group, True
            for v in range(nodes):
                store_row(balls, 2 * v + FROM_CHILD, load_row(roles, role_offset + 3 * v + X))
                store_row(balls, 2 * v + FROM_PARENT, make_zero_row(balls))
            while has_changed:
                has_changed = _propagate_along_edges(
                    edges, starts[(model + 1) * nodes] - first, roles, role_offset, balls
                )
            arrived = make_zero_row(balls)
            for v in range(nodes):
                reached = load_row(balls, 2 * v + FROM_CHILD) | load_row(balls, 2 * v + FROM_PARENT)
                arrived |= reached & load_row(roles, role_offset + 3 * v + Y)
            store_row(out, model * groups + group, ~arrived)


@inline
def _propagate_along_edges(edges: Array, count: int, roles: Array, role_offset: int, balls: Array) -> bool:
    """Move the balls across each edge once, in both directions. Return whether any reached a new state."""
    changed = make_zero_row(balls)
    for edge in range(count):
        parent, child = edges[edge, 0], edges[edge, 1]
        at_parent, at_child = load_row(balls, 2 * parent + FROM_CHILD), load_row(balls, 2 * child + FROM_PARENT)
        parent_observed, child_observed = (
            load_row(roles, role_offset + 3 * parent + Z),
            load_row(roles, role_offset + 3 * child + Z),
        )
        up, _ = propagate_balls(load_row(balls, 2 * child + FROM_CHILD), at_child, child_observed)
        _, down = propagate_balls(at_parent | up, load_row(balls, 2 * parent + FROM_PARENT), parent_observed)
        changed |= (up & ~at_parent) | (down & ~at_child)
        store_row(balls, 2 * parent + FROM_CHILD, at_parent | up)
        store_row(balls, 2 * child + FROM_PARENT, at_child | down)
    return has_any_bit(changed)
