"""Non-interactivity of many elementary statements, proved through a few stronger statements.

Proving x ⊥ y | Z takes one step for each pair of focal sets of two marginals, so it is expensive when Z is large.
But if x ⊥ R | Z0, then decomposition and weak union give x ⊥ y | Z whenever Z0 ⊆ Z and y ∪ Z ⊆ Z0 ∪ R. With a
small Z0, one marginal of each pair is small.

Those axioms are themselves tested on statements over sets, so this module is never used for such statements.
"""

import numpy as np

from pipeline.belief.batch import Assignments
from pipeline.belief.lattice import Budget, evaluate_on_lattice
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import FAILS, HOLDS, TOO_LARGE
from pipeline.variables.batch import StatementBatch, count_statements

FIRST_PASS_BUDGET = Budget(probes=48, pairs=1e6)  # statements beyond this justify the search for stronger ones


def is_all_elementary(statements: StatementBatch, variable_count: int) -> bool:
    """Return whether `statements` is the list of all elementary statements."""
    is_complete = statements.exhaustive and statements.count == count_statements("elementary", variable_count)
    return is_complete and statements.is_elementary


def decide_deferred(joint: Assignments, masks: Array, outcomes: Array) -> Array:
    """Return one model's outcomes of non-interactivity, after deciding those that were deferred as TOO_LARGE.

    masks: (statements, 3) int64, all elementary statements. outcomes: (statements,) uint8.
    """
    variable_count, result = len(joint.space.sizes), outcomes.copy()

    def evaluate_statements(rows: Array) -> Array:
        return evaluate_on_lattice(joint, StatementBatch.from_masks(rows, variable_count))[1, 0]

    deferred = np.flatnonzero(outcomes == TOO_LARGE)
    guesses = _strengthen_statements(masks[deferred], masks[outcomes != FAILS], variable_count)
    stronger, guess_indices = np.unique(guesses, axis=0, return_inverse=True)
    proved = (evaluate_statements(stronger) == HOLDS)[guess_indices.ravel()]
    result[deferred[proved]] = HOLDS
    if len(remaining := deferred[~proved]):
        result[remaining] = evaluate_statements(masks[remaining])
    return result


def _strengthen_statements(masks: Array, unrefuted: Array, variable_count: int) -> Array:
    """Return for each x ⊥ y | Z a statement that implies it, is likely to hold, and has few given variables.

    Each step applies contraction to the `unrefuted` statements. A wrong guess costs only time.

    masks, unrefuted and the result: (statements, 3) int64.
    """
    # partners[a, Z] is the mask of each b for which a ⊥ b | Z is unrefuted.
    partners = np.zeros((variable_count, 2**variable_count), np.int64)
    for a, b, given in (unrefuted.T, unrefuted.T[[1, 0, 2]]):
        np.bitwise_or.at(partners, (np.bitwise_count(a - 1), given), b)

    def apply_contraction(x: Array, rest: Array, given: Array) -> Array:
        x_index, bits = np.bitwise_count(x - 1), [1 << v for v in range(variable_count)]
        for v in bits:  # x ⊥ v | Z and x ⊥ R | Z, v give x ⊥ R, v | Z
            moved = given & v & partners[x_index, given & ~v]
            rest, given = rest | moved, given & ~moved
        for v in bits:  # x ⊥ R | Z and x ⊥ v | Z, R give the same
            rest = rest | (v & partners[x_index, rest | given])
        return np.column_stack([x, rest, given])

    x, y, z = masks.T
    from_x, from_y = apply_contraction(x, y, z), apply_contraction(y, x, z)
    fewer_given = np.bitwise_count(from_x[:, 2]) <= np.bitwise_count(from_y[:, 2])
    return np.where(fewer_given[:, None], from_x, from_y)
