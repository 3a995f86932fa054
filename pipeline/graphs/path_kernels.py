"""Two more definitions of d-separation, for the study that compares them with Bayes-ball.

`graph` comes from `build_adjacency`, viewed as unsigned, which removes numba's checks for negative indices.
`flags`, `stack`, `path` and `next_edges` are scratch space, each (nodes,) uint32.
"""

import numpy as np

from pipeline.graphs.ball_kernels import build_adjacency
from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.outcomes import FAILS, HOLDS, TOO_LARGE

_MAX_PATH_STEPS = 1_000_000
_X, _Y, _Z, _ANCESTOR_OF_Z, _ANCESTRAL, _VISITED, _ON_PATH = 1, 2, 4, 8, 16, 32, 64


@inline
def _mark_ancestors(graph: Array, flags: Array, seeds: Array, flag: int, stack: Array) -> None:
    for i in range(len(seeds)):
        stack[i] = seeds[i]
        flags[seeds[i]] |= flag
    size = len(seeds)
    while size:
        size -= 1
        v = stack[size]
        for edge in range(graph[2 * v], graph[2 * v + 1]):
            if not flags[graph[edge]] & flag:
                flags[graph[edge]] |= flag
                stack[size] = graph[edge]
                size += 1


@inline
def _check_all_paths(graph: Array, flags: Array, source: int, path: Array, next_edges: Array) -> int:
    """Follow each simple path from the source until a node blocks it (Bilmes, section 2.5).

    `next_edges` has the next edge to take from each node of the path.
    """
    path[0], next_edges[0], depth = source, graph[2 * source], 0
    flags[source] |= _ON_PATH
    for _ in range(_MAX_PATH_STEPS):
        v, edge = path[depth], next_edges[depth]
        if edge == graph[2 * v + 2]:
            flags[v] &= ~_ON_PATH
            depth -= 1
            if depth < 0:
                return HOLDS
            continue
        next_edges[depth] += 1
        neighbour = graph[edge]
        arrow_in = depth > 0 and next_edges[depth - 1] > graph[2 * path[depth - 1] + 1]
        collider = arrow_in and edge < graph[2 * v + 1]
        blocked = not flags[v] & _ANCESTOR_OF_Z if collider else flags[v] & _Z != 0
        # A path that leaves the statement's ancestors comes back only through a blocked collider.
        if blocked or flags[neighbour] & _ON_PATH or not flags[neighbour] & _ANCESTRAL:
            continue
        if flags[neighbour] & _Y:
            return FAILS
        depth += 1
        path[depth], next_edges[depth] = neighbour, graph[2 * neighbour]
        flags[neighbour] |= _ON_PATH
    return TOO_LARGE


@inline
def _check_moral_graph(graph: Array, flags: Array, sources: Array, stack: Array) -> int:
    """Search the ancestral graph without z, where each node and its parents are all adjacent."""
    for i in range(len(sources)):
        stack[i] = sources[i]
        flags[sources[i]] |= _VISITED
    size = len(sources)
    while size:
        size -= 1
        v = stack[size]
        if flags[v] & _Y:
            return FAILS
        for edge in range(graph[2 * v + 1], graph[2 * v + 2] + 1):
            child = graph[edge] if edge < graph[2 * v + 2] else v
            if flags[child] & _ANCESTRAL:
                for parent_edge in range(graph[2 * child], graph[2 * child + 1] + 1):
                    neighbour = graph[parent_edge] if parent_edge < graph[2 * child + 1] else child
                    if not flags[neighbour] & (_VISITED | _Z):
                        flags[neighbour] |= _VISITED
                        stack[size] = neighbour
                        size += 1
    return HOLDS


@subroutine
def _check_statements(
    graph: Array,
    members: Array,
    bounds: Array,
    flags: Array,
    stack: Array,
    next_edges: Array,
    paths: Array,
    moral: Array,
) -> None:
    """Check the statements of one model. `paths` and `moral` are (statements,) uint8."""
    for statement in range(len(paths)):
        x, y, z, end = (
            bounds[3 * statement],
            bounds[3 * statement + 1],
            bounds[3 * statement + 2],
            bounds[3 * statement + 3],
        )
        for v in range(len(flags)):
            flags[v] = 0
        for i in range(x, end):
            flags[members[i]] = _X if i < y else _Y if i < z else _Z
        _mark_ancestors(graph, flags, members[z:end], _ANCESTOR_OF_Z | _ANCESTRAL, stack)
        _mark_ancestors(graph, flags, members[x:z], _ANCESTRAL, stack)
        moral[statement] = _check_moral_graph(graph, flags, members[x:y], stack)
        paths[statement] = HOLDS
        for source in members[x:y]:
            if paths[statement] == HOLDS:
                paths[statement] = _check_all_paths(graph, flags, source, stack, next_edges)


@kernel
def check_separation_by_definition(
    starts: Array, parents: Array, members: Array, bounds: Array, shared: bool, paths: Array, moral: Array
) -> None:
    """Fill `paths` and `moral`, both (models, statements) uint8, with the outcomes by each definition."""
    models, count = paths.shape
    nodes = (len(starts) - 1) // models
    flags, stack, next_edges = np.empty(nodes, np.uint32), np.empty(nodes, np.uint32), np.empty(nodes, np.uint32)
    for model in range(models):
        graph = build_adjacency(starts[model * nodes : (model + 1) * nodes + 1], parents).view(np.uint32)
        model_bounds = bounds[0 if shared else 3 * model * count :]
        _check_statements(
            graph, members.view(np.uint32), model_bounds, flags, stack, next_edges, paths[model], moral[model]
        )
