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
from app.engine.c50.levels import Front, Workshop, go_down
from app.engine.c50.partition import MAX_PIECES, Pieces, empty_moving_scratch
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.histograms import Rows
from app.engine.jit import Bytes, Floats, Ints
from app.engine.trees import MAX_DEPTH, NONE, Trees, empty_tree

# A smaller level is done before another thread could wake.
_CELLS_A_THREAD = 50_000
# A level goes through this many cells of the table at a time, so that they stay in cache from node to node.
_CELLS_TOGETHER = 1 << 22
# What the small levels that are grown in one call may add up to.
_SPARE_CANDIDATES, _SPARE_CELLS = 1 << 14, 1 << 20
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
        self._data, self._pool = data, pool
        self.binned = binned = bin_columns(data, MAX_BINS, control)
        n_threads = min(control.threads, data.n_features, data.n_rows * data.n_features // _CELLS_A_THREAD)
        self._scratches = [empty_rating_scratch(binned, settings) for _ in range(max(n_threads, 1))]
        size = data.n_rows + MAX_PIECES * _count_rows_with_blanks(data)
        self._shop = Workshop(
            binned=binned,
            settings=settings,
            levels=(_empty_level(size), _empty_level(size)),
            settled=Pieces(np.empty(size, np.uint32), np.empty(size), np.empty(size, np.int32)),
            rating=self._scratches[0],
            moving=empty_moving_scratch(size, int(binned.n_bins.max())),
            stop_flag=control.stop_flag,
        )

    def grow(
        self, weights: Floats, features: Ints, settings: Settings, n_rivals: int, control: Control
    ) -> Grown:
        """A tree on the rows of positive weight, in cases, split on `features` alone."""
        self._shop = self._shop._replace(settings=settings)
        front, stretches, done = self._start(weights), list[list[Splits]](), 0.0
        while front.n_nodes:
            ratings, below = self._go_down(front, weights, features)
            n_nodes, front = below.first_node - front.first_node, below
            stretches.append([self._take_best(ratings, n_nodes) for _ in range(1 + n_rivals)])
            done = max(done, front.n_settled / (front.n_settled + front.n_rows))  # blanks make more pieces
            control.on_progress(done)
            control.check()
        ranked = [join(rank) for rank in zip(*stretches, strict=True)]
        pieces = Pieces(*(array[: front.n_settled] for array in self._shop.settled))  # type: ignore[arg-type]
        return Grown(as_trees(ranked[0], np.zeros(1, np.int32), self._data.n_categories), pieces, ranked)

    def _start(self, weights: Floats) -> Front:
        (rows, starts), used = self._shop.levels[0], np.flatnonzero(weights > 0)
        count = len(used)
        rows.index[:count], rows.weight[:count] = used, weights[used]
        rows.target[:count], starts[:2] = self._data.target[used], (0, count)
        return Front(depth=0, first_node=0, n_nodes=1, n_rows=count, n_settled=0)

    def _go_down(self, front: Front, weights: Floats, features: Ints) -> tuple[Ratings, Front]:
        """Split this level and any small ones below it. Gives their ratings, and the level after them."""
        n_features = self._data.n_features
        spare_rows, few_rows = _SPARE_CELLS // n_features, 2 * _CELLS_A_THREAD // n_features
        most_nodes = front.n_nodes + _SPARE_CANDIDATES // n_features
        ratings = empty_ratings(self._shop.binned, most_nodes, front.n_rows + spare_rows)
        self._rate(front, features if front.depth < MAX_DEPTH else features[:0], ratings)
        return ratings, Front(*go_down(self._shop, weights, features, ratings, front, spare_rows, few_rows))

    def _rate(self, front: Front, features: Ints, ratings: Ratings) -> None:
        shop, ratings = self._shop, ratings._replace(candidates=ratings.candidates[: front.n_nodes])
        ratings.memory[: front.n_nodes] = 0
        n_parts = min(max(front.n_rows * len(features) // _CELLS_A_THREAD, 1), len(self._scratches))
        n_together = _CELLS_TOGETHER // self._data.n_rows + 1
        inputs = shop.binned, shop.settings, shop.levels[front.depth % 2]

        def rate(part: int) -> None:
            own, scratch = features[part::n_parts].copy(), self._scratches[part]
            for first in range(0, len(own), n_together):
                rate_splits(*inputs, own[first : first + n_together], scratch, ratings, shop.stop_flag)

        others = [self._pool.submit(rate, part) for part in range(1, n_parts)]
        rate(0)
        for other in others:
            other.result()

    def _take_best(self, ratings: Ratings, n_nodes: int) -> Splits:
        best, n_categories = np.empty(n_nodes, CANDIDATE), self._data.n_categories
        branches = np.zeros(take_best(ratings.candidates[:n_nodes], n_categories, best), np.uint8)
        write_branches(best, ratings.pairs, n_categories, branches)
        return Splits(best, branches)


def _empty_level(most_pieces: int) -> Level:
    rows = Rows(np.empty(most_pieces, np.uint32), np.empty(most_pieces), np.empty(most_pieces))
    return Level(rows, np.empty(most_pieces + 2, np.int64))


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
