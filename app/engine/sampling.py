"""Which rows and features each tree of a forest sees."""

import numpy as np

from app.engine.jit import Bits, Floats, Ints, inline, kernel, unsigned
from app.engine.random import random_below, random_bits


def draw_rows(weights: Floats, n_draws: int, replace: bool, seeds: Bits) -> Floats:
    """[tree, row]: each row's weight times how often it was drawn."""
    drawn = np.empty((len(seeds), len(weights)))
    _draw_rows(weights, n_draws, replace, seeds, drawn)
    return drawn


def draw_features(n_features: int, n_draws: int, seed: np.uint64) -> Ints:
    if n_draws >= n_features:
        return np.arange(n_features, dtype=np.int32)
    return np.sort(np.random.default_rng(seed).choice(n_features, n_draws, replace=False)).astype(np.int32)


@kernel
def _draw_rows(weights: Floats, n_draws: int, replace: bool, seeds: Bits, drawn: Floats) -> None:
    for tree, counts in enumerate(drawn):
        seed = random_bits(seeds[tree], -4)  # a stream apart from the root's choice of features
        if replace:
            _draw_with_replacement(counts, n_draws, seed)
        else:
            _draw_without_replacement(counts, n_draws, seed)
        for row in range(len(counts)):
            counts[row] *= weights[row]


@inline
def _draw_with_replacement(counts: Floats, n_draws: int, seed: np.uint64) -> None:
    counts[:] = 0.0
    for draw in range(n_draws):
        counts[unsigned(random_below(seed, draw, len(counts)))] += 1


@inline
def _draw_without_replacement(counts: Floats, n_draws: int, seed: np.uint64) -> None:
    for row in range(len(counts)):
        taken = random_below(seed, row, len(counts) - row) < n_draws
        counts[row] = taken
        n_draws -= taken
