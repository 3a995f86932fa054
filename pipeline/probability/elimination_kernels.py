"""Marginals of large networks, by variable elimination over the ancestors of the query and evidence variables.

A table is (cells, 2) float64, with the last variable fastest. For a verdict, a row holds the float and the
residue of a probability. For a posterior it holds a wide float, which cannot underflow.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from pipeline.graphs.family_kernels import Scopes, find_disconnected_families, list_ancestral_families
from pipeline.graphs.plan_kernels import NONE, Plan, make_plan
from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.residue_kernels import multiply_residues, reduce_residue
from pipeline.numerics.simd_kernels import LANES, extract_lane, gather_pairs
from pipeline.probability.wide_kernels import add_wide, multiply_wide, normalize_wide

CELL_BYTES = 16
# The two number formats. Numba would compile a separate kernel for each of Python's True and False.
WIDE: Any = np.True_
WITH_RESIDUES: Any = np.False_
_BLOCK_CELLS = 256
Pair = tuple[Any, Any]  # the two columns of a table, each as a SIMD vector over LANES cells


class NetworkArrays(NamedTuple):
    """A batch of networks as kernel arguments. Node v of model m has the index m · variables + v."""

    sizes: Array  # (variables,) int64
    starts: Array  # (nodes + 1,) int64: where each node's parents start
    parents: Array  # (edges,) int32
    table_starts: Array  # (nodes + 1,) int64: where each node's entries start
    numbers: Array  # (entries, 2) float64


class _Factors(NamedTuple):
    """The factors of an elimination: the ancestors' tables in `entries`, then the result of each step in `pool`."""

    sizes: Array  # (ancestors,) int64
    entries: Array  # (entries, 2) float64
    pool: Array  # (cells of the plan, 2) float64
    first_cells: Array  # (factors,) int64: each factor's first cell that agrees with the evidence


class _BucketCursor(NamedTuple):
    """The positions of the cells of a step's result in each factor of its bucket.

    The last few variables of the result form a block, whose offsets are computed once. The others are *outer*.
    """

    bucket: Array  # (bucket,) int64: the factors
    offsets: Array  # (groups of cells · bucket, LANES) int64: of a block's cells, from its start
    strides: Array  # (bucket, outer variables + 1) int64: the eliminated variable is last
    block_starts: Array  # (bucket,) int64: the offset of the current block in each factor


@kernel
def compute_marginal(
    network: NetworkArrays, model: int, variables: Array, states: Array, is_wide: bool, max_cells: float
) -> tuple[Array, float]:
    """Return a table proportional to p(kept, evidence), and the number of cells that the elimination needs.

    `variables` (int32) lists the kept variables and then the observed ones, whose states are `states` (int32).
    The table is empty if the elimination needs more than `max_cells`.
    """
    count, kept_count = len(network.sizes), len(variables) - len(states)
    nodes, families = _select_relevant_tables(network, model, variables, states)
    sizes = np.empty(len(nodes), np.int64)
    for i in range(len(nodes)):
        sizes[i] = network.sizes[nodes[i]]
    plan = make_plan(sizes, families, kept_count, len(states), max_cells)
    if plan.cells > max_cells:
        return np.empty((0, 2)), plan.cells

    first_cells = np.empty(len(plan.next_factor), np.int64)
    for i in range(len(nodes)):
        first_cells[i] = network.table_starts[model * count + nodes[i]]
        for position in range(families.offsets[i], families.offsets[i + 1]):
            v = families.members[position]
            if kept_count <= v < len(variables):
                first_cells[i] += states[v - kept_count] * _get_stride(sizes, families, i, v)
    factors = _Factors(sizes, network.numbers, np.empty((int(plan.cells), 2)), first_cells)
    used_cells = 0
    for step_index in range(len(plan.order)):
        first_cells[len(nodes) + step_index] = used_cells
        used_cells += _run_step(factors, plan, step_index, is_wide)
    return factors.pool[first_cells[-1] : used_cells], plan.cells


@kernel
def _select_relevant_tables(
    network: NetworkArrays, model: int, variables: Array, states: Array
) -> tuple[Array, Scopes]:
    """Return the ancestors and their families, treating an observed node as a root where that is harmless.

    It is harmless if the node's table is disconnected from the kept variables and allows the observed state in every
    row. Such a table neither changes the posterior nor makes the evidence impossible, so its first row is used.
    """
    count, kept_count = len(network.sizes), len(variables) - len(states)
    starts, as_roots = network.starts[model * count : (model + 1) * count + 1], np.zeros(len(variables), np.bool_)
    nodes, families = list_ancestral_families(starts, network.parents, variables, as_roots)
    if not len(states):
        return nodes, families
    is_cut_off = find_disconnected_families(families, kept_count, len(states))
    for i in range(kept_count, len(variables)):
        as_roots[i] = is_cut_off[i] and _is_always_possible(network, model, variables[i], states[i - kept_count])
    return list_ancestral_families(starts, network.parents, variables, as_roots)


@inline
def _is_always_possible(network: NetworkArrays, model: int, v: int, state: int) -> bool:
    node = model * len(network.sizes) + v
    for entry in range(network.table_starts[node] + state, network.table_starts[node + 1], network.sizes[v]):
        if network.numbers[entry, 0] == 0:
            return False
    return True


