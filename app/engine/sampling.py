"""Which rows and features each tree of a forest sees."""

import numpy as np

from app.engine.jit import Bits, Bytes, Ints, inline, kernel, unsigned
from app.engine.random import random_below, random_bits


def draw_rows(n_rows: int, n_draws: int, replace: bool, seeds: Bits) -> Bytes:
    """[tree, row]: how often each row was drawn. There are no more draws than rows."""
    drawn = np.zeros((len(seeds), n_rows), np.uint8)
    _draw_rows(n_draws, replace, seeds, drawn)
    return drawn


def draw_groups(groups: Ints, fraction: float, replace: bool, seeds: Bits) -> Bytes:
    """Returns [tree, row]: how often each row's group was drawn. Groups are numbered without gaps."""
    n_groups = int(groups.max()) + 1
    return draw_rows(n_groups, max(round(fraction * n_groups), 1), replace, seeds).take(groups, axis=1)


def draw_features(n_features: int, n_draws: int, seeds: Bits) -> Ints:
    """[tree, draw], in rising order."""
    if n_draws >= n_features:
        return np.arange(n_features, dtype=np.int32)[None].repeat(len(seeds), axis=0)
    drawn = [np.random.default_rng(seed).choice(n_features, n_draws, replace=False) for seed in seeds]
    return np.sort(drawn).astype(np.int32)


@kernel
def _draw_rows(n_draws: int, replace: bool, seeds: Bits, drawn: Bytes) -> None:
    for tree, counts in enumerate(drawn):
        seed = random_bits(seeds[tree], -4)  # a stream apart from the root's choice of features
        if replace:
            _draw_with_replacement(counts, n_draws, seed)
        else:
            _draw_without_replacement(counts, n_draws, seed)


@inline
def _draw_with_replacement(counts: Bytes, n_draws: int, seed: np.uint64) -> None:
    for draw in range(n_draws):
        counts[unsigned(random_below(seed, draw, len(counts)))] += 1


@inline
def _draw_without_replacement(counts: Bytes, n_draws: int, seed: np.uint64) -> None:
    for row in range(len(counts)):
        taken = random_below(seed, row, len(counts) - row) < n_draws
        counts[row] = taken
        n_draws -= taken
