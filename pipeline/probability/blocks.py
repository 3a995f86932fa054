"""All elementary statements of a medium-sized network, a few variables at a time; see `block_kernels`."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from math import prod

import numpy as np

from pipeline.numerics.jit import Array
from pipeline.numerics.simd_kernels import LANES, allocate_aligned_table
from pipeline.probability.block_kernels import Scratch, Split, evaluate_split
from pipeline.probability.dense_kernels import build_layout
from pipeline.probability.elimination_kernels import CELL_BYTES
from pipeline.utils.limits import check_memory_limit, get_limit_bytes
from pipeline.variables.batch import StatementBatch

_MAX_INNER_CELLS = 3**6  # of a table of all marginals that fits the CPU cache
_MIN_CELLS = 3**10  # below this, one table for LANES models is as fast
_MAX_VARIABLES = 30

Sizes = tuple[int, ...]


def should_use_blocks(sizes: Array, statements: StatementBatch) -> bool:
    """Return whether to evaluate in blocks. The batch size plays no part, so it cannot affect a model's gaps."""
    if not statements.exhaustive or len(sizes) > _MAX_VARIABLES or np.prod(sizes + 1.0) < _MIN_CELLS:
        return False
    return statements.is_elementary and _estimate_scratch_bytes(tuple(sizes.tolist())) <= get_limit_bytes()


def check_in_blocks(sizes: Array, joints: Array, model_count: int, statements: StatementBatch) -> tuple[Array, Array]:
    """Return outcomes and gaps like `dense.check_joints`, for joints with one lane."""
    shape = tuple(sizes.tolist())
    check_memory_limit(_estimate_scratch_bytes(shape), "the tables of marginals")
    splits = _build_splits(shape, statements)
    outer_table = allocate_aligned_table(max(_count_outer_rows(shape, inner) for inner in splits), LANES)
    inner_table = allocate_aligned_table(max(2 * len(split.inner.cells) for split in splits.values()), LANES)
    sums = allocate_aligned_table(max(2 * np.diff(split.offsets).max() for split in splits.values()), LANES)
    outcomes, gaps = np.empty((model_count, statements.count), np.uint8), np.empty((model_count, statements.count))
    for inner, split in splits.items():
        scratch = Scratch(outer_table[: _count_outer_rows(shape, inner)], inner_table, sums)
        for model, joint in enumerate(joints.reshape(model_count, *shape, 2)):
            evaluate_split(split, _move_inner_cells_to_lanes(joint, inner), scratch, outcomes[model], gaps[model])
    return outcomes, gaps


def _list_outer_variables(sizes: Sizes, inner: Sizes) -> list[int]:
    return [v for v in range(len(sizes)) if v not in inner]


def _count_outer_rows(sizes: Sizes, inner: Sizes) -> int:
    blocks = -(-prod(sizes[v] for v in inner) // LANES)
    return blocks * 2 * prod(sizes[v] + 1 for v in _list_outer_variables(sizes, inner))


def _estimate_scratch_bytes(sizes: Sizes) -> int:
    rows = max(
        _count_outer_rows(sizes, inner) + 2 * prod(sizes[v] + 1 for v in inner)
        for inner in _cover_variable_pairs(sizes)
    )
    return rows * LANES * 8 + 3 * CELL_BYTES * prod(sizes)  # plus copies of the joint


def _move_inner_cells_to_lanes(joint: Array, inner: Sizes) -> Array:
    """Convert `joint`, (*sizes, 2), to a table of joints over the outer variables, with a lane per inner cell."""
    cells = prod(joint.shape[v] for v in inner)
    by_inner_cell = joint.transpose(*inner, *_list_outer_variables(joint.shape, inner)).reshape(cells, -1)
    if padding := -cells % LANES:
        by_inner_cell = np.pad(by_inner_cell, ((0, padding), (0, 0)))
    return by_inner_cell.reshape(-1, LANES, by_inner_cell.shape[1]).swapaxes(1, 2).copy().reshape(-1, LANES)


@lru_cache(maxsize=2)
def _cover_variable_pairs(sizes: Sizes) -> list[Sizes]:
    """Greedily choose sets of inner variables so that each pair of variables is in one set."""
    uncovered, cover = set(combinations(range(len(sizes)), 2)), []
    while uncovered:
        inner = set(min(uncovered))
        while len(inner) < len(sizes) - 1:
            largest_factor = _MAX_INNER_CELLS // prod(sizes[v] + 1 for v in inner)
            gains = {
                v: sum((min(u, v), max(u, v)) in uncovered for u in inner)
                for v in range(len(sizes))
                if v not in inner and sizes[v] + 1 <= largest_factor
            }
            if not gains:
                break
            inner.add(max(gains, key=gains.__getitem__))
        cover.append(tuple(sorted(inner)))
        uncovered -= set(combinations(cover[-1], 2))
    return cover


@lru_cache(maxsize=1)
def _build_splits(sizes: Sizes, statements: StatementBatch) -> dict[Sizes, Split]:
    """Assign each statement to the first set of inner variables that contains its x and y."""
    masks, splits = statements.masks[0], {}
    pairs, is_unassigned = masks[:, 0] | masks[:, 1], np.ones(statements.count, bool)
    for inner in _cover_variable_pairs(sizes):
        outer = _list_outer_variables(sizes, inner)
        rows = np.flatnonzero(is_unassigned & (pairs & sum(1 << v for v in outer) == 0))
        is_unassigned[rows] = False
        inner_masks, outer_masks = (
            _build_mask_projection(inner, len(sizes))[masks[rows]],
            _build_mask_projection(outer, len(sizes))[masks[rows, 2]],
        )
        # Loops of equal length are predicted well, and statements on the same variables share their marginal.
        union = np.bitwise_or.reduce(inner_masks, axis=1)
        order = np.lexsort((union, np.bitwise_count(union), outer_masks))
        splits[inner] = Split(
            build_layout(np.array([sizes[v] for v in inner], np.int64)),
            build_layout(np.array([sizes[v] for v in outer], np.int64)),
            np.searchsorted(outer_masks[order], np.arange(2 ** len(outer) + 1)),
            inner_masks[order].astype(np.uint16),
            rows[order].astype(np.uint32),
        )
    return splits


def _build_mask_projection(selected: Sequence[int], variable_count: int) -> Array:
    """Map each bit mask over all variables to the bit mask over the `selected` variables."""
    masks = np.arange(2**variable_count)
    return sum(((masks >> v & 1) << bit for bit, v in enumerate(selected)), np.zeros_like(masks))
