"""Kernel that converts boxes to bitsets. A box selects states of each variable and contains all their combinations."""

import numpy as np
from numba import uint64

from pipeline.numerics.jit import Array, kernel


@kernel
def fill_boxes(boxes: Array, set_rows: Array, starts: Array, offsets: Array, sets: Array) -> None:
    """Add the points of box b to the set `sets[set_rows[b]]`.

    boxes: (boxes, variables) int64. An entry k selects the states `offsets[starts[k] : starts[k+1]]`.
    offsets: int64. Each state is given by what it adds to the index of a point.
    set_rows: (boxes,) int64.
    sets: (sets, words) uint64.
    """
    positions = np.empty(boxes.shape[1], np.int64)
    for b in range(len(boxes)):
        point = 0
        for v in range(len(positions)):
            positions[v] = starts[boxes[b, v]]
            point += offsets[positions[v]]
        finished = False
        while not finished:
            sets[set_rows[b], point >> 6] |= uint64(1) << uint64(point & 63)
            finished = True
            for v in range(len(positions) - 1, -1, -1):  # advance to the next combination, last variable fastest
                first, end = starts[boxes[b, v]], starts[boxes[b, v] + 1]
                next_position = positions[v] + 1 if positions[v] + 1 < end else first
                point += offsets[next_position] - offsets[positions[v]]
                positions[v] = next_position
                if next_position != first:
                    finished = False
                    break
