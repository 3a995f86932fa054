"""Checks of the faithfulness assumptions on which constraint-based learning relies."""

import numpy as np

from pipeline.numerics.jit import Array
from pipeline.probability.batch import Networks
from pipeline.probability.dense import compute_joints
from pipeline.stats import faithfulness_kernels
from pipeline.stats.faithfulness_kernels import NO_VIOLATION
from pipeline.variables.batch import enumerate_statements


def find_unfaithful_statements(
    networks: Networks, separated: Array, outcomes: Array, gaps: Array, threshold: float
) -> Array:
    """Find statements that violate adjacency faithfulness, orientation faithfulness and strong faithfulness.

    The first two are those of Ramsey, Zhang and Spirtes (2006). Strong faithfulness requires that every connected
    elementary statement has a conditional mutual information of at least `threshold`.

    Parameters
    ----------
    networks : Networks
    separated, outcomes, gaps : arrays of shape (models, statements)
        The verdicts on all elementary statements, as in `sample.verdicts("elementary")`.
    threshold : float
        In bits.

    Returns
    -------
    (3, models) int64
        For each assumption, the index of a statement that violates it. It is -1 if none does, and -2 if a null verdict
        or rounding leaves that undecided.
    """
    sizes, dags = networks.sizes, networks.dags
    masks = enumerate_statements("elementary", len(sizes)).masks[0]
    violations = np.full((3, len(networks)), NO_VIOLATION)
    faithfulness_kernels.find_structural_violations(dags.starts, dags.parents, len(sizes), masks, outcomes, violations)
    joints = compute_joints(networks.arrays, len(networks), 1).reshape(len(networks), -1, 2)
    violations[2] = faithfulness_kernels.find_weak_dependences(sizes, joints, masks, separated, gaps, threshold)
    return violations
