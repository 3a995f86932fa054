"""Kernel that maps focal sets into a shared frame, where each model has its own axis for each variable."""

from numba import uint32, uint64

from pipeline.belief.set_kernels import ONE, ZERO
from pipeline.numerics.jit import Array, kernel


@kernel
def map_sets_to_axes(sets: Array, starts: Array, states: Array, axes: Array, cylinders: Array, out: Array) -> None:
    """Add to each row of `out` the cylinder of every point in the same row of `sets`.

    sets: (focal sets, words) uint64, divided into models by `starts`.
    states: (points, variables) int64, the states at each point of the source frame.
    axes: (models, variables) int64, the axis of the shared frame that holds each variable.
    cylinders: (axes, states, words) uint64, the points of the shared frame where an axis has a state.
    """
    for m in range(len(axes)):
        for point in range(len(states)):
            for w in range(out.shape[1]):
                cylinder = ~ZERO
                for v in range(axes.shape[1]):
                    cylinder &= cylinders[axes[m, v], states[point, v], w]
                for row in range(starts[m], starts[m + 1]):
                    has_point = sets[uint32(row), point >> 6] >> uint64(point & 63) & ONE
                    out[uint32(row), w] |= cylinder * has_point
