"""Generating random focal sets that project onto given sets, which are called *bases*.

A set on some variables (its scope) is stored as its cylinder in a wider frame. It is drawn among the *anchors*, which
are the points where every variable outside the scope has its first state, and is then extended to its cylinder.
The helper functions take each set as a bit mask of shape (1, words), uint64.
"""

from typing import NamedTuple

import numpy as np

from pipeline.belief.set_kernels import ONE, ZERO, Geometry, clear_table, intern_row, marginalize_set
from pipeline.generators.random_kernels import draw_bits, draw_composition, draw_integer, draw_uniform, init_stream
from pipeline.numerics.jit import Array, inline, kernel, subroutine
from pipeline.numerics.simd_kernels import count_bits

ARBITRARY, BAYESIAN, CONSONANT, SIMPLE, NON_DOGMATIC = range(5)
FAIR_BITS = 0.0  # passed instead of a density: each point is included by one random bit
_ATTEMPTS_PER_SET = 32  # because a draw may repeat an earlier set


class SamplingOptions(NamedTuple):
    """The random stream and the distribution of sets and masses. `first` is the number of the first model."""

    key: int
    first: int
    purpose: int
    family: int
    density: float
    resolution: int
    equal_masses: bool


class Bases(NamedTuple):
    """Each model's sets on the shared variables. For a consonant or simple family, they are sorted by size."""

    sets: Array  # (sets, words) uint64
    starts: Array  # (models + 1,) int64
    shared: Array  # (models,) int64, masks of variables


class _PointSets(NamedTuple):
    allowed: Array  # the anchors that project into the base
    drawn: Array
    free: Array  # the anchors that may be added next


@inline
def _count_points(points: Array) -> int:
    count = 0
    for word in points[0]:
        count += count_bits(word)
    return count


@inline
def _copy_set(source: Array, target: Array) -> None:
    for w in range(source.shape[1]):
        target[0, w] = source[0, w]


@inline
def _clear_set(points: Array) -> None:
    for w in range(points.shape[1]):
        points[0, w] = ZERO


@inline
def _get_lowest_bit(word: np.uint64) -> np.uint64:
    return word & (~word + ONE)


@subroutine
def _extend_to_cylinder(points: Array, variables: int, geometry: Geometry) -> None:
    """Add every point that differs from one of `points` only in `variables`, a bit mask."""
    marginalize_set(points, 0, variables, geometry)


@inline
def _find_allowed_points(allowed: Array, base: Array, scope: int, geometry: Geometry) -> None:
    _, _, with_first_state = geometry
    _copy_set(base, allowed)
    for v in range(len(with_first_state)):
        if not scope >> v & 1:
            for w in range(allowed.shape[1]):
                allowed[0, w] &= with_first_state[v, w]


@inline
def _reset_free_points(excluded: Array, points: _PointSets) -> int:
    """Set the free points to the allowed points that are not in `excluded`, and return their count."""
    for w in range(excluded.shape[1]):
        points.free[0, w] = points.allowed[0, w] & ~excluded[0, w]
    return _count_points(points.free)


@inline
def _add_one_point(stream: Array, free_count: int, points: _PointSets) -> None:
    """Add one of the free points, chosen uniformly."""
    number, w = draw_integer(stream, free_count), 0
    while number >= count_bits(points.free[0, w]):
        number -= count_bits(points.free[0, w])
        w += 1
    word = points.free[0, w]
    for _ in range(number):
        word ^= _get_lowest_bit(word)
    points.drawn[0, w] |= _get_lowest_bit(word)


@inline
def _add_random_points(stream: Array, free_count: int, density: float, points: _PointSets) -> None:
    """Add each free point with probability `density`."""
    if density == FAIR_BITS:
        for w in range(points.free.shape[1]):
            points.drawn[0, w] |= points.free[0, w] & draw_bits(stream)
        return
    # A pass that adds no point would be repeated, so jump directly to the first point that is added.
    skipped = np.floor(np.log1p(-draw_uniform(stream)) / np.log1p(-density))
    first, number = skipped % free_count, 0
    for w in range(points.free.shape[1]):
        word = points.free[0, w]
        while word:
            if number == first or (number > first and draw_uniform(stream) < density):
                points.drawn[0, w] |= _get_lowest_bit(word)
            word ^= _get_lowest_bit(word)
            number += 1


