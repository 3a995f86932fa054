"""Random number streams.

A stream's state is a (1,) uint64 array. It is initialized from a seed (`key`), a model number and a purpose.
"""

from enum import IntEnum

import numpy as np
from numba import int64, uint64

from pipeline.numerics.hash_kernels import GOLDEN_GAMMA, mix_bits
from pipeline.numerics.jit import Array, inline, kernel
from pipeline.numerics.simd_kernels import multiply_high

_MAX_STREAM_TYPES = 8


class Stream(IntEnum):
    """The purposes of streams. These numbers determine the model at each address, so they must never change."""

    GRAPH = 0
    TABLES = 1
    STATEMENTS = 2
    ORDER = 3
    SCOPES = 4
    SETS = 5
    STUDY = 6
    HOSTS = 7

    def get_substream(self, number: int) -> int:
        """Return one of many independent purposes of this type, such as one for each component."""
        return self.value + _MAX_STREAM_TYPES * number


@inline
def init_stream(stream: Array, key: int, model: int, purpose: int) -> None:
    """Initialize the state `stream` for one model and purpose."""
    setting_hash = mix_bits(uint64(key) + uint64(purpose) * GOLDEN_GAMMA)
    model_hash = mix_bits(uint64(model) + GOLDEN_GAMMA)
    stream[0] = mix_bits(setting_hash ^ model_hash)


@inline
def draw_bits(stream: Array) -> int:
    """Return 64 random bits, using SplitMix64."""
    stream[0] += GOLDEN_GAMMA
    return mix_bits(stream[0])


@inline
def draw_integer(stream: Array, bound: int) -> int:
    """Return a random integer in [0, bound)."""
    return multiply_high(draw_bits(stream), bound)


@inline
def draw_uniform(stream: Array) -> float:
    """Return a random float in [0, 1)."""
    return int64(draw_bits(stream) >> uint64(11)) * 2.0**-53


@inline
def sample_distinct(stream: Array, population: int, count: int, out: Array) -> None:
    """Fill `out` with a uniform sample of `count` distinct integers below `population`, in increasing order."""
    for drawn_count in range(count):
        number, index = draw_integer(stream, population - drawn_count), 0
        while index < drawn_count and out[index] <= number:  # skip the numbers that were already drawn
            number += 1
            index += 1
        for later in range(drawn_count, index, -1):
            out[later] = out[later - 1]
        out[index] = number


@inline
def draw_composition(stream: Array, total: int, parts: int, out: Array) -> None:
    """Fill `out` with `parts` positive integers that sum to `total`. All such lists are equally likely."""
    # Stars and bars: sample the split points in a row of `total` units, and take their differences.
    sample_distinct(stream, total - 1, parts - 1, out)
    out[parts - 1] = total - 1
    for part in range(parts - 1, 0, -1):
        out[part] -= out[part - 1]
    out[0] += 1


@inline
def draw_permutation(stream: Array, order: Array) -> None:
    """Fill `order` with a random permutation of 0, 1, …."""
    for i in range(len(order)):
        j = draw_integer(stream, i + 1)
        order[i] = order[j]
        order[j] = i


@kernel
def sample_distinct_batch(key: int, first: int, purpose: int, population: int, out: Array) -> None:
    """Call `sample_distinct` on each row of `out`, (models, count) int64. Row 0 is the model number `first`."""
    stream = np.empty(1, np.uint64)
    for m in range(len(out)):
        init_stream(stream, key, first + m, purpose)
        sample_distinct(stream, population, out.shape[1], out[m])


@kernel
def draw_composition_batch(key: int, first: int, purpose: int, total: int, out: Array) -> None:
    """Call `draw_composition` on each row of `out`, (models, parts) int64. Row 0 is the model number `first`."""
    stream = np.empty(1, np.uint64)
    for m in range(len(out)):
        init_stream(stream, key, first + m, purpose)
        draw_composition(stream, total, out.shape[1], out[m])
