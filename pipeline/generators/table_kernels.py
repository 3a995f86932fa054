"""Generating random probability tables. `sizes` has the number of states of each node: (nodes,) int64."""

import numpy as np
from numba import int64, uint64

from pipeline.generators.random_kernels import Stream, draw_composition, draw_integer, draw_uniform, init_stream
from pipeline.numerics.jit import Array, inline, kernel

_MAX_OFFSET = 1e18  # fits in int64, and exceeds every memory limit


@kernel
def compute_table_offsets(sizes: Array, starts: Array, parents: Array, table_starts: Array) -> float:
    """Fill `table_starts`, (models·nodes + 1,) int64, with the offset of each table in one flat array.

    Return the total number of entries, as a float because it can overflow an integer.
    """
    total, nodes = 0.0, len(sizes)
    for base in range(0, len(starts) - 1, nodes):
        for v in range(nodes):
            entries = float(sizes[v])
            for edge in range(starts[base + v], starts[base + v + 1]):
                entries *= sizes[parents[edge]]
            total += entries
            table_starts[base + v + 1] = int64(min(total, _MAX_OFFSET))
    return total


@inline
def _draw_row(stream: Array, resolution: int, zeros: float, row: Array) -> None:
    """Draw one row of weights. At least one is positive; within that limit, `zeros` is the fraction of zeros."""
    states = nonzero_count = len(row)
    if zeros:
        for _ in range(states - 1):
            nonzero_count -= draw_uniform(stream) * (states - 1) < zeros * states
    draw_composition(stream, resolution, nonzero_count, row)
    for entry in range(nonzero_count, states):  # shuffle the zeros in
        other = draw_integer(stream, entry + 1)
        row[entry] = row[other]
        row[other] = 0


@kernel
def generate_random_tables(
    key: int,
    first: int,
    sizes: Array,
    table_starts: Array,
    resolution: int,
    zeros: float,
    weights: Array,
    numbers: Array,
) -> None:
    """Draw each row uniformly from the distributions in multiples of 1/resolution, for the models from `first` on.

    Fill `weights`, (entries,) int64, with the numerators. Fill `numbers`, (entries, 2) float64, with each entry's
    probability and its residue, which is the numerator.
    """
    stream, nodes = np.empty(1, np.uint64), len(sizes)
    tables_per_loop = nodes if (sizes == sizes[0]).all() else 1  # rows of equal length share a loop
    for model in range((len(table_starts) - 1) // nodes):
        init_stream(stream, key, first + model, Stream.TABLES.value)
        for v in range(0, nodes, tables_per_loop):
            states = sizes[v]
            row, end = table_starts[model * nodes + v], table_starts[model * nodes + v + tables_per_loop]
            while row < end:
                if states == 2 and not zeros:  # equivalent to _draw_row, but faster
                    weight = 1 + draw_integer(stream, resolution - 1)
                    weights[uint64(row)] = weight
                    weights[uint64(row + 1)] = resolution - weight
                else:
                    _draw_row(stream, resolution, zeros, weights[row : row + states])
                row += states
    flat = numbers.reshape(-1)
    for entry in range(len(weights)):
        flat[2 * entry] = weights[entry] / resolution
        flat[2 * entry + 1] = weights[entry]