@inline
def _draw_covering_set(
    stream: Array, options: SamplingOptions, shared: int, geometry: Geometry, points: _PointSets
) -> None:
    """Add points over the states that the drawn set still misses, until it projects onto the entire base."""
    free_count = 1
    while free_count:
        _copy_set(points.drawn, points.free)
        if _count_points(points.drawn):
            _extend_to_cylinder(points.free, ~shared, geometry)
        free_count = _reset_free_points(points.free, points)
        if free_count and options.family in (BAYESIAN, CONSONANT):
            _add_one_point(stream, free_count, points)
        elif free_count:
            _add_random_points(stream, free_count, options.density, points)


@inline
def _extend_nested_set(stream: Array, remaining_sets: int, points: _PointSets) -> None:
    """Add points to form the next nested set, leaving free points for the remaining sets."""
    max_added = max(1, _reset_free_points(points.drawn, points) // remaining_sets)
    for _ in range(1 + draw_integer(stream, max_added)):
        free_count = _reset_free_points(points.drawn, points)
        if free_count:
            _add_one_point(stream, free_count, points)


@inline
def _get_max_set_count(family: int, allowed_count: int, is_only_base: bool) -> int:
    """Return an upper bound on the number of sets that the family has over one base."""
    if family in (BAYESIAN, CONSONANT):
        return allowed_count
    if family == SIMPLE:
        return 2 if is_only_base else 1
    return (1 << min(allowed_count, 40)) - 1


@kernel
def split_sets(
    options: SamplingOptions,
    bases: Bases,
    scope: Array,
    parts: Array,
    geometry: Geometry,
    slots: Array,
    sets: Array,
    weights: Array,
) -> Array:
    """Split each base of each model into up to `parts[model]` distinct sets on `scope[model]` that project onto it.

    Fill `sets`, (rows, words) uint64, and `weights`, (rows,) int64. Return the offsets of each model's rows,
    (models + 1,) int64. The weights of one base sum to the resolution, or are all 1. `slots` is a scratch hash table.
    """
    family, stream = options.family, np.empty(1, np.uint64)
    rows = np.empty((3, sets.shape[1]), np.uint64)
    points = _PointSets(rows[0:1], rows[1:2], rows[2:3])
    starts, row_count = np.zeros(len(bases.starts), np.int64), 0
    for model in range(len(scope)):
        init_stream(stream, options.key, options.first + model, options.purpose)
        first_base, last_base = bases.starts[model], bases.starts[model + 1] - 1
        _clear_set(points.drawn)
        for base in range(first_base, last_base + 1):
            _find_allowed_points(points.allowed, bases.sets[base : base + 1], scope[model], geometry)
            requested_count = max(
                1, min(parts[model], _get_max_set_count(family, _count_points(points.allowed), first_base == last_base))
            )
            starts_with_full_set = family == NON_DOGMATIC or (family == SIMPLE and base == last_base)
            begin, slot_bits = row_count, clear_table(slots, requested_count)

            for _ in range(_ATTEMPTS_PER_SET * requested_count):
                drawn_count = row_count - begin
                if starts_with_full_set and not drawn_count:
                    _copy_set(points.allowed, points.drawn)
                elif family == CONSONANT and drawn_count:
                    _extend_nested_set(stream, requested_count - drawn_count, points)
                else:
                    if family != CONSONANT:  # a nested set extends the last set of the previous base
                        _clear_set(points.drawn)
                    _draw_covering_set(stream, options, bases.shared[model], geometry, points)

                _copy_set(points.drawn, sets[row_count : row_count + 1])
                _extend_to_cylinder(sets[row_count : row_count + 1], ~scope[model], geometry)
                if intern_row(slots, slot_bits, sets, row_count) == row_count:
                    row_count += 1
                exhausted = family == CONSONANT and not _reset_free_points(points.drawn, points)
                if row_count - begin == requested_count or exhausted:
                    break

            if options.equal_masses:
                weights[begin:row_count] = 1
            else:
                draw_composition(stream, options.resolution, row_count - begin, weights[begin:row_count])
        starts[model + 1] = row_count
    return starts
