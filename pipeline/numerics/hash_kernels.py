"""The 64-bit mixing function of random streams, hash tables and signatures."""

from typing import Any

import numpy as np
from numba import uint64

from pipeline.numerics.jit import inline

GOLDEN_GAMMA: Any = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix_bits(word: Any) -> Any:
    """Apply the SplitMix64 finalizer, a bijection in which each output bit depends on every input bit."""
    word = (word ^ (word >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> uint64(27))) * uint64(0x94D049BB133111EB)
    return word ^ (word >> uint64(31))
