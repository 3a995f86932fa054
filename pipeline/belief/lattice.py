"""The plan and the memory with which the kernel evaluates statements on a lattice of marginals."""

from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

import numpy as np

from pipeline.belief.batch import Assignments
from pipeline.belief.criteria_kernels import Plan, Probes, Scratch, evaluate_criteria
from pipeline.belief.lattice_kernels import SPAN_COLUMNS, Lattice, Tiling
from pipeline.belief.set_kernels import allocate_hash_table
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit, get_limit_bytes
from pipeline.variables.batch import StatementBatch

# A lattice gets this many bytes, or the bytes of this many joints if that is more. A full lattice is cleared.
_LATTICE_BYTES = 150e6
_LATTICE_JOINTS = 64
_MIN_SLOTS = 5  # the joint, and the four marginals of a statement
_ROW_BYTES = 28  # one row of `Lattice.masses` and of `Lattice.origins`
_PAIRING_BLOCK = 256


class Budget(NamedTuple):
    """The work that non-interactivity may take before its outcome is TOO_LARGE."""

    probes: int  # per statement; a multiple of four
    pairs: float  # word pairs in the fingerprints of one model


FULL_BUDGET = Budget(probes=512, pairs=inf)
ZERO_BUDGET = Budget(probes=0, pairs=0.0)


def evaluate_on_lattice(joints: Assignments, statements: StatementBatch, budget: Budget = FULL_BUDGET) -> Array:
    """Return the kernel's outcomes as (criteria, models, statements) uint8. Some may still need fractions."""
    tiling, plan = _build_tiling(joints.space.sizes), _build_plan(statements, len(joints.space.sizes))
    max_set_count, tiles = max(int(joints.counts.max()), 1), len(tiling.runs)
    joint_bytes = max_set_count * (8 * tiles + _ROW_BYTES + 4)
    min_bytes = _MIN_SLOTS * joint_bytes + 4 * statements.count * len(joints)
    check_memory_limit(min_bytes, f"marginals of {max_set_count:,} focal sets")
    byte_budget = min(max(_LATTICE_BYTES, _LATTICE_JOINTS * joint_bytes), (get_limit_bytes() - min_bytes) / 2)
    lattice = _allocate_lattice(len(plan.scopes), max_set_count, tiles, byte_budget)
    probes = Probes(
        tiles=np.empty(budget.probes, np.int64),
        words=np.empty(budget.probes, np.uint64),
        commonalities=np.empty((min(budget.probes, max_set_count + 4), len(lattice.spans))),
    )
    block = min(_PAIRING_BLOCK, (max_set_count + 7) // 8 * 8)
    scratch = Scratch(
        slots=np.empty(len(plan.scopes), np.int64),
        table=allocate_hash_table(max_set_count),
        targets=np.empty(max_set_count, np.uint32),
        tile_map=np.zeros((2, tiles), np.uint32),
        words=np.empty((tiles + 1, block), np.uint64),
        terms=np.empty((2, block)),
    )
    out = np.zeros((3, len(joints), statements.count), np.uint8)
    arrays = joints.sets, joints.masses.numbers, joints.starts
    evaluate_criteria(arrays, plan, tiling, lattice, probes, scratch, (float(get_limit_bytes()), budget.pairs), out)
    return out


def _allocate_lattice(marginal_count: int, max_set_count: int, tiles: int, byte_budget: float) -> Lattice:
    """Allocate storage for all marginals, or for as many as `byte_budget` allows. Unused pages cost no memory."""

    def count_copies(joint_bytes: int, fraction: float) -> int:
        return _MIN_SLOTS + min(marginal_count, int(fraction * byte_budget / joint_bytes))

    slots = count_copies(4 * max_set_count, 0.2)
    rows = max_set_count * count_copies(_ROW_BYTES * max_set_count, 0.2)
    words = max_set_count * tiles * count_copies(8 * max_set_count * tiles, 0.6)
    return Lattice(
        spans=np.zeros((slots, SPAN_COLUMNS), np.int64),
        words=np.empty(words, np.uint64),
        masses=np.empty((rows, 3)),
        origins=np.empty(rows, np.uint32),
        images=np.empty((slots, max_set_count), np.uint32),
    )


@lru_cache(maxsize=4)
def _build_plan(statements: StatementBatch, variable_count: int) -> Plan:
    x, y, z = np.moveaxis(statements.masks, -1, 0)
    needed = np.stack([x | y | z, x | z, y | z, z], axis=-1)
    scopes, ids = np.unique(needed, return_inverse=True)
    wider = scopes[:, None] | 1 << np.arange(variable_count)
    indices = np.minimum(np.searchsorted(scopes, wider), len(scopes) - 1)
    finer = np.where(scopes[indices] == wider, indices, np.arange(len(scopes))[:, None])
    # In descending order of masks, a scope comes after all that contain it and near many of them.
    order = np.argsort(-needed[0, :, 0], kind="stable")
    ids = np.ascontiguousarray(ids.reshape(needed.shape), np.uint32)
    return Plan(scopes, finer.astype(np.uint32), ids, order.astype(np.uint32))


@lru_cache(maxsize=32)
def _build_tiling(sizes: tuple[int, ...]) -> Tiling:
    """Divide a frame into tiles. From the last variable backwards, a tile takes as many states as fit in a word."""
    axes, first_state_bits = np.empty((len(sizes), 3), np.int64), np.empty(len(sizes), np.uint64)
    starts, points = np.zeros(1, np.int64), np.ones(1, np.int64)
    bits = 1
    for v in reversed(range(len(sizes))):
        size, stride = sizes[v], prod(sizes[v + 1 :])
        states_per_tile = min(size, 64 // bits)
        states = np.arange(0, size, states_per_tile)[:, None]  # the first state of each tile
        axes[v] = len(states), states_per_tile, bits
        first_state_bits[v] = sum(1 << bit for bit in range(64) if bit // bits % states_per_tile == 0)
        starts = (states * stride + starts).ravel()
        points = (np.minimum(states_per_tile, size - states) * points).ravel()
        bits *= states_per_tile
    return Tiling(axes, first_state_bits & np.uint64(2**bits - 1), np.column_stack([starts, points]))
