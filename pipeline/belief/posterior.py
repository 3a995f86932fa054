"""Belief in each joint state A of some variables, given evidence E.

By Dempster's conditioning (Shafer, 1976), and by the bounds on P(A | E) of Fagin and Halpern (1991):

    lower = Bel(A∩E) / (Bel(A∩E) + Pl(E∖A))        upper = Pl(A∩E) / (Pl(A∩E) + Bel(E∖A))
"""

import numpy as np

from pipeline.belief.batch import Assignments
from pipeline.belief.evidence import AGREES, drop_contradicting_sets, find_agreements
from pipeline.belief.masses import Masses, make_row_indices
from pipeline.belief.space import Space
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit, format_magnitude

LEGEND = (
    "belief, plausibility: after conditioning by Dempster's rule; pignistic: each such mass split evenly\n"
    "lower, upper: the bounds on the conditional probability over all distributions that the joint allows"
)
_PAIR_BYTES = 32


def compute_posterior(m: Assignments, query_space: Space) -> dict[str, Array] | None:
    """Return five columns with a number for each point of `query_space`, or None if the evidence is impossible.

    `m` is one model's marginal on those variables, with an agreement variable if there is evidence.
    Each column has the shape (points,). It holds fractions if `m` has them, or else floats.
    """
    m = drop_contradicting_sets(m)
    m = m.only(np.asarray(m.sets.any(axis=1)))
    if not len(m.sets):
        return None
    m = m.normalize()
    intersections, within_e = _intersect_with_evidence(m, query_space)
    rows, points = (indices.astype(np.int32) for indices in np.nonzero(intersections))
    sizes = intersections.sum(axis=1)

    def sum_by_point(masses: Masses, mask: Array) -> Masses:
        """Return for each point the total mass of the sets in `mask` that contain it."""
        return masses.sum_by_target(points[mask[rows]], query_space.point_count, rows[mask[rows]])

    def sum_for_all_points(mask: Array) -> Masses:
        selected_rows = make_row_indices(len(mask))[mask]
        return m.masses.sum_by_target(np.zeros_like(selected_rows), 1, selected_rows).take(
            np.zeros(query_space.point_count, np.int32)
        )

    # Dempster's conditioning: each set is intersected with E.
    all_sets = np.ones(len(sizes), bool)
    belief = sum_by_point(m.masses, sizes == 1)
    plausibility = sum_by_point(m.masses, all_sets)
    reciprocal_sizes = Masses.from_ratios(np.ones_like(sizes), sizes, exact=m.masses.fractions is not None)
    pignistic = sum_by_point(m.masses.multiply(reciprocal_sizes), all_sets)

    # Fagin and Halpern's conditioning. All masses are in units of Pl(E), so Pl(A∩E) is the plausibility above.
    bel_a_and_e = sum_by_point(m.masses, within_e & (sizes == 1))
    pl_e_without_a = sum_for_all_points(all_sets).subtract(belief)
    bel_e_without_a = sum_for_all_points(within_e).subtract(sum_by_point(m.masses, within_e))
    lower = _compute_ratio(bel_a_and_e, pl_e_without_a, default=1)
    upper = _compute_ratio(plausibility, bel_e_without_a, default=0)
    columns = {"belief": belief, "plausibility": plausibility, "pignistic": pignistic, "lower": lower, "upper": upper}
    return {name: np.minimum(masses.get_values(), 1) for name, masses in columns.items()}


def _intersect_with_evidence(m: Assignments, query_space: Space) -> tuple[Array, Array]:
    """Return which query points each set has within E, as (sets, points) bool, and which sets are subsets of E."""
    pair_count = len(m.sets) * query_space.point_count
    check_memory_limit(
        pair_count + _PAIR_BYTES * int(m.point_counts().sum()),
        f"the {format_magnitude(pair_count)} pairs of a set and a state",
    )
    agreements = find_agreements(m)
    space = query_space.union(Space(tuple(agreements), (2,) * len(agreements)))
    bits = np.unpackbits(
        m.to_space(space).sets.view(np.uint8), axis=1, count=space.point_count, bitorder="little"
    ).view(bool)
    if not agreements:
        return bits, np.ones(len(bits), bool)
    bits = bits.reshape(len(bits), query_space.point_count, 2)
    return bits[:, :, AGREES], ~np.asarray(bits[:, :, 1 - AGREES].any(axis=1))


def _compute_ratio(part: Masses, rest: Masses, default: int) -> Masses:
    """Return part / (part + rest), or `default`, which is 0 or 1, where both are zero."""
    part_is_zero, rest_is_zero, rows = part.is_zero(), rest.is_zero(), make_row_indices(len(part))
    divided = rows[~part_is_zero & ~rest_is_zero]
    ones = rows[rest_is_zero & (~part_is_zero | bool(default))]  # the other rows are 0
    nonzero_part, nonzero_rest = part.take(divided), rest.take(divided)
    quotients = nonzero_part.divide(nonzero_part.add(nonzero_rest))
    return quotients.concatenate(part.make_ones(len(ones))).sum_by_target(np.concatenate([divided, ones]), len(part))
