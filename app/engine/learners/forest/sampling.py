"""Sample the rows and the features that each tree of a forest sees."""

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import IntArray, UInt8Array, UInt64Array
from app.engine.compiled.jit import inline, kernel, unsigned
from app.engine.compiled.random import random_below, random_bits


def draw_rows(n_rows: int, n_draws: int, replace: bool, seeds: UInt64Array) -> UInt8Array:
    """Return the in-bag counts as [tree, row], for a tree per seed. `n_draws` is at most `n_rows`."""
    sampled = np.zeros((len(seeds), n_rows), np.uint8)
    _draw_rows(n_draws, replace, seeds, sampled)
    return sampled


def draw_groups(groups: NDArray[np.intp], fraction: float, replace: bool, seeds: UInt64Array) -> UInt8Array:
    """Return the in-bag counts as [tree, row], sampling whole groups. Those are numbered without gaps."""
    n_groups = int(groups.max()) + 1
    return draw_rows(n_groups, max(round(fraction * n_groups), 1), replace, seeds).take(groups, axis=1)


def draw_features(n_features: int, n_draws: int, seeds: UInt64Array) -> IntArray:
    """Return [tree, draw]: the features that each tree may use, in rising order."""
    if n_draws >= n_features:
        return np.arange(n_features, dtype=np.int32)[None].repeat(len(seeds), axis=0)
    sampled = [np.random.default_rng(seed).choice(n_features, n_draws, replace=False) for seed in seeds]
    return np.sort(sampled).astype(np.int32)


@kernel
def _draw_rows(n_draws: int, replace: bool, seeds: UInt64Array, sampled: UInt8Array) -> None:
    for tree, counts in enumerate(sampled):
        seed = random_bits(seeds[tree], -4)  # a stream apart from the root's choice of features
        if replace:
            _draw_with_replacement(counts, n_draws, seed)
        else:
            _draw_without_replacement(counts, n_draws, seed)


@inline
def _draw_with_replacement(counts: UInt8Array, n_draws: int, seed: np.uint64) -> None:
    for draw in range(n_draws):
        counts[unsigned(random_below(seed, draw, len(counts)))] += 1


@inline
def _draw_without_replacement(counts: UInt8Array, n_draws: int, seed: np.uint64) -> None:
    for row in range(len(counts)):
        taken = random_below(seed, row, len(counts) - row) < n_draws
        counts[row] = taken
        n_draws -= taken
