"""The set at which a criterion fails, and the numbers that show the failure."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from pipeline.belief.batch import Assignments, find_differences, merge_focal_sets
from pipeline.belief.criteria import StatementMarginals, compute_marginals, compute_sides
from pipeline.numerics.jit import Array


@dataclass(frozen=True)
class Witness:
    """A set at which a criterion is evaluated, and the values that the criterion compares there.

    Attributes
    ----------
    points : list of int
        The point indices of the set.
    numbers : tuple of Fraction or float
        For `factorizes`, the masses in m_xyz and in m_xz ▷ m_yz. For `non_interactive`, Q_xyz, Q_z, Q_xz and Q_yz.
    added : tuple of int
        For `rectangular`, the points that the join of the set's projections adds to the set.
    """

    points: list[int]
    numbers: tuple[Fraction | float, ...] = ()
    added: tuple[int, ...] = ()


def compute_added_points(marginals: StatementMarginals) -> Array:
    """Return for each focal set C of m_xyz the points of C↓xz ⊗ C↓yz outside C, as (focal sets, words) uint64."""
    xyz, xz, yz, _ = marginals
    return xz.sets[xyz.find_projections(xz)] & yz.sets[xyz.find_projections(yz)] & ~xyz.sets


def find_witness(joint: Assignments, masks: Array, criterion: str) -> Witness:
    """Find a set at which `criterion` fails in one joint. If it holds, use the focal set with the largest mass.

    masks: (3,) int64, the bit masks of x, y and z.
    """
    marginals = xyz, xz, yz, z = compute_marginals(joint, masks)
    unpack = joint.space.unpack
    if criterion == "rectangular":
        added = compute_added_points(marginals)
        row = int(np.lexsort((-xyz.masses.floats, ~added.any(axis=1)))[0])
        return Witness(unpack(xyz.sets[row]), added=tuple(unpack(added[row])))
    left, right = compute_sides(criterion, marginals)
    unequal = _find_unequal_sets(left, right)
    # At a largest set whose masses differ, the commonalities differ too.
    chosen = _select_max(unequal, unequal.point_counts()) if len(unequal.sets) else _select_max(xyz, xyz.masses.floats)
    if criterion == "factorizes":
        compared = [side.get_masses_at(chosen) for side in (left, right)]
    else:
        compared = [marginal.commonality(chosen) for marginal in (xyz, z, xz, yz)]
    return Witness(unpack(chosen.sets[0]), tuple(masses.get_value(0) for masses in compared))


def _find_unequal_sets(left: Assignments, right: Assignments) -> Assignments:
    """Return the sets whose masses differ beyond the error bounds, or if there are none, those that differ at all."""
    if left.masses.inexact and len((beyond_bounds := find_differences(left, right)).sets):
        return beyond_bounds
    sets = merge_focal_sets(left, right)
    return sets.only(~left.get_masses_at(sets).subtract(right.get_masses_at(sets)).is_zero())


def _select_max(m: Assignments, scores: Array) -> Assignments:
    return m.only(np.arange(len(scores)) == np.argmax(scores))
