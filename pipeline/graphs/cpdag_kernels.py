"""Partially directed graphs: the equivalence class of a DAG, and orientation by Meek's rules.

`edge_types` is a (models, nodes, nodes) uint8 array. `edge_types[m, a, b]` describes the edge between a and b,
as seen from a.
"""

import numpy as np

from pipeline.numerics.jit import Array, inline, kernel, subroutine

ABSENT, UNDIRECTED, FORWARD, BACKWARD = range(4)
DIRECTION_BITS = 3
CONFLICT = 4 | UNDIRECTED  # an edge that stays undirected because its orientations contradict each other


@inline
def _set_edge(edge_types: Array, a: int, b: int, edge_type: int) -> None:
    edge_types[a, b] = edge_type
    edge_types[b, a] = BACKWARD if edge_type == FORWARD else edge_type


@subroutine
def _sort_topologically(edge_types: Array, order: Array, parent_counts: Array) -> int:
    """Write nodes to `order`, parents first (Kahn's algorithm). Return their number, which a cycle makes too small."""
    node_count, tail = len(edge_types), 0
    for node in range(node_count):
        parent_count = 0
        for other in range(node_count):
            parent_count += edge_types[node, other] == BACKWARD
        parent_counts[node] = parent_count
        order[tail] = node
        tail += parent_count == 0
    head = 0
    while head < tail < node_count:
        node = order[head]
        head += 1
        for child in range(node_count):
            if edge_types[node, child] == FORWARD:
                parent_counts[child] -= 1
                if parent_counts[child] == 0:
                    order[tail] = child
                    tail += 1
    return tail


@subroutine
def _label_incoming_edges(dag: Array, order: Array, position: int, edge_types: Array) -> None:
    """Label the edges into `order[position]` as directed or undirected. All earlier nodes must be labelled."""
    node, last_parent = order[position], -1
    for earlier in range(position):
        if dag[order[earlier], node] == FORWARD:
            last_parent = order[earlier]
    if last_parent < 0:
        return
    are_all_compelled = False
    for other in range(len(dag)):
        is_parent = dag[other, node] == FORWARD
        are_all_compelled |= (edge_types[other, last_parent] == FORWARD) & (not is_parent)
        are_all_compelled |= is_parent & (other != last_parent) & (dag[other, last_parent] == ABSENT)
    for parent in range(len(dag)):
        if dag[parent, node] == FORWARD:
            is_compelled = are_all_compelled or edge_types[parent, last_parent] == FORWARD
            _set_edge(edge_types, parent, node, FORWARD if is_compelled else UNDIRECTED)


@kernel
def label_compelled_edges(starts: Array, parents: Array, edge_types: Array) -> None:
    """Fill `edge_types`, which must be zero, with the CPDAG of each DAG of a `Dags` (Chickering, 1995).

    This does not use Meek's rules, so it is an independent check of `orient_edges`.
    """
    model_count, node_count, _ = edge_types.shape
    dag = np.empty((node_count, node_count), np.uint8)
    order, parent_counts = np.empty(node_count, np.int32), np.empty(node_count, np.int32)
    for model in range(model_count):
        dag.fill(ABSENT)
        for node in range(node_count):
            for edge in range(starts[model * node_count + node], starts[model * node_count + node + 1]):
                _set_edge(dag, parents[edge], node, FORWARD)
        _sort_topologically(dag, order, parent_counts)
        for position in range(1, node_count):
            _label_incoming_edges(dag, order, position, edge_types[model])


@subroutine
def _is_implied(edge_types: Array, a: int, b: int) -> bool:
    """Return whether one of Meek's (1995) rules 1 to 3 orients the edge a — b as a → b."""
    for c in range(len(edge_types)):
        if edge_types[a, c] == BACKWARD and edge_types[b, c] == ABSENT:  # c → a — b
            return True
        if edge_types[b, c] == BACKWARD:
            if edge_types[a, c] == FORWARD:  # a → c → b
                return True
            if edge_types[a, c] == UNDIRECTED:
                for d in range(c):  # a — c → b and a — d → b
                    if edge_types[a, d] == UNDIRECTED and edge_types[b, d] == BACKWARD and edge_types[c, d] == ABSENT:
                        return True
    return False


@subroutine
def _has_directed_path(edge_types: Array, source: int, target: int, stack: Array, visited: Array) -> bool:
    for node in range(len(edge_types)):
        visited[node] = node == source
    stack[0], stack_size = source, 1
    while stack_size and not visited[target]:
        stack_size -= 1
        node = stack[stack_size]
        for child in range(len(edge_types)):
            if edge_types[node, child] == FORWARD and not visited[child]:
                visited[child] = True
                stack[stack_size] = child
                stack_size += 1
    return bool(visited[target])


@inline
def _is_in_collider(edge_types: Array, a: int, b: int) -> bool:
    """Return whether a → b is part of an unshielded collider."""
    result = False
    for c in range(len(edge_types)):
        result |= (edge_types[b, c] == BACKWARD) & (edge_types[a, c] == ABSENT) & (c != a)
    return result


@subroutine
def _add_arrows(edge_types: Array, arrows: Array, allows_colliders: bool, buffer: Array, other_buffer: Array) -> None:
    """Orient the edges in `arrows` all at once, and then mark those as CONFLICT that cannot be kept.

    arrows: (arrows, 3) int32; the tail, the head and scratch space
    """
    for index in range(len(arrows)):
        a, b = arrows[index, 0], arrows[index, 1]
        _set_edge(edge_types, a, b, FORWARD if edge_types[a, b] == UNDIRECTED else CONFLICT)
    has_cycle = _sort_topologically(edge_types, buffer, other_buffer) < len(edge_types)
    for index in range(len(arrows)):
        a, b = arrows[index, 0], arrows[index, 1]
        is_on_cycle = has_cycle and _has_directed_path(edge_types, b, a, buffer, other_buffer)
        arrows[index, 2] = is_on_cycle or (not allows_colliders and _is_in_collider(edge_types, a, b))
    for index in range(len(arrows)):
        if arrows[index, 2]:
            _set_edge(edge_types, arrows[index, 0], arrows[index, 1], CONFLICT)


@kernel
def orient_edges(edge_types: Array, collider_arrows: Array) -> None:
    """Orient the skeletons in `edge_types`: first the arrows of colliders, and then by Meek's rules.

    Each round adds all its arrows at once, so the order of the nodes has no effect. An edge becomes a CONFLICT if a
    round orients it both ways, if it lies on a directed cycle, or if a rule makes it part of a new collider.

    collider_arrows: (models, nodes, nodes) bool; true at [m, a, b] if a → b is part of a collider
    """
    model_count, node_count, _ = edge_types.shape
    arrows = np.empty((node_count * node_count, 3), np.int32)
    buffer, other_buffer = np.empty(node_count, np.int32), np.empty(node_count, np.int32)
    for model in range(model_count):
        graph, is_first_round = edge_types[model], True
        while True:
            arrow_count = 0
            for a in range(node_count):
                for b in range(node_count):
                    arrows[arrow_count, 0], arrows[arrow_count, 1] = a, b
                    if is_first_round:
                        arrow_count += collider_arrows[model, a, b]
                    elif graph[a, b] == UNDIRECTED:
                        arrow_count += _is_implied(graph, a, b)
            if not arrow_count:
                break
            _add_arrows(graph, arrows[:arrow_count], is_first_round, buffer, other_buffer)
            is_first_round = False
