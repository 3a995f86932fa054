"""Conversion of the sets and masses that a user gives into a batch of one assignment, with error bounds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from pipeline.belief.batch import Assignments, ZeroMassSets
from pipeline.belief.error_propagation import ErrorBounds
from pipeline.belief.masses import Masses
from pipeline.belief.short_form import SetReader
from pipeline.belief.space import Space
from pipeline.errors import InputError, error_context
from pipeline.numerics.error_bounds import FLOAT64_ERROR, compute_error_bounds
from pipeline.numerics.jit import Array
from pipeline.numerics.rationals import parse_number, validate_sum, warn_rescaled


def parse_focal_sets(
    reader: SetReader, entries: Iterable[tuple[Any, Any]], exact: bool | None, error_bounds: Sequence[float] | None
) -> Assignments:
    """Parse (set, mass) `entries` over the frame of `reader`, and rescale the masses to sum to 1.

    `Assignment` describes `exact` and `error_bounds`.
    """
    frame = reader.frame
    space = Space(frame.names, frame.sizes)
    values, fractions, is_remainder = [], [], []
    for number, (points, value) in enumerate(entries, 1):
        with error_context(f"focal set {number}"):
            fraction = parse_number(value)
            reader.add(points)
            if fraction < 0 and (exact or -fraction > FLOAT64_ERROR):
                raise InputError(f"the mass {value} is negative")
        # A remainder such as 1 - a - b - c is often slightly negative where the true mass is zero.
        is_remainder.append(fraction < 0)
        values.append(0 if fraction < 0 else value)
        fractions.append(max(fraction, Fraction()))

    total, description = sum(fractions, Fraction()), f"the assignment on {', '.join(frame)}"
    if validate_sum(total.numerator, total.denominator, description):
        warn_rescaled([description])
    masses = Masses.from_fractions([fraction / total for fraction in fractions])
    is_positive = np.array([fraction > 0 for fraction in fractions])

    if not exact:
        bounds = compute_error_bounds(values)
        is_float = np.array(is_remainder) | (is_positive & (exact is not None))
        bounds = np.maximum(bounds, FLOAT64_ERROR * is_float)
        if error_bounds is not None:
            bounds = np.maximum(bounds, _validate_error_bounds(error_bounds, len(values)))
        if bounds.any():
            masses = masses.with_error_bounds(ErrorBounds(bounds))
    return build_batch(space, reader.pack(), masses, is_positive)


def _validate_error_bounds(error_bounds: Sequence[float], entry_count: int) -> Array:
    bounds = np.array([float(min(parse_number(bound), Fraction(1))) for bound in error_bounds])
    if len(bounds) != entry_count or (bounds < 0).any():
        raise InputError(f"error_bounds must have one non-negative number for each of the {entry_count} focal sets")
    return bounds


def build_batch(space: Space, sets: Array, masses: Masses, is_positive: Array) -> Assignments:
    """Create a batch of one from the sets with a positive mass. A set that is listed twice gets the sum.

    sets: (sets, words) uint64. is_positive: (sets,) bool.
    """
    m = Assignments(space, np.array([space.mask(space.variables)]), sets, np.array([0, len(sets)]), masses)
    if not is_positive.all():
        m = m.only(is_positive)
    if not (m.find(m) == np.arange(len(m.sets))).all():
        m = m.project(m.scope)[0]  # projecting merges equal sets
    if masses.error_bounds is None:
        return m
    bounds = masses.error_bounds.values
    is_uncertain_zero = ~is_positive & (bounds > 0)
    if not is_uncertain_zero.any():
        return m
    zeros = ZeroMassSets(sets[is_uncertain_zero], bounds[is_uncertain_zero])
    with_unlisted = m.masses.bounds_or_zeros._replace(unlisted=float(zeros.error_bounds.sum()))
    return replace(m, masses=m.masses.with_error_bounds(with_unlisted), zero_mass_sets=zeros)
