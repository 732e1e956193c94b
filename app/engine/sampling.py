"""Which rows and features each tree of a forest sees."""

import numpy as np

from app.engine.jit import Floats, Ints, kernel, unsigned
from app.engine.random import random_below, random_bits


def draw_rows(weights: Floats, n_draws: int, replace: bool, seed: np.uint64) -> Floats:
    """Each row's weight times how often it was drawn."""
    drawn = np.zeros(len(weights))
    _count_draws(drawn, n_draws, replace, seed)
    drawn *= weights
    return drawn


def draw_features(n_features: int, n_draws: int, seed: np.uint64) -> Ints:
    if n_draws >= n_features:
        return np.arange(n_features, dtype=np.int32)
    return np.sort(np.random.default_rng(seed).choice(n_features, n_draws, replace=False)).astype(np.int32)


@kernel
def _count_draws(counts: Floats, n_draws: int, replace: bool, tree_seed: np.uint64) -> None:
    seed = random_bits(tree_seed, -4)  # a stream apart from the root's choice of features
    if replace:
        for draw in range(n_draws):
            counts[unsigned(random_below(seed, draw, len(counts)))] += 1
        return
    for row in range(len(counts)):
        taken = random_below(seed, row, len(counts) - row) < n_draws
        counts[row] = taken
        n_draws -= taken
