"""Verdicts from joint tables, for networks small enough to have them."""

from functools import lru_cache
from math import prod

import numpy as np

from pipeline.numerics.jit import Array
from pipeline.numerics.simd_kernels import LANES, allocate_aligned_table
from pipeline.probability.dense_kernels import Layout, build_layout, evaluate_joints, multiply_tables
from pipeline.probability.elimination_kernels import CELL_BYTES, NetworkArrays
from pipeline.utils.limits import check_memory_limit, get_limit_bytes
from pipeline.variables.batch import StatementBatch

_MAX_BLOCK_BYTES = 80e6
_BYTES_PER_ELIMINATION = 4000  # filling this many bytes of a table takes as long as one small elimination


def _estimate_table_bytes(sizes: Array) -> float:
    """Estimate the memory of a table of all marginals, with its layout."""
    return (CELL_BYTES + 4) * float(np.prod(sizes + 1.0)) if len(sizes) < 30 else float("inf")


def should_use_dense_table(sizes: Array, statements: StatementBatch) -> bool:
    """Return whether a table of all marginals fits the limit and is faster than one elimination per statement."""
    table_bytes = _estimate_table_bytes(sizes)
    return table_bytes <= get_limit_bytes() and (
        statements.exhaustive or table_bytes <= _BYTES_PER_ELIMINATION * statements.count
    )


def choose_lane_count(sizes: Array, model_count: int, statements: StatementBatch) -> int:
    """Return the number of models to evaluate at once."""
    is_vectorized = model_count > 1 and statements.shared and _estimate_table_bytes(sizes) * LANES <= _MAX_BLOCK_BYTES
    return LANES if is_vectorized else 1


def compute_joints(network: NetworkArrays, model_count: int, lane_count: int) -> Array:
    """Return a table with the float and the residue of each cell of each joint, one block of models after another."""
    cell_count, block_count = prod(network.sizes.tolist()), -(-model_count // lane_count)
    check_memory_limit(CELL_BYTES * cell_count * (block_count + 2) * lane_count, "the joint tables")
    joints = allocate_aligned_table(2 * cell_count * block_count, lane_count)
    multiply_tables(
        network,
        joints,
        allocate_aligned_table(cell_count, lane_count),
        allocate_aligned_table(len(network.sizes), lane_count),
    )
    return joints


@lru_cache(maxsize=2)
def _get_layout(sizes: tuple[int, ...]) -> Layout:
    return build_layout(np.array(sizes, np.int64))


def allocate_table(sizes: Array, lane_count: int) -> tuple[Layout, Array]:
    """Return the layout of a table of all marginals, and an uninitialized table."""
    check_memory_limit(_estimate_table_bytes(sizes) * lane_count, "the table of all marginals")
    layout = _get_layout(tuple(sizes.tolist()))
    return layout, allocate_aligned_table(2 * len(layout.cells), lane_count)


def check_joints(sizes: Array, joints: Array, model_count: int, statements: StatementBatch) -> tuple[Array, Array]:
    """Return the outcomes (FAILS, HOLDS or INDETERMINATE) and the gaps, both of shape (models, statements).

    `joints` has the layout of `compute_joints`. It need not come from a network.
    """
    lane_count = LANES if joints.ndim == 2 else 1
    shape = -(-model_count // lane_count) * lane_count, statements.count
    layout, table = allocate_table(sizes, lane_count)
    outcomes, gaps = np.empty(shape, np.uint8), np.empty(shape)
    evaluate_joints(layout, joints, statements.masks, statements.order, table, outcomes.ravel(), gaps.ravel())
    return outcomes[:model_count], gaps[:model_count]
