"""Violations of faithfulness among the elementary statements of small networks.

Each kernel finds, for each model, the index of a statement that violates an assumption, NO_VIOLATION, or UNDECIDED if
only a statement without a verdict could violate it. `masks` is (statements, 3) int64: the bit masks of x, y and z.
"""

from math import log, log2, sqrt

import numpy as np
from numba import uint64

from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.outcomes import FAILS, HOLDS

NO_VIOLATION, UNDECIDED = -1, -2
ADJACENCY, ORIENTATION = range(2)
_MAX_FLOAT_ERROR = 1e-11  # bounds the rounding error of a gap, and of a mutual information in bits


@kernel
def find_structural_violations(
    starts: Array, parents: Array, node_count: int, masks: Array, outcomes: Array, violations: Array
) -> None:
    """Fill `violations`: (2, models) int64, indexed by ADJACENCY and ORIENTATION. It must be NO_VIOLATION on entry."""
    children, neighbours = np.empty(node_count, np.int64), np.empty(node_count, np.int64)
    set_count = (1 << node_count) // 4
    for model in range(len(outcomes)):
        children.fill(0)
        neighbours.fill(0)
        for node in range(node_count):
            for edge in range(starts[model * node_count + node], starts[model * node_count + node + 1]):
                children[parents[edge]] |= 1 << node
                neighbours[parents[edge]] |= 1 << node
                neighbours[node] |= 1 << parents[edge]
        end = 0
        for x in range(node_count):
            for y in range(x + 1, node_count):
                start, end = end, end + set_count
                is_adjacent = neighbours[x] >> y & 1
                colliders = children[x] & children[y]
                non_colliders = neighbours[x] & neighbours[y] & ~colliders
                assumption = ADJACENCY if is_adjacent else ORIENTATION
                for statement in range(start, end):
                    given, outcome = masks[uint64(statement), 2], outcomes[model, uint64(statement)]
                    must_fail = is_adjacent | (given & colliders) | (~given & non_colliders)
                    if (must_fail != 0) & (outcome != FAILS) and violations[assumption, model] < 0:
                        violations[assumption, model] = statement if outcome == HOLDS else UNDECIDED


@inline
def _count_states(sizes: Array, mask: int) -> int:
    count = 1
    for variable in range(len(sizes)):
        count *= sizes[variable] if mask >> variable & 1 else 1
    return count


@subroutine
def _compute_information(sizes: Array, joint: Array, roles: Array, cells: Array, table: Array) -> float:
    """Return I(x; y | z) in bits. `roles` has their bit masks, and `cells` and `table` are scratch space.

    The table has a cell for each (z, x, y), followed by space for the margin of y.
    """
    x_size, y_size = _count_states(sizes, roles[0]), _count_states(sizes, roles[1])
    cells[0], cell_count, table_size = 0, 1, x_size * y_size
    for variable in range(len(sizes) - 1, -1, -1):
        stride = (roles[0] >> variable & 1) * y_size + (roles[1] >> variable & 1)
        if roles[2] >> variable & 1:
            stride, table_size = table_size, table_size * sizes[variable]
        for state in range(1, sizes[variable]):
            for cell in range(cell_count):
                cells[uint64(state * cell_count + cell)] = cells[cell] + state * stride
        cell_count *= sizes[variable]
    for cell in range(table_size):
        table[cell] = 0
    for cell in range(cell_count):
        table[cells[cell]] += joint[cell, 0]

    information = 0.0
    for start in range(0, table_size, x_size * y_size):
        p_z = 0.0
        for y in range(y_size):
            p_yz = 0.0
            for x in range(x_size):
                p_yz += table[start + x * y_size + y]
            table[table_size + y] = p_yz
            p_z += p_yz
        for row in range(start, start + x_size * y_size, y_size):
            p_xz = 0.0
            for y in range(y_size):
                p_xz += table[row + y]
            for y in range(y_size):
                if table[row + y] > 1e-100:  # a smaller term is far below the rounding error, and could overflow
                    information += table[row + y] * log2(table[row + y] * p_z / (p_xz * table[table_size + y]))
    return information


@kernel
def find_weak_dependences(
    sizes: Array, joints: Array, masks: Array, separated: Array, gaps: Array, threshold: float
) -> Array:
    """Return for each model a connected statement whose mutual information is under `threshold` bits.

    joints: (models, cells, 2) float64; the probabilities are at [:, :, 0]
    separated, gaps: (models, statements)
    """
    model_count, statement_count = gaps.shape
    violations = np.empty(model_count, np.int64)
    cells, table = np.empty(joints.shape[1], np.uint32), np.empty(2 * joints.shape[1])
    max_gap = sqrt(threshold * log(2) / 2) + _MAX_FLOAT_ERROR  # by Pinsker's inequality
    for model in range(model_count):
        weakest, min_gap = 0, np.inf
        for statement in range(statement_count):
            gap = gaps[model, statement] + 2.0 * separated[model, statement]
            if gap < min_gap:
                weakest, min_gap = statement, gap
        violations[model] = NO_VIOLATION
        for offset in range(statement_count):  # the statement with the smallest gap usually ends the search
            statement = (weakest + offset) % statement_count
            if not separated[model, statement] and gaps[model, statement] <= max_gap:
                information = _compute_information(sizes, joints[model], masks[statement], cells, table)
                if information < threshold - _MAX_FLOAT_ERROR:
                    violations[model] = statement
                    break
                if information < threshold + _MAX_FLOAT_ERROR:
                    violations[model] = UNDECIDED
    return violations
