"""The learner for CART. It also chooses the leaf size if the request gives neither that nor `cp`.

With a rare class, a tree with small leaves spends its splits on chance clusters of that class, and pruning
then leaves little. So the learner also tries leaves that are large enough to hold several minority rows.
"""

from dataclasses import dataclass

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
# Larger leaves are tried if at most this share of the rows is outside the most common class.
_MAX_MINORITY_SHARE = 1 / 6
_DEFAULT_LEAF_SIZE = cart.CartConfig.min_samples_leaf
_MAX_LEAF_SHARE = 0.1  # as a share of the rows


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
    """Fit a tree for each candidate leaf size, and return the one with the lowest cross-validated loss.

    Its parameters come with it, and a notice if its leaves are larger than the default.
    """
    tried = [params] if params.min_samples_leaf else [params.with_sizes(leaf) for leaf in _leaf_sizes(data)]
    fitted: list[cart.FittedCart] = []
    for done, each in enumerate(tried):
        part = control.part(done / len(tried), (done + 1) / len(tried))
        prepared = fitted[0].prepared if fitted else None  # the rows are sorted only once
        fitted.append(cart.fit_cart(data, cart.CartConfig(**each.model_dump()), seed, part, prepared))
    best = int(np.argmin([each.choice.table.cv_error.min() if each.choice else 0 for each in fitted]))
    return fitted[best], tried[best], [_larger_leaves_notice(tried[best])] if best else []


def _leaf_sizes(data: TrainingSet) -> list[int | None]:
    """Return the leaf sizes to try, where None stands for the default."""
    n_minority = data.n_rows - int(np.bincount(data.target.astype(np.intp)).max())
    if not 0 < n_minority <= _MAX_MINORITY_SHARE * data.n_rows:
        return [None]
    larger = round(data.n_rows * min(_DEFAULT_LEAF_SIZE * data.design_effect / n_minority, _MAX_LEAF_SHARE))
    return [None, larger] if larger > _DEFAULT_LEAF_SIZE else [None]


def _larger_leaves_notice(params: CartParams) -> Notice:
    message = (
        f"One class is so common that leaves of at least {params.min_samples_leaf:,} rows did better in "
        f"cross-validation than those of {_DEFAULT_LEAF_SIZE}. To get a tree of `cp_table`, send this "
        "`min_samples_leaf` with its `cp`."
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
