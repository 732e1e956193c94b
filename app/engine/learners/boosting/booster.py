"""A booster grows one sequence of trees, some rounds at a time, and scores every row as it goes."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy

from app.engine.arrays import BoolArray, FloatArray
from app.engine.compiled import team
from app.engine.compiled.byte_masks import MASK_BITS
from app.engine.compiled.intrinsics import aligned_zeros
from app.engine.control import Control
from app.engine.data import RowSelection, TrainingSet
from app.engine.learners.boosting import state
from app.engine.learners.boosting.binning.columns import BinnedTable, empty_codes, has_many_categories
from app.engine.learners.boosting.config import BoostingConfig
from app.engine.learners.boosting.grower import Workspace, work
from app.engine.learners.boosting.histograms import BLOCK_ROWS, MIN_TILE_COLUMNS, SPARE_ROWS, make_tiles
from app.engine.learners.boosting.splitter import threshold_handicap
from app.engine.tree.ensemble import Link

MAX_BRANCHES = 1 << 24
"""A split stores a branch for each category. Features with many categories share about this many in all."""

# With less to do than this, a thread costs more in waiting than it saves.
_MIN_CELLS_PER_THREAD = 20_000
# A leader that ran for less than this share of the time was short of a core, or waited for helpers that were.
_MIN_RUNNING_SHARE = 0.6
_MIN_CLASS_SHARE = 1e-9
_LOSSES: dict[Link, int] = {
    "identity": state.SQUARED_ERROR,
    "logit": state.LOGISTIC,
    "softmax": state.SOFTMAX,
}


class Booster:
    """This grows up to `config.n_trees` rounds on the rows that `is_training` marks."""

    def __init__(
        self,
        data: TrainingSet,
        table: BinnedTable,
        is_training: BoolArray,
        config: BoostingConfig,
        seed: int,
        control: Control,
    ) -> None:
        assert config.n_trees and config.max_leaves and config.learning_rate
        self.data, self.table, self.n_rounds, self._control = data, table, 0, control
        self.link: Link = "softmax" if data.n_classes > 2 else "logit" if data.n_classes else "identity"
        weights = data.weights / data.weights.max() * is_training
        weights *= np.count_nonzero(is_training) / weights.sum()
        self.base_score, self.scale = _base_score_and_scale(data, weights)
        n_members = min(control.threads, len(table.columns) // MIN_TILE_COLUMNS)
        self._n_members = max(min(n_members, table.codes.size // _MIN_CELLS_PER_THREAD), 1)
        n_trees, n_leaves = config.n_trees * len(self.base_score), config.limit_leaves(config.max_leaves)
        histograms = aligned_zeros(n_leaves * len(table.columns) * state.HISTOGRAM_STRIDE)
        self._space = Workspace(
            self._make_settings(config, seed),
            np.zeros(1, state.STEP),
            state.Table(self._describe_columns(), table.codes, *make_tiles(table.codes, self._n_members)),
            self._make_rows(weights),
            state.Growth(
                np.zeros(n_leaves, state.LEAF),
                np.zeros(n_leaves, state.SPLIT),
                np.zeros((n_leaves, len(table.columns)), np.bool_),
                histograms.view(np.int64).reshape(n_leaves, -1),
            ),
            _make_scratch(self._n_members),
            state.GrownTrees(
                np.zeros((n_trees, n_leaves - 1), state.SPLIT),
                np.zeros(n_trees, np.int32),
                np.zeros((n_trees, n_leaves)),
            ),
            team.make_signals(self._n_members),
            control.stop_flag,
        )
        # No helper watches these signals, so with them the leader does every part itself.
        self._space_alone = self._space._replace(signals=team.make_signals(self._n_members))
        self._has_free_cores = True

    @contextmanager
    def helpers(self) -> Iterator[None]:
        """Have other threads help with each `grow` inside the block. No `grow` may follow it."""
        with ThreadPoolExecutor(self._n_members, "boosting") as pool:
            try:
                for member in range(1, self._n_members):
                    pool.submit(work, self._space, member, 0, 0)
                yield
            finally:
                team.dismiss(self._space.signals)

    def grow(self, n_rounds: int) -> None:
        """Grow trees until there are `n_rounds` rounds of them.

        While the cores are busy, the helpers are left out: each that loses its core would hold up the rest.
        """
        n_outputs = len(self.base_score)
        assert n_rounds * n_outputs <= len(self._space.trees.n_splits)
        space = self._space if self._has_free_cores else self._space_alone
        started, ran = time.perf_counter(), time.thread_time()
        work(space, 0, self.n_rounds * n_outputs, n_rounds * n_outputs)
        self._has_free_cores = time.thread_time() - ran >= _MIN_RUNNING_SHARE * (
            time.perf_counter() - started
        )
        self._control.check()
        self.n_rounds = n_rounds

    @property
    def columns(self) -> state.Records:
        return self._space.table.columns

    @property
    def trees(self) -> state.GrownTrees:
        """The trees so far. Their values are in units of `scale`."""
        return self._space.trees.take(slice(self.n_rounds * len(self.base_score)))

    def raw_scores(self, rows: RowSelection) -> FloatArray:
        """Return the current raw scores of some rows, as [output, row]."""
        scores = self._space.rows.scores[:, : self.data.n_rows][:, rows].astype(np.float64)
        return scores if self.data.n_classes else scores * self.scale + self.base_score[0]

    def predictions(self, raw_scores: FloatArray) -> FloatArray:
        """Return the probabilities of raw scores as [row, class], or the predicted numbers as [row, 0]."""
        if self.link == "logit":
            raw_scores = np.concatenate([np.zeros_like(raw_scores), raw_scores])
        if self.link == "identity":
            return raw_scores.T
        return np.asarray(scipy.special.softmax(raw_scores.T, axis=1))

    def _make_settings(self, config: BoostingConfig, seed: int) -> state.Records:
        share = (config.max_features or self.data.n_features) / self.data.n_features
        values: dict[str, Any] = vars(config) | {
            "loss": _LOSSES[self.link],
            "max_columns": max(round(share * len(self.table.columns)), 1),
            "is_monotone": self.data.monotone_constraints.any(),
            "seed": seed,
        }
        return np.array([tuple(values[name] for name in state.SETTINGS.names or ())], state.SETTINGS)

    def _describe_columns(self) -> state.Records:
        signs, columns = self.data.monotone_constraints, self.table.columns
        sizes = [len(each.category_bins) * has_many_categories(self.data, each.feature) for each in columns]
        share = MAX_BRANCHES // max(int(np.count_nonzero(sizes)), 1)
        described = [
            (
                each.n_bins,
                each.is_ordered,
                signs[each.feature],
                max(share // size, 1) if size else sys.maxsize,
                threshold_handicap(each.n_bins),
            )
            for each, size in zip(columns, sizes, strict=True)
        ]
        return np.array(described, state.COLUMN)

    def _make_rows(self, weights: FloatArray) -> state.Rows:
        data, n_padded, n_outputs = self.data, self.table.codes.shape[1], len(self.base_score)
        rows = state.Rows(
            target=np.zeros(n_padded, np.float32),
            weights=np.zeros(n_padded, np.float32),
            scores=np.zeros((n_outputs, n_padded), np.float32),
            predictions=np.zeros((n_outputs, n_padded), np.float32),
            sums=np.zeros(n_padded, np.int64),
            leaf=empty_codes(1, n_padded)[0],
            masks=np.zeros((3, n_padded // MASK_BITS), np.uint64),
        )
        rows.weights[: data.n_rows] = weights
        if data.n_classes:
            rows.target[: data.n_rows], rows.scores[:] = data.target, self.base_score[:, None]
        else:
            rows.target[: data.n_rows] = (
                np.where(weights > 0, data.target - self.base_score[0], 0) / self.scale
            )
        return rows


def _base_score_and_scale(data: TrainingSet, weights: FloatArray) -> tuple[FloatArray, float]:
    """Return the best constant raw scores, and the unit of a regression's target that suits float32."""
    if not data.n_classes:
        mean = np.average(data.target, weights=weights)
        residuals = np.where(weights > 0, data.target - mean, 0)
        largest = float(np.abs(residuals).max()) or 1.0
        spread = float(np.sqrt(np.average(np.square(residuals / largest), weights=weights)))
        return np.array([mean]), largest * max(spread, 1e-12)
    shares = np.bincount(data.target.astype(np.intp), weights, data.n_classes) / weights.sum()
    logs = np.log(np.maximum(shares, _MIN_CLASS_SHARE))
    return (logs if data.n_classes > 2 else np.diff(logs)), 1.0


def _make_scratch(n_parts: int) -> state.Scratch:
    """Return the scratch arrays. The rows of the small ones are padded, so that parts share no cache line."""
    return state.Scratch(
        totals=np.zeros((n_parts, 16), np.int64),
        best_splits=np.zeros((n_parts, 4), state.SPLIT),
        row_numbers=np.zeros((n_parts, BLOCK_ROWS + SPARE_ROWS), np.uint32),
        keys=np.zeros((n_parts, 2 * state.HISTOGRAM_STRIDE), np.int32),
        ordered_sums=np.zeros((n_parts, state.HISTOGRAM_STRIDE), np.int64),
    )
