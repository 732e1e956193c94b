"""Grow one multi-way tree a level at a time, so that threads can share each level's features."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from app.engine.binning import bin_columns
from app.engine.c50.candidates import (
    CANDIDATE,
    Candidates,
    Level,
    Ratings,
    Settings,
    empty_rating_scratch,
    empty_ratings,
    rate_splits,
    take_best,
    write_branches,
)
from app.engine.c50.partition import MAX_PIECES, Pieces, descend, empty_moving_scratch
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.histograms import Rows
from app.engine.jit import Bytes, Floats, Ints
from app.engine.trees import MAX_DEPTH, NONE, Trees, empty_tree

# A smaller level is done before another thread could wake.
_CELLS_A_THREAD = 50_000
# With more, a histogram outgrows the cache, and time grows faster than the rows do.
MAX_BINS = 16_384


class Splits(NamedTuple):
    """Candidates, with the branches of the categorical ones one after another."""

    candidates: Candidates
    branches: Bytes

    def features(self) -> Ints:
        return np.where(self.candidates["n_children"] > 0, self.candidates["feature"], np.int32(NONE))

    def branch_starts(self, n_categories: Ints) -> Ints:
        lengths = np.append(n_categories, 0)[self.features()]
        return np.where(lengths > 0, lengths.cumsum() - lengths, NONE).astype(np.int32)


class Grown(NamedTuple):
    tree: Trees
    pieces: Pieces  # valid until the next tree is grown
    ranked: list[Splits]  # per node: the chosen split, then each runner-up


class Grower:
    """Grows trees on one table, one at a time."""

    def __init__(self, data: TrainingSet, settings: Settings, pool: Executor, control: Control) -> None:
        self._data, self._settings, self._pool = data, settings, pool
        self._binned = bin_columns(data, MAX_BINS, control)
        n_threads = min(control.threads, data.n_features, data.n_rows * data.n_features // _CELLS_A_THREAD)
        self._scratches = [empty_rating_scratch(self._binned, settings) for _ in range(max(n_threads, 1))]
        size = data.n_rows + MAX_PIECES * _count_rows_with_blanks(data)
        self._halves = [Rows(np.empty(size, np.uint32), np.empty(size), np.empty(size)) for _ in range(2)]
        self._settled = Pieces(np.empty(size, np.uint32), np.empty(size), np.empty(size, np.int32))
        self._moving = empty_moving_scratch(size)

    def grow(self, weights: Floats, features: Ints, n_rivals: int, control: Control) -> Grown:
        """A tree on the rows of positive weight, in cases, split on `features` alone."""
        level, levels = self._root(weights), list[list[Splits]]()
        n_nodes, n_settled, done = 0, 0, 0.0
        while len(level.starts) > 1:
            ratings = self._rate(level, features if len(levels) < MAX_DEPTH else features[:0], control)
            levels.append([self._take_best(ratings) for _ in range(1 + n_rivals)])
            splits, branches = levels[-1][0]
            below = Level(self._halves[len(levels) % 2], np.empty(splits["n_children"].sum() + 1, np.int64))
            inputs = self._binned, weights, level, n_nodes, splits, branches
            n_settled = descend(*inputs, self._moving, below, self._settled, n_settled)
            level, n_nodes = below, n_nodes + len(splits)
            done = max(done, n_settled / (n_settled + int(level.starts[-1])))  # blanks make more pieces
            control.on_progress(done)
        ranked = [join(rank) for rank in zip(*levels, strict=True)]
        pieces = Pieces(*(array[:n_settled] for array in self._settled))  # type: ignore[arg-type]
        return Grown(as_trees(ranked[0], np.zeros(1, np.int32), self._data.n_categories), pieces, ranked)

    def _root(self, weights: Floats) -> Level:
        rows, used = self._halves[0], np.flatnonzero(weights > 0)
        count = len(used)
        rows.index[:count], rows.weight[:count] = used, weights[used]
        rows.target[:count] = self._data.target[used]
        return Level(rows, np.array([0, count], np.int64))

    def _rate(self, level: Level, features: Ints, control: Control) -> Ratings:
        ratings = empty_ratings(self._binned, level)
        n_parts = min(max(int(level.starts[-1]) * len(features) // _CELLS_A_THREAD, 1), len(self._scratches))

        def rate(part: int) -> None:
            inputs = self._binned, self._settings, level, features[part::n_parts].copy()
            rate_splits(*inputs, self._scratches[part], ratings, control.stop_flag)

        others = [self._pool.submit(rate, part) for part in range(1, n_parts)]
        rate(0)
        for other in others:
            other.result()
        control.check()
        return ratings

    def _take_best(self, ratings: Ratings) -> Splits:
        best, n_categories = np.empty(len(ratings.candidates), CANDIDATE), self._data.n_categories
        branches = np.zeros(take_best(ratings.candidates, n_categories, best), np.uint8)
        write_branches(best, ratings.pairs, n_categories, branches)
        return Splits(best, branches)


def as_trees(splits: Splits, roots: Ints, n_categories: Ints) -> Trees:
    """Trees whose nodes, level by level, have these splits. Nothing is counted yet."""
    nodes = splits.candidates
    trees = empty_tree(len(nodes), 0, 0)._replace(
        roots=roots.astype(np.int32), tree_weight=np.ones(len(roots)), branches=splits.branches
    )
    trees.feature[:], trees.branch_start[:] = splits.features(), splits.branch_starts(n_categories)
    trees.threshold[:], trees.missing_child[:] = nodes["threshold"], nodes["missing_child"]
    trees.n_children[:] = counts = nodes["n_children"]
    roots_so_far = np.searchsorted(roots, np.arange(len(nodes)), side="right")
    trees.first_child[:] = (roots_so_far + counts.cumsum() - counts) * (counts > 0)
    return trees


def join(parts: Sequence[Splits]) -> Splits:
    # As bytes, because numpy compares the fields of every record type that it joins.
    records = np.concatenate([part.candidates.view(np.uint8) for part in parts]).view(CANDIDATE)
    return Splits(records, np.concatenate([part.branches for part in parts]))


def _count_rows_with_blanks(data: TrainingSet) -> int:
    blank = np.zeros(data.n_rows, np.bool_)
    for column, n_categories in zip(data.columns, data.n_categories, strict=True):
        blank |= column < 0 if n_categories else np.isnan(column)
    return int(np.count_nonzero(blank))
