"""Sets of model numbers, as sorted lists of disjoint [start, stop) pairs."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence

from pipeline.storage.shards import Shard

Ranges = list[tuple[int, int]]


def merge_ranges(pairs: Iterable[Sequence[int]]) -> Ranges:
    """Return the union of [start, stop) pairs.

    >>> merge_ranges([(5, 9), (0, 2), (2, 3), (6, 7), (4, 4)])
    [(0, 3), (5, 9)]
    """
    ranges: Ranges = []
    for start, stop in sorted(map(tuple, pairs)):
        if ranges and start <= ranges[-1][1]:
            ranges[-1] = ranges[-1][0], max(stop, ranges[-1][1])
        elif start < stop:
            ranges.append((start, stop))
    return ranges


def subtract_ranges(ranges: Ranges, removed: Ranges) -> Ranges:
    """Return the numbers in `ranges` that are not in `removed`.

    >>> subtract_ranges([(0, 10), (20, 30)], [(2, 4), (8, 25)])
    [(0, 2), (4, 8), (25, 30)]
    """
    remaining = []
    for start, stop in ranges:
        for index in range(bisect_right(removed, start, key=lambda pair: pair[1]), len(removed)):
            if removed[index][0] >= stop:
                break
            remaining.append((start, removed[index][0]))
            start = removed[index][1]
        remaining.append((start, stop))
    return [(start, stop) for start, stop in remaining if start < stop]


def select_disjoint_shards(shards: Iterable[Shard], priority: Callable[[Shard], int]) -> list[Shard]:
    """Select disjoint shards that cover the most models. Ties go to the highest `priority`, summed over models.

    This is weighted interval scheduling. The result does not depend on the order of `shards`, so all readers agree.
    """
    ordered = sorted(shards, key=lambda shard: (shard.stop, shard))
    stops = [shard.stop for shard in ordered]
    best = [(0, 0)]  # best[i] is the highest (model count, total priority) that the first i shards can reach
    for shard in ordered:
        model_count, total_priority = best[bisect_right(stops, shard.start)]
        size = shard.stop - shard.start
        best.append(max(best[-1], (model_count + size, total_priority + size * priority(shard))))
    selected = []
    count = len(ordered)
    while count:
        if best[count] == best[count - 1]:
            count -= 1
        else:
            selected.append(ordered[count - 1])
            count = bisect_right(stops, ordered[count - 1].start)
    return selected[::-1]
