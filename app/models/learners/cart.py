"""The learner for CART, which also chooses the leaf size where the request leaves that and `cp` open.

Where 7% of loans go bad, a tree with small leaves spends its splits on chance clusters of them, and pruning
then leaves little. So leaves that can expect several rare rows each are tried as well.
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
from app.models.learners.base import FitContext, Fitted, Learner, Sample, TrainingSize
from app.models.planning.params import CartParams
from app.models.results import Pruning, Subtree, TrainingResults

_BYTES_PER_CELL, _BYTES_PER_CELL_OF_GROWING_FOLD = 20, 4  # measured
_MAX_SUBTREES = 100
# With at most this share of the rows outside the commonest class, those are rare.
_RARE = 1 / 6
_USUAL_LEAF = cart.CartConfig.min_samples_leaf
_LARGEST_LEAF = 0.1  # as a share of the rows


@dataclass(frozen=True)
class CartLearner(Learner):
    """Fits and prunes one CART tree."""

    params: CartParams

    how_to_get_splits = "For more splits, set `params.cp` to 0 or lower `min_samples_split`, or try a forest."

    def fit(self, data: TrainingSet, context: FitContext) -> Fitted:
        grown, params, notices = _fit_best_size(data, self.params, context.seed, context.control)
        findings = TrainingResults(cp_table=_subtrees(grown.cp_table, _thin(grown.cp_table)))
        if choice := grown.choice:
            shown = sorted({*_thin(choice.table), choice.chosen})
            table = _subtrees(choice.table, shown)
            findings.pruning = Pruning(loss=choice.loss, table=table, chosen=shown.index(choice.chosen))

        def find_competing_splits(control: Control) -> SplitComparison:
            rivals = cart.find_competing_splits(grown, data, cart.CartConfig(**params.model_dump()), control)
            return SplitComparison(rivals, np.empty(0), np.empty(0))

        return Fitted(Ensemble(grown.tree, "single"), params, findings, notices, None, find_competing_splits)

    def estimate_memory(self, size: TrainingSize, sample: Sample | None) -> int:
        growing = min(size.threads, self.params.cv_folds + 1)
        return size.n_rows * size.n_features * (_BYTES_PER_CELL + growing * _BYTES_PER_CELL_OF_GROWING_FOLD)


def _fit_best_size(
    data: TrainingSet, params: CartParams, seed: int, control: Control
) -> tuple[cart.FittedCart, CartParams, list[Notice]]:
    """The tree with the leaf size that can reach the least cross-validated loss, and its `params`."""
    tried = [params] if params.min_samples_leaf else [params.with_sizes(leaf) for leaf in _leaf_sizes(data)]
    grown: list[cart.FittedCart] = []
    for done, each in enumerate(tried):
        part, prepared = (
            control.part(done / len(tried), (done + 1) / len(tried)),
            grown[0].prepared if grown else None,
        )
        grown.append(cart.fit_cart(data, cart.CartConfig(**each.model_dump()), seed, part, prepared))
    best = int(np.argmin([each.choice.table.cv_error.min() if each.choice else 0 for each in grown]))
    return grown[best], tried[best], [_notice(tried[best])] if best else []


def _leaf_sizes(data: TrainingSet) -> list[int | None]:
    """None is the usual size."""
    n_rare = data.n_rows - int(np.bincount(data.target.astype(np.intp)).max())
    if not 0 < n_rare <= _RARE * data.n_rows:
        return [None]
    larger = round(data.n_rows * min(_USUAL_LEAF * data.design_effect / n_rare, _LARGEST_LEAF))
    return [None, larger] if larger > _USUAL_LEAF else [None]


def _notice(params: CartParams) -> Notice:
    message = (
        f"One class is so common that leaves of at least {params.min_samples_leaf:,} rows did better in "
        f"cross-validation than those of {_USUAL_LEAF}. To get a tree of `cp_table`, send this "
        "`min_samples_leaf` with its `cp`."
    )
    return Notice("larger_leaves", "params.min_samples_leaf", message)


def _thin(table: PruningTable) -> list[int]:
    """The rows to show. Of a long table: the small trees, ever fewer of the large, and that of least loss."""
    n_rows, half = len(table.cp), _MAX_SUBTREES // 2
    if n_rows <= _MAX_SUBTREES:
        return list(range(n_rows))
    large = np.geomspace(half, n_rows - 1, half).round().astype(int).tolist()
    return sorted({*range(half), *large, int(table.cv_error.argmin())})


def _subtrees(table: PruningTable, rows: list[int]) -> list[Subtree]:
    entries = ({name: column.item(row) for name, column in table._asdict().items()} for row in rows)
    return [Subtree(leaves=entry["splits"] + 1, **entry) for entry in entries]
