"""The focal sets of one assignment, described by their projections onto single variables."""

import numpy as np

from pipeline.belief.space import Space
from pipeline.numerics.jit import Array


def project_onto_axes(space: Space, sets: Array) -> list[Array]:
    """Return for each variable of `space` which of its states each set contains, as (sets, states) bool.

    sets: (sets, words) uint64.
    """
    projections = []
    for axis, size in enumerate(space.sizes):
        cylinders = space.compute_cylinders(np.full(size, axis), np.arange(size))
        projections.append(np.column_stack([(sets & cylinder).any(axis=1) for cylinder in cylinders]))
    return projections
