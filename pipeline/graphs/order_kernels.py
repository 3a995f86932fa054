"""Search for a cheap order of variable elimination, by the greedy rules of Kjærulff (1990)."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pipeline.graphs.family_kernels import Scopes
from pipeline.numerics.hash_kernels import mix_bits
from pipeline.numerics.jit import Array, inline, kernel, subroutine

_MAX_NEIGHBOURS = 64
_MAX_ATTEMPTS = 24
_SEARCH_COST = 1200.0  # the time of one greedy search, per variable, in units of one eliminated table cell
_INFEASIBLE_CELLS = 1e30


class Order(NamedTuple):
    """An elimination order and its costs. It is invalid if `cells` exceeds `max_cells`."""

    variables: Array  # int64
    cells: float  # total size of the intermediate tables
    work: float  # total size of the products that are summed
    links: int  # an upper bound on the total number of variables in the intermediate tables


# The graph is stored as linked adjacency lists. A row of `nodes` has the head of a list in `links`; link 0 ends it.
_FIRST_LINK, _DEGREE, _ELIMINATED = range(3)
_NEIGHBOUR, _NEXT_LINK = range(2)


@inline
def _is_adjacent(nodes: Array, links: Array, a: int, b: int) -> bool:
    if nodes[a, _DEGREE] > nodes[b, _DEGREE]:
        a, b = b, a
    link = nodes[a, _FIRST_LINK]
    while link and links[link, _NEIGHBOUR] != b:
        link = links[link, _NEXT_LINK]
    return link != 0


@subroutine
def _connect_clique(nodes: Array, links: Array, link_count: int, clique: Array) -> int:
    """Connect each pair of nodes in `clique`. Return the new number of links in use."""
    for i in range(len(clique)):
        for j in range(i):
            if not _is_adjacent(nodes, links, clique[i], clique[j]):
                for a, b in ((clique[i], clique[j]), (clique[j], clique[i])):
                    links[link_count, _NEIGHBOUR], links[link_count, _NEXT_LINK] = b, nodes[a, _FIRST_LINK]
                    nodes[a, _FIRST_LINK] = link_count
                    nodes[a, _DEGREE] += 1
                    link_count += 1
    return link_count


@subroutine
def _list_neighbours(nodes: Array, links: Array, sizes: Array, v: int, neighbours: Array) -> float:
    """Write the neighbours of v to `neighbours`, and unlink eliminated ones. Return the size of a table over them."""
    if nodes[v, _DEGREE] > _MAX_NEIGHBOURS:
        return _INFEASIBLE_CELLS
    link, count, cells = nodes[v, _FIRST_LINK], 0, 1.0
    nodes[v, _FIRST_LINK] = 0
    while link:
        neighbour, next_link = links[link, _NEIGHBOUR], links[link, _NEXT_LINK]
        if not nodes[neighbour, _ELIMINATED]:
            links[link, _NEXT_LINK], nodes[v, _FIRST_LINK] = nodes[v, _FIRST_LINK], link
            neighbours[count] = neighbour
            count += 1
            cells *= sizes[neighbour]
        link = next_link
    return min(cells, _INFEASIBLE_CELLS)


@subroutine
def _compute_score(nodes: Array, links: Array, sizes: Array, v: int, attempt: int, neighbours: Array) -> float:
    """Score v: by table size in attempt 0, by weighted fill-in in attempt 1, and by noisy fill-in after that."""
    cells = _list_neighbours(nodes, links, sizes, v, neighbours)
    if attempt == 0 or cells >= _INFEASIBLE_CELLS:
        return cells
    fill = cells / (cells + 1e6)  # below 1, so the smaller table only breaks ties
    for i in range(nodes[v, _DEGREE]):
        for j in range(i):
            if not _is_adjacent(nodes, links, neighbours[i], neighbours[j]):
                fill += sizes[neighbours[i]] * sizes[neighbours[j]]
    noise = int64(mix_bits(uint64(v * 64 + attempt)) & 1023) / 1024
    return fill if attempt == 1 else fill * (1 + noise)


@inline
def _update_winner(tournament: Array, scores: Array, tree_node: int) -> None:
    """Set a node of the tournament tree to the child with the lower score. `tournament[1]` is the overall minimum."""
    a, b = tournament[2 * tree_node], tournament[2 * tree_node + 1]
    tournament[tree_node] = a if scores[a] <= scores[b] else b


@inline
def _update_score(tournament: Array, scores: Array, v: int, score: float) -> None:
    scores[v] = score
    tree_node = (len(scores) + v) >> 1
    while tree_node:
        _update_winner(tournament, scores, tree_node)
        tree_node >>= 1


@kernel
def _find_greedy_order(sizes: Array, scopes: Scopes, kept_count: int, attempt: int, max_cells: float) -> Order:
    """Eliminate the variable with the lowest score, link its neighbours, and score those again."""
    (offsets, members), count, pairs = scopes, len(sizes), 1
    for scope in range(len(offsets) - 1):
        pairs += (offsets[scope + 1] - offsets[scope]) ** 2
    nodes, links, link_count = np.zeros((count, 3), np.int64), np.empty((2 * pairs, 2), np.int64), int64(1)
    for scope in range(len(offsets) - 1):
        link_count = _connect_clique(nodes, links, link_count, members[offsets[scope] : offsets[scope + 1]])

    tournament, scores = np.zeros(2 * count, np.int64), np.empty(count)
    clique, neighbours = np.empty(_MAX_NEIGHBOURS, np.int64), np.empty(_MAX_NEIGHBOURS, np.int64)
    for v in range(count):
        tournament[count + v] = v
        scores[v] = np.inf if v < kept_count else _compute_score(nodes, links, sizes, v, attempt, neighbours)
    for tree_node in range(count - 1, 0, -1):
        _update_winner(tournament, scores, tree_node)

    order, total_cells, work = np.empty(count - kept_count, np.int64), 0.0, 0.0
    for position in range(count - kept_count):
        v = order[position] = tournament[1]
        cells, degree = _list_neighbours(nodes, links, sizes, v, clique), nodes[v, _DEGREE]
        total_cells += cells
        work += cells * sizes[v]
        if total_cells > max_cells or cells >= _INFEASIBLE_CELLS:
            return Order(order, total_cells, np.inf, link_count)
        if link_count + degree * degree > len(links):
            resized = np.empty((2 * link_count + degree * degree, 2), np.int64)
            for link in range(link_count):
                resized[link, _NEIGHBOUR], resized[link, _NEXT_LINK] = links[link, _NEIGHBOUR], links[link, _NEXT_LINK]
            links = resized
        link_count = _connect_clique(nodes, links, link_count, clique[:degree])
        nodes[v, _ELIMINATED] = 1
        _update_score(tournament, scores, v, np.inf)
        for i in range(degree):
            nodes[clique[i], _DEGREE] -= 1
        for i in range(degree):
            score = _compute_score(
                nodes, links, sizes, clique[i], attempt, neighbours
            )  # also prunes a kept node's links
            if clique[i] >= kept_count:
                _update_score(tournament, scores, clique[i], score)
    return Order(order, total_cells, work, link_count)


@kernel
def find_best_order(sizes: Array, scopes: Scopes, kept_count: int, max_cells: float) -> Order:
    """Order the variables from `kept_count` on. Further attempts are made while they cost less than the elimination."""
    best = Order(np.empty(0, np.int64), np.inf, np.inf, int64(0))
    for attempt in range(_MAX_ATTEMPTS):
        if best.work < _SEARCH_COST * attempt * attempt * len(sizes):
            break
        order = _find_greedy_order(sizes, scopes, kept_count, attempt, max_cells)
        if order.work < best.work or (best.work == np.inf and order.cells < best.cells):
            best = order
    return best
