"""Counting labelled DAGs by their layers.

The first layer holds the nodes without parents. The second holds those that have no parents once the first is removed,
and so on. So a node has a non-empty set of parents in the previous layer, and any set of parents in older layers.
"""

from functools import lru_cache
from itertools import accumulate, pairwise
from math import comb, factorial, prod
from typing import NamedTuple

import numpy as np

from pipeline.numerics.jit import Array


class Shapes(NamedTuple):
    """All labelled DAGs on some nodes, numbered in groups. The DAGs of a group have the same layer sizes."""

    layers: Array  # (shapes, nodes) int64: the layer sizes, padded with zeros
    offsets: Array  # (shapes + 1,) int64: the number of each group's first DAG
    labellings: Array  # (shapes,) int64: the number of ways to assign the nodes to the layers


def count_dags(nodes: int) -> int:
    """Count the labelled DAGs on this many nodes.

    >>> [count_dags(nodes) for nodes in range(1, 7)]
    [1, 3, 25, 543, 29281, 3781503]
    """
    return int(list_dag_shapes(nodes).offsets[-1])


@lru_cache
def list_dag_shapes(nodes: int) -> Shapes:
    shapes = _list_layer_sizes(nodes)
    labellings = [factorial(nodes) // prod(map(factorial, shape)) for shape in shapes]
    counts = [labelling_count * _count_edge_choices(shape) for labelling_count, shape in zip(labellings, shapes)]
    padded = [shape + (0,) * (nodes - len(shape)) for shape in shapes]
    return Shapes(np.array(padded), np.array(list(accumulate(counts, initial=0))), np.array(labellings))


def _list_layer_sizes(nodes: int) -> list[tuple[int, ...]]:
    if not nodes:
        return [()]
    return [(size, *rest) for size in range(nodes, 0, -1) for rest in _list_layer_sizes(nodes - size)]


def _count_edge_choices(shape: tuple[int, ...]) -> int:
    """Count the ways to choose the parents of the nodes, given layers of these sizes."""
    count, older = 1, 0
    for recent, size in pairwise(shape):
        count *= ((2**recent - 1) * 2**older) ** size
        older += recent
    return count


@lru_cache
def compute_layer_probabilities(nodes: int) -> Array:
    """Return the cumulative distributions of layer sizes in a uniformly random DAG: (nodes + 1,) * 3 float64.

    Entry [r, k, s] is the probability that the next layer has at most s nodes, if the previous layer has k and r nodes
    remain. For the first layer, k is 0. The counts come from Robinson's recursion for the DAGs on n nodes with k roots.
    """
    dag_counts = {(0, 0): 1}  # by n and k
    probabilities = np.ones((nodes + 1,) * 3)

    def store_distribution(remaining: int, k: int, counts_by_size: list[int]) -> None:
        total = sum(counts_by_size)
        probabilities[remaining, k, : remaining + 1] = [count / total for count in accumulate(counts_by_size)]

    for n in range(1, nodes + 1):
        for k in range(1, n + 1):
            remaining = n - k
            # The s nodes of the next layer need a parent among the k, and the others may have any.
            counts = [
                dag_counts.get((remaining, s), 0) * (2**k - 1) ** s * 2 ** (k * (remaining - s))
                for s in range(remaining + 1)
            ]
            dag_counts[n, k] = comb(n, k) * sum(counts)
            store_distribution(remaining, k, counts)
    store_distribution(nodes, 0, [dag_counts.get((nodes, s), 0) for s in range(nodes + 1)])
    return probabilities