@kernel
def _run_step(factors: _Factors, plan: Plan, step_index: int, is_wide: bool) -> int:
    """Compute result(scope) = Σ over the eliminated variable of Π over the bucket. Return its cell count."""
    sizes, result = factors.sizes, len(factors.sizes) + step_index
    scope = plan.scopes.members[plan.scopes.offsets[result] : plan.scopes.offsets[result + 1]]
    outer, block_cells, blocks = len(scope), 1, 1
    while outer and (block_cells == 1 or block_cells * sizes[scope[outer - 1]] <= _BLOCK_CELLS):
        outer -= 1
        block_cells *= sizes[scope[outer]]
    for v in scope[:outer]:
        blocks *= sizes[v]
    count, factor = 0, plan.first[step_index]
    while factor != NONE:
        count, factor = count + 1, plan.next_factor[factor]

    groups = (block_cells + LANES - 1) // LANES
    offsets, strides = np.zeros((count * groups, LANES), np.int64), np.empty((count, outer + 1), np.int64)
    cursor = _BucketCursor(np.empty(count, np.int64), offsets, strides, np.empty(count, np.int64))
    _initialize_cursor(cursor, factors, plan, step_index, scope)
    states = 1 if plan.order[step_index] == NONE else sizes[plan.order[step_index]]
    _fill_result(factors, cursor, states, scope[:outer], blocks, block_cells, factors.first_cells[result], is_wide)
    return blocks * block_cells


@subroutine
def _fill_result(
    factors: _Factors,
    cursor: _BucketCursor,
    states: int,
    outer: Array,
    blocks: int,
    block_cells: int,
    start: int,
    is_wide: bool,
) -> None:
    for block in range(blocks):
        for first in range(0, block_cells, LANES):
            total = _sum_products(factors, cursor, states, first // LANES, is_wide)
            for position in range(min(LANES, block_cells - first)):
                cell = uint64(start + block * block_cells + first + position)
                factors.pool[cell, 0], factors.pool[cell, 1] = (
                    extract_lane(total[0], position),
                    extract_lane(total[1], position),
                )
        _advance_cursor(cursor, factors.sizes, outer, block + 1)


@inline
def _sum_products(factors: _Factors, cursor: _BucketCursor, states: int, group: int, is_wide: bool) -> Pair:
    """Compute one group of LANES cells of the current block."""
    total = _multiply_bucket(factors, cursor, 0, group, is_wide)
    for state in range(1, states):
        total = _add_pairs(total, _multiply_bucket(factors, cursor, state, group, is_wide), is_wide)
    return normalize_wide(total) if is_wide else total


@inline
def _multiply_bucket(factors: _Factors, cursor: _BucketCursor, state: int, group: int, is_wide: bool) -> Pair:
    product = _gather_entries(factors, cursor, 0, state, group)
    for i in range(1, len(cursor.bucket)):
        product = _multiply_pairs(product, _gather_entries(factors, cursor, i, state, group), is_wide)
    return product


@inline
def _gather_entries(factors: _Factors, cursor: _BucketCursor, i: int, state: int, group: int) -> Pair:
    """Load the entries of factor i of the bucket, with the eliminated variable in `state`."""
    slot = uint64(i)
    table = factors.entries if cursor.bucket[slot] < len(factors.sizes) else factors.pool
    start = cursor.block_starts[slot] + state * cursor.strides[slot, -1]
    return gather_pairs(table[uint64(start) :], cursor.offsets, group * len(cursor.bucket) + i)


@inline
def _multiply_pairs(a: Pair, b: Pair, is_wide: bool) -> Pair:
    return multiply_wide(a, b) if is_wide else (a[0] * b[0], multiply_residues(a[1], b[1]))


@inline
def _add_pairs(a: Pair, b: Pair, is_wide: bool) -> Pair:
    return add_wide(a, b) if is_wide else (a[0] + b[0], reduce_residue(a[1] + b[1]))


@inline
def _get_stride(sizes: Array, scopes: Scopes, factor: int, v: int) -> int:
    """Return the stride of variable v in a factor, or 0 if v is not in its scope."""
    stride = 1
    for position in range(scopes.offsets[factor + 1] - 1, scopes.offsets[factor] - 1, -1):
        if scopes.members[position] == v:
            return stride
        stride *= sizes[scopes.members[position]]
    return 0


@subroutine
def _initialize_cursor(cursor: _BucketCursor, factors: _Factors, plan: Plan, step_index: int, scope: Array) -> None:
    sizes, outer = factors.sizes, cursor.strides.shape[1] - 1
    factor = plan.first[step_index]
    for i in range(len(cursor.bucket)):
        cursor.bucket[i], cursor.block_starts[i] = factor, factors.first_cells[factor]
        for axis in range(outer):
            cursor.strides[i, axis] = _get_stride(sizes, plan.scopes, factor, scope[axis])
        cursor.strides[i, outer] = _get_stride(sizes, plan.scopes, factor, plan.order[step_index])
        filled_count = 1
        for axis in range(len(scope) - 1, outer - 1, -1):
            stride = _get_stride(sizes, plan.scopes, factor, scope[axis])
            for cell in range(filled_count, filled_count * sizes[scope[axis]]):
                cursor.offsets[_locate_offset(cursor, i, cell)] = (
                    cursor.offsets[_locate_offset(cursor, i, cell - filled_count)] + stride
                )
            filled_count *= sizes[scope[axis]]
        factor = plan.next_factor[factor]


@inline
def _locate_offset(cursor: _BucketCursor, i: int, cell: int) -> tuple[int, int]:
    return uint64(cell // LANES * len(cursor.bucket) + i), uint64(cell % LANES)


@inline
def _advance_cursor(cursor: _BucketCursor, sizes: Array, outer: Array, block: int) -> None:
    """Advance `block_starts` to `block`. A variable that wraps around carries into the preceding one."""
    for axis in range(len(outer) - 1, -1, -1):
        states = sizes[outer[axis]]
        wraps = block % states == 0
        for i in range(len(cursor.bucket)):
            cursor.block_starts[i] += cursor.strides[i, axis] * (1 - states if wraps else 1)
        if not wraps:
            return
        block //= states
