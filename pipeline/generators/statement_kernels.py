"""Generating statements that depend on a model's graph.

`starts`, `parents`, `nodes` and `visible` are the fields of `Dags`, and `graph` is the adjacency array of one model.
The kernels fill the arrays of a `StatementBatch`: `members`, int32, and `bounds`, (3·statements + 1,) int64.
"""

import numpy as np

from pipeline.generators.random_kernels import Stream, draw_integer, draw_permutation, init_stream
from pipeline.graphs.ball_kernels import build_adjacency
from pipeline.numerics.jit import Array, inline, kernel, subroutine

MAX_GIVEN = 4


@inline
def _get_parent_range(graph: Array, v: int) -> range:
    """Return the indices in `graph` of the parents of v."""
    return range(graph[2 * v], graph[2 * v + 1])


@inline
def _get_child_range(graph: Array, v: int) -> range:
    return range(graph[2 * v + 1], graph[2 * v + 2])


@inline
def _get_degree(graph: Array, v: int) -> int:
    return graph[2 * v + 2] - graph[2 * v]


@inline
def _draw_one_in(stream: Array, count: int) -> bool:
    """Return True with probability 1/count."""
    return draw_integer(stream, count) == 0


@subroutine
def _walk_randomly(stream: Array, graph: Array, visible: int, v: int, steps: int) -> int:
    """Return the end of a random walk from v. Only steps that reach a visible variable are counted."""
    while (steps > 0 or v >= visible) and _get_degree(graph, v):
        v = graph[graph[2 * v] + draw_integer(stream, _get_degree(graph, v))]
        steps -= v < visible
    return v


@inline
def _append_variable(members: Array, begin: int, end: int, v: int) -> int:
    """Append v unless the statement already contains it, and return the new end index."""
    for i in range(begin, end):
        if members[i] == v:
            return end
    members[end] = v
    return end + 1


@inline
def _draw_pair(stream: Array, graph: Array, visible: int) -> tuple[int, int]:
    """Draw x uniformly. Half of the time, y is the end of a walk of 2 to 4 steps from x; otherwise it is uniform."""
    x = y = draw_integer(stream, visible)
    if not _draw_one_in(stream, 2):
        y = _walk_randomly(stream, graph, visible, x, 2 + draw_integer(stream, 3))
    if y == x:
        y = (x + 1 + draw_integer(stream, visible - 1)) % visible
    return x, y


@inline
def _draw_given(stream: Array, graph: Array, visible: int, members: Array, begin: int) -> int:
    """Append the conditioning set for the pair at `begin`, and return the new end index.

    The set is the parents of x, or a few variables that are mostly near the pair.
    """
    end, parent_range = begin + 2, _get_parent_range(graph, members[begin])
    if _draw_one_in(stream, 4) and 0 < len(parent_range) <= MAX_GIVEN:
        for edge in parent_range:
            end = _append_variable(members, begin, end, graph[edge])
        return end
    for _ in range(draw_integer(stream, MAX_GIVEN + 1)):
        x_or_y = members[begin + draw_integer(stream, 2)]
        z = _walk_randomly(stream, graph, visible, x_or_y, 1 + draw_integer(stream, 2))
        if _draw_one_in(stream, 6):
            z = draw_integer(stream, visible)
        end = _append_variable(members, begin, end, z)
    return end


@kernel
def sample_statements(
    key: int, first: int, starts: Array, parents: Array, nodes: int, visible: int, members: Array, bounds: Array
) -> None:
    """Sample elementary statements with replacement. Nearby variables are favoured, so that both verdicts occur."""
    stream, end = np.empty(1, np.uint64), 0
    models = (len(starts) - 1) // nodes
    count = (len(bounds) - 1) // (3 * models)
    for model in range(models):
        init_stream(stream, key, first + model, Stream.STATEMENTS.value)
        graph = build_adjacency(starts[model * nodes : (model + 1) * nodes + 1], parents)
        for statement in range(model * count, (model + 1) * count):
            begin = end
            members[begin], members[begin + 1] = _draw_pair(stream, graph, visible)
            end = _draw_given(stream, graph, visible, members, begin)
            bounds[3 * statement + 1] = begin + 1
            bounds[3 * statement + 2] = begin + 2
            bounds[3 * statement + 3] = end


