"""The statements that PC-stable asks, listed in batches.

The kernels share these arrays:
    depths: (models, nodes, nodes) int16; the size of the set that removed an edge, KEPT if none did, and -1 on the
        diagonal. The neighbours of x at depth d are the nodes v with `depths[m, x, v] >= d`. An edge that is removed at
        depth d is still among them, which makes the algorithm stable.
    searches: (searches, 4) int32; a model, nodes x < y, and a node that the separating set must contain, or -1
    states: (searches,) uint8; AROUND_X, AROUND_Y, EXHAUSTED or SEPARATED
    members: (statements, 2 + depth) int32; x, y and the given nodes of each statement
    owners: (statements,) int32; the search that asks each statement
"""

import numpy as np

from pipeline.numerics.jit import Array, inline, kernel
from pipeline.numerics.outcomes import FAILS, HOLDS

KEPT = 2**15 - 1
AROUND_X, AROUND_Y, EXHAUSTED, SEPARATED = range(4)


@inline
def _set_search(searches: Array, index: int, model: int, x: int, y: int, z: int) -> None:
    searches[index, 0], searches[index, 1], searches[index, 2], searches[index, 3] = model, x, y, z


@kernel
def list_edges(depths: Array, depth: int) -> Array:
    """Return a search for each remaining edge of which one end has `depth` other neighbours or more."""
    model_count, node_count, _ = depths.shape
    searches = np.empty((model_count * node_count * (node_count - 1) // 2 + 1, 4), np.int32)
    degrees, count = np.empty(node_count, np.int32), 0
    for model in range(model_count):
        for x in range(node_count):
            degree = 0
            for y in range(node_count):
                degree += depths[model, x, y] == KEPT
            degrees[x] = degree
        for x in range(node_count):
            for y in range(x + 1, node_count):
                _set_search(searches, count, model, x, y, -1)
                count += (depths[model, x, y] == KEPT) & (max(degrees[x], degrees[y]) > depth)
    return searches[:count]


@kernel
def remove_edges(depths: Array, depth: int, searches: Array, states: Array) -> None:
    """Remove the edges whose search found a separating set."""
    for index in range(len(searches)):
        model, x, y = searches[index, 0], searches[index, 1], searches[index, 2]
        depths[model, x, y] = depths[model, y, x] = depth if states[index] == SEPARATED else KEPT


@kernel
def list_unshielded_triples(depths: Array, searches: Array) -> int:
    """Return the number of paths x — z — y with x and y not adjacent. Write as many to `searches` as it holds."""
    model_count, node_count, _ = depths.shape
    neighbours, count = np.empty(node_count, np.int32), 0
    for model in range(model_count):
        for z in range(node_count):
            degree = 0
            for node in range(node_count):
                neighbours[degree] = node
                degree += depths[model, z, node] == KEPT
            for j in range(1, degree):
                for i in range(j):
                    if count < len(searches):
                        _set_search(searches, count, model, neighbours[i], neighbours[j], z)
                    count += depths[model, neighbours[i], neighbours[j]] != KEPT
    return count


@inline
def _advance_cursor(cursors: Array, search: int, size: int, max_offset: int) -> bool:
    """Move to the next subset, whose i-th element is candidate i + `cursors[search, i]`.

    After the last subset, return False and move to the first.
    """
    index = size - 1
    while index >= 0 and cursors[search, index] == max_offset:
        index -= 1
    offset = cursors[search, index] + 1 if index >= 0 else 0
    for i in range(max(index, 0), size):
        cursors[search, i] = offset
    return index >= 0


@kernel
def list_statements(
    depths: Array, searches: Array, states: Array, cursors: Array, start: int, quota: int, members: Array, owners: Array
) -> tuple[int, int]:
    """List up to `quota` further statements for each unfinished search from `start` on, until `members` is full.

    A search tries the subsets of the neighbours of x, and then those of y that it has not tried yet.
    Return the number of statements, and the search at which to continue.

    cursors: (searches, depth) int32; the next subset of each search, initially zero
    """
    node_count, depth = depths.shape[1], cursors.shape[1]
    candidates, count = np.empty(node_count, np.int32), 0
    for search in range(start, len(searches)):
        end = count + quota
        if end > len(members):
            return count, search
        model, x, y, z = searches[search, 0], searches[search, 1], searches[search, 2], searches[search, 3]
        size = depth - (z >= 0)
        while states[search] < EXHAUSTED and count < end:
            is_around_x = states[search] == AROUND_X
            center, candidate_count = x if is_around_x else y, 0
            for node in range(node_count if size else 0):
                candidates[candidate_count] = node
                candidate_count += (depths[model, center, node] >= depth) & (node != x) & (node != y) & (node != z)
            has_next = candidate_count >= size
            while has_next and count < end:
                members[count, depth + 1] = z  # overwritten below if there is no z
                members[count, 0], members[count, 1], owners[count] = x, y, search
                is_new = is_around_x
                for i in range(size):
                    node = candidates[i + cursors[search, i]]
                    members[count, 2 + i] = node
                    is_new |= depths[model, x, node] < depth
                count += is_new
                has_next = _advance_cursor(cursors, search, size, candidate_count - size)
            if not has_next:
                states[search] = AROUND_Y if is_around_x and size else EXHAUSTED
    return count, len(searches)


@kernel
def record_outcomes(outcomes: Array, owners: Array, states: Array, null_counts: Array) -> None:
    """End the searches that found an independence, and count the null verdicts of each in `null_counts`."""
    for index in range(len(outcomes)):
        search = owners[index]
        states[search] |= SEPARATED * (outcomes[index] == HOLDS)
        if outcomes[index] != HOLDS and outcomes[index] != FAILS:
            null_counts[search] += 1


@kernel
def look_up_outcomes(table: Array, node_count: int, models: Array, members: Array) -> Array:
    """Return the outcome of each statement from `table`: (models, statements) uint8 over all elementary statements."""
    outcomes = np.empty(len(members), np.uint8)
    for index in range(len(members)):
        x, y = members[index, 0], members[index, 1]
        column = (x * (2 * node_count - x - 1) // 2 + y - x - 1) << (node_count - 2)
        for i in range(2, members.shape[1]):
            node = members[index, i]
            column += 1 << (node - (node > x) - (node > y))
        outcomes[index] = table[models[index], column]
    return outcomes
