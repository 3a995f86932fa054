"""A batch with one assignment for each of many models: marginals, commonalities and comparisons."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pipeline.belief import set_kernels
from pipeline.belief.masses import Masses, make_row_indices
from pipeline.belief.set_kernels import allocate_hash_table
from pipeline.belief.space import Space
from pipeline.numerics.jit import Array
from pipeline.numerics.outcomes import FAILS, HOLDS, WITHIN_ERROR_BOUNDS
from pipeline.utils.introspection import hide_attributes
from pipeline.utils.limits import check_memory_limit, format_magnitude

__all__ = ["Assignments", "distance", "equal", "equality", "is_assignment", "projective", "projectivity"]

_MAX_CACHED_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Obstacle:
    """The reason why an operator is undefined.

    `reason` may contain `{set}` and `{mass}`, which refer to the first focal set of `witness`.
    `component` is the index of the sequence component at which the operator failed.
    """

    reason: str
    witness: "Assignments | None" = None
    component: int | None = None


class ZeroMassSets(NamedTuple):
    """Sets that the input lists with mass 0 and a positive error bound, so that they may in truth be focal."""

    sets: Array  # (sets, words) uint64
    error_bounds: Array  # (sets,) float64


class _Projection(NamedTuple):
    """The distinct projections of a batch's focal sets."""

    sets: Array  # (projections, words) uint64
    starts: Array  # (models + 1,) int64
    targets: Array  # (focal sets,) int32: the row of each focal set's projection


