"""The criteria `factorizes`, `non_interactive` and `rectangular` on joint assignments."""

from typing import NamedTuple

import numpy as np

from pipeline.belief.batch import Assignments, equal
from pipeline.belief.implied import FIRST_PASS_BUDGET, decide_deferred, is_all_elementary
from pipeline.belief.lattice import FULL_BUDGET, ZERO_BUDGET, evaluate_on_lattice
from pipeline.belief.operators import combine_conjunctively, compose
from pipeline.numerics.exact_fallback import ExactArithmeticRequired
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import HOLDS, INDETERMINATE, TOO_LARGE
from pipeline.variables.batch import StatementBatch

CRITERIA = ("factorizes", "non_interactive", "rectangular")


class StatementMarginals(NamedTuple):
    """The four marginals that a statement x ⊥ y | z compares."""

    xyz: Assignments
    xz: Assignments
    yz: Assignments
    z: Assignments


def compute_outcomes(joints: Assignments, statements: StatementBatch) -> Array:
    """Evaluate the three criteria on the numbers as given.

    Parameters
    ----------
    joints : Assignments
    statements : StatementBatch
        Their variable indices refer to the space of `joints`.

    Returns
    -------
    (criteria, models, statements) uint8
        FAILS, HOLDS or TOO_LARGE. An undefined model fails every criterion.

    Examples
    --------
    >>> from pipeline import Assignment
    >>> from pipeline.variables.batch import enumerate_statements
    >>> strip = Assignment({"X": 2, "Y": 2}, [([(0, 0), (0, 1)], 1)])
    >>> compute_outcomes(strip.batch, enumerate_statements("elementary", 2)).ravel().tolist() == [HOLDS] * 3
    True
    """
    if not (masks := statements.masks).size:
        return np.zeros((3, len(joints), 0), np.uint8)
    elementary = is_all_elementary(statements, len(joints.space.sizes))
    result = evaluate_on_lattice(joints, statements, FIRST_PASS_BUDGET if elementary else FULL_BUDGET)
    if result.max() <= HOLDS:
        return result
    if elementary:
        for m in np.flatnonzero((result[1] == TOO_LARGE).any(axis=1)).tolist():
            result[1, m] = decide_deferred(joints.select_model(m), masks[0], result[1, m])
    _decide_with_fractions(result, joints, masks)
    result[:, result[1] == TOO_LARGE] = TOO_LARGE
    return result


def evaluate_factorization(joints: Assignments, statements: StatementBatch) -> Array:
    """Evaluate only `factorizes`, the cheaper criterion.

    Parameters
    ----------
    joints : Assignments
    statements : StatementBatch

    Returns
    -------
    (models, statements) uint8
        FAILS or HOLDS.
    """
    result = evaluate_on_lattice(joints, statements, ZERO_BUDGET)[:1]
    _decide_with_fractions(result, joints, statements.masks)
    return result[0]


def _decide_with_fractions(result: Array, joints: Assignments, masks: Array) -> None:
    """Replace each outcome in `result` that floats and residues could not decide."""
    for criterion, m, s in np.argwhere(result == INDETERMINATE):
        if joints.masses.fractions is None:
            raise ExactArithmeticRequired
        statement = masks[min(m, len(masks) - 1), s]
        result[criterion, m, s] = evaluate_by_definition(CRITERIA[criterion], joints.select_model(m), statement[None])[
            0
        ]


def evaluate_by_definition(criterion: str, joints: Assignments, masks: Array) -> Array:
    """Evaluate a criterion for one statement of each model, with the operators themselves.

    Unlike the kernel, this assumes neither symmetry nor rectangularity, so it can test those theorems.

    Parameters
    ----------
    criterion : {"factorizes", "non_interactive"}
    joints : Assignments
    masks : (models, 3) int64
        The variables of x, y and z, as bit masks.

    Returns
    -------
    (models,) bool
        False for an undefined model.

    Examples
    --------
    >>> from pipeline import Assignment
    >>> copy = Assignment({"X": 2, "Y": 2}, [([(0, 0)], 0.5), ([(1, 1)], 0.5)])
    >>> evaluate_by_definition("factorizes", copy.batch, np.array([[0b01, 0b10, 0]]))
    array([False])
    """
    return equal(*compute_sides(criterion, compute_marginals(joints, masks))) & (joints.counts > 0)


def compute_marginals(joints: Assignments, masks: Array) -> StatementMarginals:
    """Return m_xyz, m_xz, m_yz and m_z. `masks` has the bit masks of x, y and z, as (3,) or (models, 3)."""
    x, y, z = masks.T
    xyz = joints.marginal(x | y | z)
    xz = xyz.marginal(x | z)
    return StatementMarginals(xyz, xz, xyz.marginal(y | z), xz.marginal(z))


def compute_sides(criterion: str, marginals: StatementMarginals) -> tuple[Assignments, Assignments]:
    """Return the two assignments that are equal exactly when `criterion` holds."""
    xyz, xz, yz, z = marginals
    if criterion == "factorizes":
        return xyz, compose(xz, yz)
    return combine_conjunctively(xyz, z), combine_conjunctively(xz, yz)
