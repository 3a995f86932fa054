"""The operators that combine two assignments, each applied to a whole batch of models.

m1 is on the variables K1 and m2 on K2, and S is K1 ∩ K2. A and B are focal sets of m1 and m2.
A model for which an operator is undefined has no focal sets in the result.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.belief import set_kernels
from pipeline.belief.batch import (
    Assignments,
    Obstacle,
    align_spaces,
    compute_shared_marginals,
    find_differences,
    stack_focal_sets,
)
from pipeline.belief.masses import Masses
from pipeline.belief.set_kernels import allocate_hash_table
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit, format_magnitude

__all__ = [
    "combine_conjunctively",
    "compose",
    "compute_conditional",
    "d_compose",
    "dempster",
    "non_interactive",
    "probabilistic",
    "vacuous_mass",
]

_MAX_DROPPED_MASS = 2.0**-20  # a larger positive mass stays, even if its error bound allows it to be zero


class _Pairs(NamedTuple):
    """Pairs of rows, ordered by the left row. Those of left row i lie from `starts[i]` to `starts[i+1]`."""

    lefts: Array  # (pairs,) int32
    rights: Array  # (pairs,) int32
    starts: Array  # (left rows + 1,) int64


def _check_pair_memory(pair_count: int, word_count: int) -> None:
    description = f"joining {format_magnitude(pair_count)} pairs of focal sets"
    check_memory_limit(pair_count * (8 * word_count + 64), description, "keep fewer variables")


def _match_keys(left_keys: Array, right_keys: Array, word_count: int) -> _Pairs:
    """Pair each left row with each right row of the same key. Every key up to the largest must have a right row."""
    key_counts = np.bincount(right_keys)
    starts = np.zeros(len(left_keys) + 1, np.int64)
    np.cumsum(key_counts.take(left_keys), out=starts[1:])
    _check_pair_memory(int(starts[-1]), word_count)
    lefts, rights = np.empty((2, starts[-1]), np.int32)
    by_key = np.argsort(right_keys, kind="stable")
    key_starts = np.append(0, np.cumsum(key_counts))
    set_kernels.fill_pairs(left_keys, by_key, key_starts, lefts, rights)
    return _Pairs(lefts, rights, starts)


def compose(m1: Assignments, m2: Assignments) -> Assignments:
    """Compute the composition m1 ▷ m2 (Jiroušek, Definition 1).

    A set C gets the mass

    [a] m1(A)·m2(B) / m2↓S(A↓S), if C = A⊗B and A↓S = B↓S, so that m2↓S(A↓S) > 0;
    [b] m1(A), if m2↓S(A↓S) = 0 and C is A with all states of the new variables: the vacuous case;
    [c] 0 in all other cases.

    Parameters
    ----------
    m1, m2 : Assignments
        Batches with the same number of models.

    Returns
    -------
    Assignments
    """
    m1, m2 = align_spaces(m1, m2)
    m2_on_s, projection_of_b = m2.project(m1.scope)
    a_in_m2_on_s = m1.find_projections(m2_on_s)  # the row of A↓S, or -1 where m2↓S(A↓S) = 0

    # Case [a]: A is joined with each B of the same projection, whose factor is m2(B) / m2↓S(B↓S).
    case_a = a_in_m2_on_s >= 0
    factors = m2.masses.divide_by_totals(m2_on_s.masses, projection_of_b)

    # Case [b]: A is joined with the whole frame, which is appended to the sets B with the factor 1.
    case_b_key = len(m2_on_s.sets)
    right_sets = np.concatenate([m2.sets, m2.space.all_points[None]])
    right_factors = factors.concatenate(factors.make_ones(1))
    right_keys = np.append(projection_of_b, case_b_key)

    # Case [c]: no other set is listed. The joins are distinct, because each projects back onto its pair.
    pairs = _match_keys(np.where(case_a, a_in_m2_on_s, case_b_key), right_keys, m1.space.word_count)
    joins = np.empty((len(pairs.lefts), m1.space.word_count), np.uint64)
    set_kernels.join_pairs(m1.sets, pairs.lefts, right_sets, pairs.rights, joins)
    masses = m1.masses.multiply(right_factors, pairs.rights, left_rows=pairs.lefts)
    return Assignments(m1.space, m1.scope | m2.scope, joins, pairs.starts[m1.starts], masses, m1.obstacle)


def _find_undominated(m1: Assignments, m2: Assignments) -> Assignments:
    """Return the focal sets of m1↓S to which m2↓S gives no mass."""
    m1_on_s, m2_on_s = compute_shared_marginals(m1, m2)
    return m1_on_s.only(m1_on_s.find(m2_on_s) < 0)


def vacuous_mass(m1: Assignments, m2: Assignments) -> Array:
    """Compute the mass of m1 that takes the vacuous case, [b], of m1 ▷ m2.

    Parameters
    ----------
    m1, m2 : Assignments
        Batches with the same number of models.

    Returns
    -------
    (models,) float64
    """
    case_b = _find_undominated(m1, m2)
    return case_b.total(case_b.masses.floats)


def combine_conjunctively(m1: Assignments, m2: Assignments) -> Assignments:
    """Apply the conjunctive rule: A⊗B collects m1(A)·m2(B), and the empty set keeps its mass.

    Parameters
    ----------
    m1, m2 : Assignments
        Batches with the same number of models.

    Returns
    -------
    Assignments
    """
    m1, m2 = align_spaces(m1, m2)
    space, pair_counts = m1.space, m1.counts * m2.counts
    _check_pair_memory(int(pair_counts.sum()), space.word_count)
    max_join_counts = np.minimum(pair_counts, 2 ** min(space.point_count, 40))
    joins = np.empty((max_join_counts.sum() + 1, space.word_count), np.uint64)
    lefts, rights, targets = pairs = np.empty((3, pair_counts.sum()), np.int32)
    table = allocate_hash_table(max_join_counts.max())
    starts = set_kernels.intersect_all_pairs(m1.sets, m1.starts, m2.sets, m2.starts, table, joins, pairs)
    masses = m1.masses.sum_products(lefts, m2.masses, rights, targets, starts[-1])
    return Assignments(space, m1.scope | m2.scope, joins[: starts[-1]], starts, masses, m1.obstacle or m2.obstacle)


def _drop_empty_set(m: Assignments) -> Assignments:
    nonempty = np.asarray(m.sets.any(axis=1))
    return m if nonempty.all() else m.only(nonempty)


def dempster(m1: Assignments, m2: Assignments) -> Assignments:
    """Apply Dempster's rule (Shafer, 1976): combine conjunctively, drop the empty set and normalize.

    Parameters
    ----------
    m1, m2 : Assignments
        Batches with the same number of models.

    Returns
    -------
    Assignments
        Undefined where all mass conflicts.
    """
    m = _drop_empty_set(combine_conjunctively(m1, m2)).normalize()
    return m.mark_undefined(m.counts == 0, Obstacle("all mass conflicts"))


def probabilistic(p1: Assignments, p2: Assignments) -> Assignments:
    """Compute the probabilistic composition p1·p2 / p2↓S (Jiroušek, Definition 3).

    Parameters
    ----------
    p1, p2 : Assignments
        Batches of Bayesian assignments with the same number of models.

    Returns
    -------
    Assignments
        Undefined where p2↓S does not dominate p1↓S.
    """
    p1, p2 = align_spaces(p1, p2)
    p2_on_s, projections = p2.project(p1.scope)
    p2_given_s = replace(p2, masses=p2.masses.divide_by_totals(p2_on_s.masses, projections))
    product = _drop_empty_set(combine_conjunctively(p1, p2_given_s))
    undominated = _find_undominated(p1, p2)
    reason = "the state {set} is not dominated: it has probability {mass} before, but 0 in the new table"
    return product.mark_undefined(undominated.counts > 0, Obstacle(reason, undominated))


def _compute_closure(seeds: Assignments, generators: Assignments) -> Assignments:
    """Return the empty set and each seed intersected with any generators, largest first, with placeholder masses.

    A product or ratio of the generators' commonalities changes only at such sets, so only they can have mass.
    """
    capacity, word_count, starts = 32, seeds.space.word_count, np.empty(0)
    while not len(starts):
        check_memory_limit(capacity * capacity * (8 + word_count), f"a lattice of more than {capacity:,} intersections")
        capacity *= 4
        row_count = capacity + int(generators.counts.max()) + 2
        check_memory_limit(8 * word_count * row_count * len(seeds), "the intersections of focal sets")
        sets = np.empty((row_count * len(seeds), word_count), np.uint64)
        starts = set_kernels.compute_closure(
            seeds.sets,
            seeds.starts,
            generators.sets,
            generators.starts,
            row_count,
            allocate_hash_table(2 * row_count),
            sets,
        )
    closure = Assignments(seeds.space, seeds.scope, sets[: starts[-1]], starts, seeds.masses.make_ones(starts[-1]))
    # Sort by model and then by descending size. One combined key sorts faster than two.
    keys = closure.owners * np.int64(seeds.space.point_count + 1) - closure.point_counts()
    return replace(closure, sets=closure.sets.take(np.argsort(keys, kind="stable"), axis=0))


def _invert_commonality(lattice: Assignments, commonality: Masses, result_name: str) -> Assignments:
    """Apply Möbius inversion, m(A) = Q(A) - Σ m(B) over B ⊋ A. The result is undefined where a mass is negative."""
    subsets, supersets = lattice.find_supersets(lattice)
    proper = np.flatnonzero(subsets != supersets)
    signed = replace(lattice, masses=commonality.subtract_sequentially(subsets.take(proper), supersets.take(proper)))
    signs = signed.masses.compute_signs()
    if signed.masses.inexact:
        is_small = (signs < 0) | (signed.masses.max_magnitudes < _MAX_DROPPED_MASS)
        is_noise = signed.masses.is_within_bounds() & is_small
        if signed.masses.adjusted or (is_noise & (signs < 0)).any():
            signed = _mark_adjusted(signed, dropped=is_noise & (signs != 0))
            signs = np.where(is_noise, 0, signs)
    reason = f"{result_name} would give the set {{set}} the negative mass {{mass}}"
    return signed.only(signs > 0).mark_undefined(signed.any(signs < 0), Obstacle(reason, signed.only(signs < 0)))


def _mark_adjusted(m: Assignments, dropped: Array | None = None) -> Assignments:
    """Mark `m` as defined only up to its error bounds, so that no identity is called true of it.

    dropped: (focal sets,) bool, the sets that the caller is about to remove.
    """
    bounds = m.masses.bounds_or_zeros
    if dropped is not None:
        dropped_mass = float(np.fmin(m.total(np.where(dropped, 2 * bounds.values, 0)).max(), 1))
        bounds = bounds._replace(unlisted=bounds.unlisted + dropped_mass)
    return replace(m, masses=replace(m.masses, error_bounds=bounds, adjusted=True))


def compute_conditional(m: Assignments, given: Array | int) -> Assignments:
    """Compute the unnormalized masses whose commonality on the non-empty sets is Q / Q_S.

    Parameters
    ----------
    m : Assignments
    given : int or (models,) int64
        The bit mask of the variables S.

    Returns
    -------
    Assignments
        Undefined where a mass would be negative.
    """
    m_on_s = m.marginal(given)
    lattice = _drop_empty_set(_compute_closure(m, stack_focal_sets(m, m_on_s)))
    ratio = m.commonality(lattice).divide(m_on_s.commonality(lattice))
    return _invert_commonality(lattice, ratio, "the conditional")


def d_compose(m1: Assignments, m2: Assignments) -> Assignments:
    """Compute the d-composition: m1 combined by Dempster's rule with the conditional of m2 given S.

    Parameters
    ----------
    m1, m2 : Assignments
        Batches with the same number of models.

    Returns
    -------
    Assignments
        Undefined where the conditional has a negative mass, or all mass conflicts.
    """
    k1 = m1.scope if m1.space == m2.space else m2.space.mask(m1.variables)
    return dempster(m1, compute_conditional(m2, k1))


def non_interactive(m1: Assignments, m2: Assignments) -> Assignments:
    """Compute the assignment with commonality Q1·Q2 / Q_S (Ben Yaghlane, Smets and Mellouli, 2002).

    Parameters
    ----------
    m1, m2 : Assignments
        Batches with the same number of models.

    Returns
    -------
    Assignments
        Undefined where the pair is not projective, or a mass would be negative.
    """
    m1, m2 = align_spaces(m1, m2)
    m1_on_s, m2_on_s = compute_shared_marginals(m1, m2)
    unequal = m1_on_s.only(m1_on_s.has_different_mass(m2_on_s))
    if len(unequal.sets) and (m1.masses.inexact or m2.masses.inexact):
        unequal = find_differences(m1_on_s, m2_on_s)
        unequal = replace(unequal, masses=m1_on_s.get_masses_at(unequal))
        m1 = _mark_adjusted(m1)
    reason = "the two are not projective: before, the set {set} has the marginal mass {mass}, and then another"
    seeds = combine_conjunctively(m1, m2).mark_undefined(unequal.counts > 0, Obstacle(reason, unequal))
    lattice = _compute_closure(seeds, stack_focal_sets(stack_focal_sets(m1, m2), m1_on_s))
    lattice = lattice.only((seeds.counts > 0)[lattice.owners])
    ratio = m1.commonality(lattice).multiply(m2.commonality(lattice)).divide(m1_on_s.commonality(lattice))
    m = _invert_commonality(replace(lattice, obstacle=seeds.obstacle), ratio, "the extension")
    return m.normalize() if m.masses.adjusted else m


def __dir__() -> list[str]:
    return __all__
