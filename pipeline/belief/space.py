"""The frame over which the sets of a batch are stored as bitsets."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from pipeline.belief.set_kernels import Geometry, gather_points
from pipeline.numerics.jit import Array
from pipeline.utils.limits import check_memory_limit, format_magnitude

_POINT_BYTES = 32
_MAX_VARIABLES = 62


@dataclass(frozen=True)
class Space:
    """An ordered list of variables. The last one varies fastest in a point index. Bit i of a mask is `variables[i]`."""

    variables: tuple[Any, ...]  # names or indices
    sizes: tuple[int, ...]

    def __post_init__(self) -> None:
        points = max(self.point_count, 2 ** len(self.sizes) if len(self.sizes) > _MAX_VARIABLES else 0)
        if points > 4096:
            description = f"a frame of {len(self.sizes):,} variables and {format_magnitude(points)} points"
            check_memory_limit(_POINT_BYTES * points, description, "keep fewer variables")

    @classmethod
    def from_indices(cls, variables: Iterable[int], sizes: Array) -> "Space":
        """Create the space of some variable indices. `sizes` has the state counts of all variables."""
        selected = tuple(map(int, variables))
        return cls(selected, tuple(int(sizes[v]) for v in selected))

    @property
    def point_count(self) -> int:
        """The number of points."""
        return prod(self.sizes)

    @property
    def word_count(self) -> int:
        """The number of 64-bit words in a bitset."""
        return -(-self.point_count // 64)

    @property
    def geometry(self) -> Geometry:
        return _compute_geometry(self.sizes)

    @property
    def all_points(self) -> Array:
        """The bitset of all points."""
        words = np.full(self.word_count, ~np.uint64(0))
        words[-1] >>= np.uint64(-self.point_count % 64)
        return words

    def compute_cylinders(self, axes: Array, states: Array) -> Array:
        """Return for each (axis, state) pair the points where that axis has that state, as (pairs, words) uint64."""
        sizes, strides, _ = self.geometry
        pairs, pair_indices = np.unique(axes * sizes.max() + states, return_inverse=True)
        axis, state = np.divmod(pairs[:, None], sizes.max())
        bits = np.arange(64 * self.word_count) // strides[axis] % sizes[axis] == state
        return (np.packbits(bits, axis=1, bitorder="little").view(np.uint64) & self.all_points)[pair_indices]

    def mask(self, variables: Iterable[Hashable]) -> int:
        """Return the bit mask of those `variables` that this space has."""
        selected = variables if isinstance(variables, set | dict) else set(variables)
        return sum(1 << i for i, v in enumerate(self.variables) if v in selected)

    def select(self, mask: int) -> "Space":
        """Return the space of the variables in `mask`."""
        axes = [i for i in range(len(self.sizes)) if mask >> i & 1]
        return Space(tuple(self.variables[i] for i in axes), tuple(self.sizes[i] for i in axes))

    def union(self, other: "Space") -> "Space":
        sizes = dict(zip(self.variables + other.variables, self.sizes + other.sizes))
        return Space(tuple(sizes), tuple(sizes.values()))

    def pack(self, sets: Iterable[Iterable[int]]) -> Array:
        """Convert sets of point indices to bitsets, as (sets, words) uint64."""
        point_lists = [np.fromiter(points, np.int64) for points in sets]
        check_memory_limit(
            8 * self.word_count * len(point_lists),
            f"{len(point_lists):,} sets of {format_magnitude(self.point_count)} points",
        )
        words, points = np.zeros((len(point_lists), self.word_count), np.uint64), np.concatenate(point_lists)
        rows = np.repeat(np.arange(len(point_lists)), list(map(len, point_lists)))
        np.bitwise_or.at(words, (rows, points >> 6), np.uint64(1) << (points & 63).astype(np.uint64))
        return words

    def unpack(self, words: Array) -> list[int]:
        """Convert one bitset to its sorted point indices."""
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()

    def convert_sets(self, sets: Array, target: "Space") -> Array:
        """Convert cylinders to bitsets over `target`, which must have all variables on which they depend."""
        check_memory_limit(
            8 * target.word_count * len(sets),
            f"{len(sets):,} focal sets of {format_magnitude(target.point_count)} points",
        )
        strides = dict(zip(self.variables, self.geometry[1].tolist()))
        out = np.empty((len(sets), target.word_count), np.uint64)
        gather_points(sets, _map_source_points(target.sizes, tuple(strides.get(v, 0) for v in target.variables)), out)
        return out


@lru_cache(maxsize=32)
def _compute_geometry(sizes: tuple[int, ...]) -> Geometry:
    strides, points = [prod(sizes[v + 1 :]) for v in range(len(sizes))], prod(sizes)
    first_state_bits = np.empty((len(sizes), -(-points // 64)), np.uint64)
    for v, (size, stride) in enumerate(zip(sizes, strides)):
        bits = np.zeros(64 * first_state_bits.shape[1], bool)
        bits[:points].reshape(-1, size, stride)[:, 0] = True
        first_state_bits[v] = np.packbits(bits, bitorder="little").view(np.uint64)
    return np.array(sizes, np.int64), np.array(strides, np.int64), first_state_bits


@lru_cache(maxsize=16)
def _map_source_points(sizes: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """Return for each point of a frame with `sizes` its index in a source frame with `strides`."""
    sources = np.zeros(1, np.uint32)
    for size, stride in zip(sizes, strides):
        sources = (sources[:, None] + np.arange(size, dtype=np.uint32) * np.uint32(stride)).ravel()
    return sources
