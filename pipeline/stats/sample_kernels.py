"""Ancestral sampling: each node's state is drawn from its table's row for the states of its parents.

The random number of a cell depends only on the key, the model, the node and the row. So a longer sample begins
with the shorter one, however the rows are split into chunks.
"""

import numpy as np
from numba import int64, uint64

from pipeline.generators.random_kernels import draw_bits, draw_uniform, init_stream
from pipeline.numerics.hash_kernels import GOLDEN_GAMMA
from pipeline.numerics.jit import Array, kernel

_BLOCK_ROWS = 2048


@kernel
def draw_states(
    key: int,
    model: int,
    purpose: int,
    first_row: int,
    sizes: Array,
    order: Array,
    starts: Array,
    parents: Array,
    table_starts: Array,
    probabilities: Array,
    out: Array,
) -> None:
    """Fill `out`: (nodes, rows) with states, for the rows from `first_row` on.

    order: (nodes,) int64, each node after its parents
    starts, parents: one model's part of the arrays of `Dags`
    table_starts: (nodes + 1,) int64, offsets into `probabilities`: (entries,) float64, laid out as in `Networks`
    """
    stream, stream_origins = np.empty(1, np.uint64), np.empty(len(sizes), np.uint64)
    init_stream(stream, key, model, purpose)
    for node in range(len(sizes)):
        stream_origins[node] = draw_bits(stream)

    # Dividing by the row's sum makes its last entry exactly 1, so a state of probability 0 is never drawn.
    cumulative = np.empty(len(probabilities))
    for node in range(len(sizes)):
        for row in range(table_starts[node], table_starts[node + 1], sizes[node]):
            total = 0.0
            for entry in range(row, row + sizes[node]):
                total += probabilities[entry]
                cumulative[entry] = total
            for entry in range(row, row + sizes[node]):
                cumulative[entry] /= total

    table_rows = np.empty(_BLOCK_ROWS, np.int64)
    for start in range(0, out.shape[1], _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, out.shape[1] - start)
        for node in order:
            for i in range(count):
                table_rows[i] = 0
            for parent in parents[starts[node] : starts[node + 1]]:
                parent_states, size = out[parent][start:], sizes[parent]
                for i in range(count):
                    table_rows[i] = table_rows[i] * size + parent_states[i]
            states, size, table = out[node][start:], sizes[node], cumulative[table_starts[node] :]
            stream[0] = stream_origins[node] + uint64(first_row + start) * GOLDEN_GAMMA
            for i in range(count):
                threshold, row, state = draw_uniform(stream), table_rows[i] * size, 0
                for candidate in range(size - 1):
                    state += int64(table[uint64(row + candidate)] <= threshold)
                states[i] = state
