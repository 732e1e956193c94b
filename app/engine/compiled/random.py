"""Random numbers inside kernels, from SplitMix64, whose whole state is one integer."""

import numpy as np

from app.engine.arrays import UInt64Array
from app.engine.compiled.jit import inline

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MIX = np.uint64(0x94D049BB133111EB)


def tree_seeds(seed: int, n_trees: int) -> UInt64Array:
    """Return a seed per tree, so that no tree depends on its thread or on the number of trees."""
    return np.asarray(np.random.SeedSequence(seed).generate_state(n_trees, np.uint64), np.uint64)


@inline
def random_bits(seed: np.uint64, draw: int) -> np.uint64:
    """Return the 64 bits at position `draw` of the random stream that `seed` starts."""
    bits = seed + np.uint64(draw + 1) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    return bits ^ (bits >> np.uint64(31))


@inline
def random_below(seed: np.uint64, draw: int, limit: int) -> int:
    """Return a random integer from 0 up to, but not including, `limit`."""
    return int(np.int64(((random_bits(seed, draw) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)))