@subroutine
def _draw_topological_order(stream: Array, graph: Array, order: Array, pending_parents: Array) -> None:
    """Fill `order` by repeatedly choosing a random node whose parents are all chosen.

    The candidates are `order[position:ready]`.
    """
    ready = 0
    for v in range(len(order)):
        pending_parents[v] = len(_get_parent_range(graph, v))
        if not pending_parents[v]:
            order[ready] = v
            ready += 1
    for position in range(len(order)):
        pick = position + draw_integer(stream, ready - position)
        order[position], order[pick] = order[pick], order[position]
        for edge in _get_child_range(graph, order[position]):
            child = graph[edge]
            pending_parents[child] -= 1
            if not pending_parents[child]:
                order[ready] = child
                ready += 1


@inline
def _mark_excluded(graph: Array, order: Array, x: int, ordered: bool, excluded: Array) -> None:
    """Mark x, its parents and its descendants. If `ordered`, also mark all nodes after x in `order`."""
    after_x = False
    for v in order:
        excluded[v] = v == x or (ordered and after_x)
        for edge in _get_parent_range(graph, v):
            excluded[v] |= excluded[graph[edge]]
        after_x |= v == x
    for edge in _get_parent_range(graph, x):
        excluded[graph[edge]] = True


@kernel
def generate_markov_statements(
    key: int, first: int, starts: Array, parents: Array, nodes: int, max_y_size: int, members: Array, bounds: Array
) -> None:
    """For some nodes x, generate two statements x ⊥ y | parents(x), with at most `max_y_size` variables in y.

    In the first, y is taken from the predecessors in a random topological order; in the second, from the
    non-descendants.
    """
    stream, end = np.empty(1, np.uint64), 0
    models = (len(starts) - 1) // nodes
    count = (len(bounds) - 1) // (3 * models)
    order, shuffled = np.empty(nodes, np.int64), np.zeros(nodes, np.int64)
    pending_parents, excluded = np.empty(nodes, np.int64), np.empty(nodes, np.bool_)
    for model in range(models):
        init_stream(stream, key, first + model, Stream.ORDER.value)
        graph = build_adjacency(starts[model * nodes : (model + 1) * nodes + 1], parents)
        _draw_topological_order(stream, graph, order, pending_parents)
        draw_permutation(stream, shuffled)
        for index in range(count):
            statement, x = model * count + index, shuffled[index // 2]
            members[end] = x
            end += 1
            bounds[3 * statement + 1] = end

            _mark_excluded(graph, order, x, index % 2 == 0, excluded)
            offset = draw_integer(stream, nodes)
            for i in range(nodes):
                v = shuffled[(offset + i) % nodes]
                if not excluded[v] and end - bounds[3 * statement + 1] < max_y_size:
                    members[end] = v
                    end += 1
            bounds[3 * statement + 2] = end

            for edge in _get_parent_range(graph, x):
                members[end] = graph[edge]
                end += 1
            bounds[3 * statement + 3] = end


@inline
def _has_parent(starts: Array, parents: Array, node: int, parent: int) -> bool:
    is_parent = False
    for edge in range(starts[node], starts[node + 1]):
        is_parent |= parents[edge] == parent
    return is_parent


@kernel
def find_unshielded_colliders(starts: Array, parents: Array, nodes: int, models: Array, triples: Array) -> int:
    """Find each a → c ← b whose a and b are not adjacent, and return their count.

    Fill `triples`, (rows, 3) int32, with (a, b, c), and `models`, (rows,) int64, with the index of each one's model.
    """
    count = 0
    for model in range((len(starts) - 1) // nodes):
        base = model * nodes
        for c in range(nodes):
            for i in range(starts[base + c], starts[base + c + 1]):
                for j in range(starts[base + c], i):
                    a, b = min(parents[i], parents[j]), max(parents[i], parents[j])
                    if not (_has_parent(starts, parents, base + a, b) or _has_parent(starts, parents, base + b, a)):
                        models[count] = model
                        triples[count, 0], triples[count, 1], triples[count, 2] = a, b, c
                        count += 1
    return count