@hide_attributes(
    "drop_error_bounds",
    "drop_fractions",
    "find_projections",
    "find_supersets",
    "from_point_sets",
    "has_different_mass",
    "mark_undefined",
    "project",
    "to_minimal_space",
    "to_space",
    "zero_mass_sets",
)
@dataclass(frozen=True, eq=False)
class Assignments:
    """One assignment for each model of a batch. A model without focal sets is undefined.

    Attributes
    ----------
    space : Space
        The frame over which all sets are stored.
    scope : (models,) int64
        The variables of each model, as a bit mask of the space's variables.
    sets : (focal sets, words) uint64
        Each focal set, stored as its cylinder in the space.
    starts : (models + 1,) int64
        Model m has the rows from `starts[m]` to `starts[m+1]` of `sets` and `masses`.
    masses : Masses
        The mass of each focal set. `masses.floats` gives them as floats.
    obstacle : Obstacle or None
        The reason why one of the undefined models is undefined.
    zero_mass_sets : ZeroMassSets or None
        Set only on a batch of one that was read from inexact input.
    """

    space: Space
    scope: Array
    sets: Array
    starts: Array
    masses: Masses
    obstacle: Obstacle | None = None
    zero_mass_sets: ZeroMassSets | None = None

    @classmethod
    def from_point_sets(cls, space: Space, sets: Iterable[Iterable[int]], masses: Masses) -> "Assignments":
        """Create a batch of one on all variables of `space`. Each of `sets` lists point indices."""
        return cls(space, np.array([2 ** len(space.sizes) - 1]), space.pack(sets), np.array([0, len(masses)]), masses)

    def __len__(self) -> int:
        return len(self.scope)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields, but not the cached properties."""
        return Assignments, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def counts(self) -> Array:
        """The number of focal sets of each model, as (models,) int64."""
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def owners(self) -> Array:
        """The model index of each focal set, as (focal sets,) int32."""
        return make_row_indices(len(self)).repeat(self.counts)

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables of the first model."""
        return self.space.select(int(self.scope[0])).variables

    def any(self, rows: Array) -> Array:
        """Test for each model whether a condition holds at one of its focal sets.

        Parameters
        ----------
        rows : (focal sets,) bool
            The condition at each focal set.

        Returns
        -------
        (models,) bool
        """
        return np.bincount(self.owners.compress(rows), minlength=len(self)) > 0

    def total(self, values: Array) -> Array:
        """Sum a value over the focal sets of each model.

        Parameters
        ----------
        values : (focal sets,) float64

        Returns
        -------
        (models,) float64
        """
        return np.bincount(self.owners, values, len(self))

    def point_counts(self) -> Array:
        """Return the number of points of each focal set, in the frame of its model's variables."""
        return set_kernels.count_points(self.sets, self.starts, self.space.point_count // self.count_frame_points())

    def count_frame_points(self) -> Array:
        """Return the number of points in the frame of each model's variables, as (models,) int64."""
        point_counts = np.ones(len(self), np.int64)
        for axis, size in enumerate(self.space.sizes):
            point_counts *= 1 + (size - 1) * (self.scope >> axis & 1)
        return point_counts

    def bayesian(self) -> Array:
        """Return for each model whether all its focal sets are single points."""
        return ~self.any(self.point_counts() != 1)

    def only(self, mask: Array) -> "Assignments":
        """Select some of the focal sets. The masses are not normalized.

        Parameters
        ----------
        mask : (focal sets,) bool
            True at the sets to keep.

        Returns
        -------
        Assignments
        """
        rows = np.flatnonzero(mask)
        starts = np.zeros_like(self.starts)
        np.cumsum(np.bincount(self.owners.take(rows), minlength=len(self)), out=starts[1:])
        sets = self.sets.take(rows, axis=0)
        return Assignments(self.space, self.scope, sets, starts, self.masses.take(rows), self.obstacle)

    def select_model(self, m: int) -> "Assignments":
        """Return one model as a batch of one.

        Parameters
        ----------
        m : int
            The index of the model in the batch.

        Returns
        -------
        Assignments
        """
        rows = np.arange(self.starts[m], self.starts[m + 1])
        starts = np.array([0, len(rows)])
        return Assignments(self.space, self.scope[m : m + 1], self.sets[rows], starts, self.masses.take(rows))

    def drop_fractions(self) -> "Assignments":
        """Return the batch with floats and residues only."""
        return replace(self, masses=self.masses.drop_fractions())

    def drop_error_bounds(self) -> "Assignments":
        """Return the batch with its masses treated as exact."""
        if not self.masses.inexact:
            return self
        return replace(self, masses=self.masses.drop_error_bounds(), zero_mass_sets=None)

    def normalize(self) -> "Assignments":
        """Return the batch with the masses of each model rescaled to sum to 1."""
        return replace(self, masses=self.masses.normalize(self.owners, len(self)))

    def mark_undefined(self, models: Array, obstacle: Obstacle) -> "Assignments":
        """Remove all focal sets of the models at which `models`, (models,) bool, is true."""
        if not models.any():
            return self
        return replace(self.only(~models[self.owners]), obstacle=self.obstacle or obstacle)

    def to_space(self, space: Space) -> "Assignments":
        """Return the same assignments stored over `space`, which must contain their variables."""
        if space == self.space:
            return self
        scope = np.zeros_like(self.scope)
        for axis, variable in enumerate(self.space.variables):
            if variable in space.variables:
                scope |= (self.scope >> axis & 1) << space.variables.index(variable)
        sets = self.space.convert_sets(self.sets, space)
        if zeros := self.zero_mass_sets:
            zeros = zeros._replace(sets=self.space.convert_sets(zeros.sets, space))
        return Assignments(space, scope, sets, self.starts, self.masses, self.obstacle, zeros)

    def to_minimal_space(self) -> "Assignments":
        """Return the same assignments stored over the smallest space that contains their variables."""
        return self.to_space(self.space.select(int(np.bitwise_or.reduce(self.scope))))

    def project(self, kept: Array | int) -> tuple["Assignments", Array]:
        """Return the marginal on the variable mask `kept`, and the row of each focal set's projection in it."""
        sets, starts, targets = _project_sets(self, kept)
        masses = self.masses.sum_by_target(targets, len(sets))
        return Assignments(self.space, self.scope & kept, sets, starts, masses, self.obstacle), targets

    def marginal(self, kept: Array | int) -> "Assignments":
        """Compute m↓L, in which each mass moves to the projection of its set.

        Parameters
        ----------
        kept : int or (models,) int64
            The variables of L, as a bit mask.

        Returns
        -------
        Assignments
        """
        return self.project(kept)[0] if (self.scope & ~kept).any() else self

    def find(self, other: "Assignments") -> Array:
        """Look up each focal set in the same model of another batch.

        Parameters
        ----------
        other : Assignments
            A batch over the same space.

        Returns
        -------
        (focal sets,) int
            The row of the same set in `other`, or -1.
        """
        return set_kernels.match_sets(
            self.sets, self.starts, other.sets, other.starts, allocate_hash_table(other.counts.max())
        )

    def find_projections(self, other: "Assignments") -> Array:
        """Return for each focal set the row in `other` of its projection onto the variables of `other`, or -1."""
        sets, starts, targets = _project_sets(self, other.scope)
        table = allocate_hash_table(other.counts.max())
        return set_kernels.match_sets(sets, starts, other.sets, other.starts, table).take(targets)

    def find_supersets(self, other: "Assignments") -> Array:
        """Return all (i, j) where focal set i is a subset of focal set j of `other`, as (2, pairs) int32."""
        pair_count = int(self.counts @ other.counts)
        check_memory_limit(
            pair_count * (8 + self.space.word_count), f"comparing {format_magnitude(pair_count)} pairs of sets"
        )
        pairs = np.empty((2, pair_count + 1), np.int32)
        return pairs[:, : set_kernels.find_subset_pairs(self.sets, self.starts, other.sets, other.starts, pairs)]

    def commonality(self, at: "Assignments") -> Masses:
        """Compute Q(A), the total mass of the supersets of A.

        Parameters
        ----------
        at : Assignments
            A batch over the same space, whose focal sets are the sets A.

        Returns
        -------
        Masses
            One value for each focal set of `at`.
        """
        subsets, supersets = at.find_supersets(self)
        return self.masses.sum_by_target(subsets, len(at.sets), supersets)

    def get_masses_at(self, at: "Assignments") -> Masses:
        """Look up the mass m(A), which is zero if A is not focal.

        Parameters
        ----------
        at : Assignments
            A batch over the same space, whose focal sets are the sets A.

        Returns
        -------
        Masses
            One value for each focal set of `at`.
        """
        rows = at.find(self)
        present = np.flatnonzero(rows >= 0).astype(np.int32)
        return self.masses.sum_by_target(present, len(rows), rows[present])

    def has_different_mass(self, other: "Assignments") -> Array:
        """Return for each focal set whether `other` gives it a different mass."""
        return ~self.masses.subtract(other.masses, self.find(other)).is_zero()


# The last projection of each live batch, with its dropped variables. All operators on a pair start with the same one.
_projection_cache: WeakKeyDictionary[Assignments, tuple[bytes, _Projection]] = WeakKeyDictionary()


def _project_sets(m: Assignments, kept: Array | int) -> _Projection:
    dropped = m.scope & ~kept
    key = dropped.tobytes()
    if (cached := _projection_cache.get(m)) and cached[0] == key:
        return cached[1]
    table = allocate_hash_table(m.counts.max())
    projection = _Projection(*set_kernels.project_sets(m.sets, m.starts, dropped, m.space.geometry, table))
    if m.sets.nbytes <= _MAX_CACHED_BYTES:
        _projection_cache[m] = key, projection
    return projection


def align_spaces(a: Assignments, b: Assignments) -> tuple[Assignments, Assignments]:
    """Return both batches stored over one space."""
    space = a.space if a.space == b.space else a.space.union(b.space)
    return a.to_space(space), b.to_space(space)


def equal(a: Assignments, b: Assignments) -> Array:
    """Test whether two batches have the same masses, on the numbers as given.

    Parameters
    ----------
    a, b : Assignments
        Batches with the same number of models.

    Returns
    -------
    (models,) bool
    """
    a, b = align_spaces(a, b)
    return (a.counts == b.counts) & ~a.any(a.has_different_mass(b))


def equality(a: Assignments, b: Assignments) -> Array:
    """Test whether two batches have the same masses, allowing for inexact input.

    Parameters
    ----------
    a, b : Assignments
        Batches with the same number of models.

    Returns
    -------
    (models,) uint8
        The outcome HOLDS or FAILS, or WITHIN_ERROR_BOUNDS where the error bounds explain all differences.
    """
    outcomes = np.where(equal(a, b), HOLDS, FAILS).astype(np.uint8)
    if a.masses.inexact or b.masses.inexact:
        uncertain = (outcomes == FAILS) | a.masses.adjusted | b.masses.adjusted
        outcomes[uncertain & (find_differences(a, b).counts == 0)] = WITHIN_ERROR_BOUNDS
    return outcomes


def merge_focal_sets(a: Assignments, b: Assignments) -> Assignments:
    """Return each set that is focal in `a` or in `b`, once."""
    return stack_focal_sets(a, b.only(b.find(a) < 0))


def find_differences(a: Assignments, b: Assignments) -> Assignments:
    """Return the sets whose masses in `a` and `b` differ by more than their error bounds."""
    a, b = align_spaces(_add_scale_error(a), _add_scale_error(b))
    sets = merge_focal_sets(a, b)
    return sets.only(~a.get_masses_at(sets).is_within_bounds(b.get_masses_at(sets)))


def _add_scale_error(m: Assignments) -> Assignments:
    """Add the error of each model's total mass to bounds that hold only up to a common factor."""
    bounds = m.masses.error_bounds
    if bounds is None or not bounds.up_to_scale:
        return m
    totals = m.masses.sum_by_target(m.owners, len(m))
    return replace(m, masses=m.masses.divide_by_totals(totals, m.owners))


def compute_shared_marginals(a: Assignments, b: Assignments) -> tuple[Assignments, Assignments]:
    """Return a↓S and b↓S, where S is the set of shared variables."""
    a, b = align_spaces(a, b)
    return a.marginal(b.scope), b.marginal(a.scope)


def projective(a: Assignments, b: Assignments) -> Array:
    """Test whether two batches have the same marginal on their shared variables, on the numbers as given.

    Parameters
    ----------
    a, b : Assignments
        Batches with the same number of models.

    Returns
    -------
    (models,) bool
    """
    return equal(*compute_shared_marginals(a, b))


def projectivity(a: Assignments, b: Assignments) -> Array:
    """Test whether two batches have the same marginal on their shared variables, allowing for inexact input.

    Parameters
    ----------
    a, b : Assignments
        Batches with the same number of models.

    Returns
    -------
    (models,) uint8
        The outcomes of `equality`.
    """
    return equality(*compute_shared_marginals(a, b))


def is_assignment(m: Assignments) -> Array:
    """Test whether the focal sets are distinct and the masses are positive with a sum of exactly 1.

    Parameters
    ----------
    m : Assignments

    Returns
    -------
    (models,) bool
    """
    invalid = (m.find(m) != make_row_indices(len(m.sets))) | (m.masses.compute_signs() <= 0)
    totals = m.masses.sum_by_target(m.owners, len(m))
    return totals.subtract(m.masses.make_ones(len(m))).is_zero() & ~m.any(invalid)


def distance(a: Assignments, b: Assignments) -> Array:
    """Compute the total variation distance between the masses of two batches.

    Parameters
    ----------
    a, b : Assignments
        Batches with the same number of models.

    Returns
    -------
    (models,) float64
    """
    a, b = align_spaces(a, b)
    return a.total(np.maximum(a.masses.floats - b.get_masses_at(a).floats, 0))


def stack_focal_sets(a: Assignments, b: Assignments) -> Assignments:
    """Return each model's focal sets from `a` followed by those from `b`, without merging or normalizing."""
    order = np.argsort(np.concatenate([a.owners, b.owners]), kind="stable")
    sets = np.concatenate([a.sets, b.sets])[order]
    masses = a.masses.concatenate(b.masses).take(order)
    return Assignments(a.space, a.scope | b.scope, sets, a.starts + b.starts, masses)


def __dir__() -> list[str]:
    return __all__
