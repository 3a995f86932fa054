"""Enumerating every choice of focal sets of a family.

Each `enumerate_*` function takes the frame, the number of sets in a choice, and a range of model numbers. It returns
the sets as bit masks: (models, sets, words) uint64.
"""

from bisect import bisect_right
from functools import lru_cache
from math import comb

import numpy as np

from pipeline.belief.space import Space
from pipeline.generators.choice_kernels import fill_successive_combinations
from pipeline.numerics.jit import Array

MAX_CHOICES = 2**62  # model numbers are 64-bit


def _unrank_combinations(population: int, count: int, models: range) -> Array:
    """Return the combinations of `count` numbers below `population` whose ranks are `models`: (models, count) int64.

    The rank of c1 < c2 < … is Σ C(ci, i), as in the combinatorial number system.

    >>> _unrank_combinations(4, 2, range(2, 6)).tolist()
    [[1, 2], [0, 3], [1, 3], [2, 3]]
    """
    combinations, rank, bound = np.empty((len(models), count), np.int64), models.start, population
    for i in range(count, 0, -1):
        bound = bisect_right(range(bound), rank, lo=i - 1, key=lambda c: comb(c, i)) - 1
        combinations[0, i - 1] = bound
        rank -= comb(bound, i)
    fill_successive_combinations(combinations)
    return combinations


def enumerate_arbitrary_sets(space: Space, count: int, models: range) -> Array:
    return (1 + _unrank_combinations(2**space.point_count - 1, count, models)).astype(np.uint64)[..., None]


def enumerate_singletons(space: Space, count: int, models: range) -> Array:
    words, bit_indices = np.divmod(_unrank_combinations(space.point_count, count, models)[..., None], 64)
    sets = np.zeros((len(models), count, space.word_count), np.uint64)
    np.put_along_axis(sets, words, np.uint64(1) << bit_indices.astype(np.uint64), axis=2)
    return sets


def enumerate_sets_with_frame(space: Space, count: int, models: range) -> Array:
    sets = np.tile(space.all_points, (len(models), count, 1))
    if count > 1:
        sets[:, :-1, 0] = 1 + _unrank_combinations(2**space.point_count - 2, count - 1, models)
    return sets


def count_layer_assignments(points: int, layers: int, required: int) -> int:
    """Count the ways to put each point in one of the layers or in none, leaving none of `required` layers empty.

    A layer of a chain of nested sets holds the points that a set adds to its predecessor. The count uses inclusion and
    exclusion.

    >>> count_layer_assignments(2, 2, 2)  # {a} ⊂ {a, b} and {b} ⊂ {a, b}
    2
    """
    terms = (
        comb(required, missed) * (layers + 1 - missed) ** points * (-1) ** missed for missed in range(required + 1)
    )
    return sum(terms)


@lru_cache(maxsize=4)
def _build_layer_count_table(points: int, layers: int) -> Array:
    """Tabulate `count_layer_assignments` by remaining points and empty layers: (points, layers + 1) int64.

    Entries are clipped to MAX_CHOICES. No valid model number reaches a clipped entry.
    """
    counts = [
        [count_layer_assignments(remaining, layers, empty) for empty in range(layers + 1)]
        for remaining in range(points)
    ]
    return np.minimum(np.array(counts, object), MAX_CHOICES).astype(np.int64)


def enumerate_nested_sets(space: Space, count: int, models: range) -> Array:
    """Decode each model number one point at a time, using the number of choices that each layer leaves."""
    counts, rows = _build_layer_count_table(space.point_count, count), np.arange(len(models))
    rank = models.start + rows
    layers = np.zeros((len(models), count + 1), np.uint64)  # the last column holds the points that are in no set
    for point in range(space.point_count):
        empty = layers == 0
        empty[:, count] = False
        choices = counts[space.point_count - 1 - point, empty.sum(axis=1, keepdims=True) - empty]
        ends = choices.cumsum(axis=1)
        layer = (ends <= rank[:, None]).sum(axis=1)
        rank -= (ends - choices)[rows, layer]
        layers[rows, layer] |= np.uint64(1 << point)
    return np.bitwise_or.accumulate(layers[:, :count], axis=1)[..., None]
