"""The learner for CART. If the request leaves the tree's size open, it also handles a weak signal.

A tree with small leaves then spends its splits on chance clusters, and pruning leaves little. So the learner
also tries large leaves with shrinkage.
"""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.learners.cart import fit as cart
from app.engine.learners.cart.pruning import PruningTable
from app.engine.tree.competing_splits import SplitComparison
from app.engine.tree.ensemble import Ensemble
from app.errors import Notice
from app.models.learners.base import DataSample, FitContext, FitResult, Learner, TrainingSize
from app.models.planning.params import CartParams
from app.models.results import Pruning, Subtree, TrainingResults

_BYTES_PER_CELL, _BYTES_PER_CELL_PER_FOLD = 20, 4  # measured
_MAX_SUBTREES = 100
# A signal is weak if the usual tree leaves this share of the root's cross-validated loss.
_WEAK_SIGNAL_ERROR = 0.75
_LARGE_LEAF_SHARE = 0.02  # of the rows, which keeps a tree to about 30 leaves


@dataclass(frozen=True)
class CartLearner(Learner):
    """The learner that grows and prunes one CART tree."""

    params: CartParams

    how_to_get_splits = "For more splits, set `params.cp` to 0 or lower `min_samples_split`, or try a forest."

    def fit(self, data: TrainingSet, context: FitContext) -> FitResult:
        fitted, params, notices = _fit_best_size(data, self.params, context.seed, context.control)
        results = TrainingResults(cp_table=_subtrees(fitted.cp_table, _rows_to_show(fitted.cp_table)))
        if choice := fitted.choice:
            shown = sorted({*_rows_to_show(choice.table), choice.chosen})
            table = _subtrees(choice.table, shown)
            results.pruning = Pruning(loss=choice.loss, table=table, chosen=shown.index(choice.chosen))

        def find_competing_splits(control: Control) -> SplitComparison:
            competitors = cart.find_competing_splits(
                fitted, data, cart.CartConfig(**params.model_dump()), control
            )
            return SplitComparison(competitors, np.empty(0), np.empty(0))

        return FitResult(
            Ensemble(fitted.tree, "single"), params, results, notices, None, find_competing_splits
        )

    def estimate_memory(self, size: TrainingSize, sample: DataSample | None) -> int:
        n_parallel_fits = min(size.threads, self.params.cv_folds + 1)
        return size.n_rows * size.n_features * (_BYTES_PER_CELL + n_parallel_fits * _BYTES_PER_CELL_PER_FOLD)


def _fit_best_size(
    data: TrainingSet, params: CartParams, seed: int, control: Control
) -> tuple[cart.FittedCart, CartParams, list[Notice]]:
    """Return the tree, its resolved parameters, and a notice if it was fitted for a weak signal."""
    usual = params.with_sizes(params.min_samples_leaf)
    first_part = control if params.min_samples_leaf else control.part(0, 0.75)
    fitted = cart.fit_cart(data, cart.CartConfig(**usual.model_dump()), seed, first_part)
    if params.min_samples_leaf or not fitted.choice or not fitted.choice.cv_error > _WEAK_SIGNAL_ERROR:
        return fitted, usual, []
    leaf = max(round(_LARGE_LEAF_SHARE * data.n_rows), cart.CartConfig.min_samples_leaf)
    larger = params.with_sizes(leaf)
    config = replace(cart.CartConfig(**larger.model_dump()), shrinkage=None)
    shrunk = cart.fit_cart(data, config, seed, control.part(0.75, 1), fitted.prepared)
    assert shrunk.choice
    if shrunk.choice.cv_error >= fitted.choice.cv_error or shrunk.tree.n_nodes == 1:
        return fitted, usual, []
    larger = larger.model_copy(update={"shrinkage": shrunk.shrinkage})
    return shrunk, larger, [_larger_leaves_notice(larger)]


def _larger_leaves_notice(params: CartParams) -> Notice:
    message = (
        f"The signal is weak, and leaves of at least {params.min_samples_leaf:,} rows with a `shrinkage` of "
        f"{params.shrinkage:,.0f} did better in cross-validation than the usual tree. So a leaf's "
        "probabilities are pulled towards those above it, and differ from its counts. For the usual tree, "
        "set `shrinkage` to 0. To get a tree of `cp_table`, send this `min_samples_leaf` with its `cp`."
    )
    return Notice("larger_leaves", "params.min_samples_leaf", message)


def _rows_to_show(table: PruningTable) -> list[int]:
    """Return the rows of a pruning table to report.

    A long table keeps its small subtrees, a geometric sample of the large ones, and the one with the lowest
    loss.
    """
    n_rows, half = len(table.cp), _MAX_SUBTREES // 2
    if n_rows <= _MAX_SUBTREES:
        return list(range(n_rows))
    large = np.geomspace(half, n_rows - 1, half).round().astype(int).tolist()
    return sorted({*range(half), *large, int(table.cv_error.argmin())})


def _subtrees(table: PruningTable, rows: list[int]) -> list[Subtree]:
    entries = ({name: column.item(row) for name, column in table._asdict().items()} for row in rows)
    return [Subtree(leaves=entry["splits"] + 1, **entry) for entry in entries]
