"""Each algorithm's engine, behind one call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.engine import cart, forest
from app.engine.c50 import fit as c50
from app.engine.c50.rivals import Contest, hold_contest
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Bytes
from app.engine.pruning import PruningTable
from app.engine.trees import Trees
from app.errors import Notice
from app.models.leaf_size import fit_best_size
from app.models.params import C50Params, CartParams, ForestParams, Params
from app.models.report import Findings, NodeSize, Pruning, Subtree, TuningTrial
from app.tabular.labels import quoted

_MOST_SUBTREES = 100
_MOST_NAMES = 50
_EARLY_STOPS = {
    "too_accurate": "the last made no errors to learn from",
    "too_inaccurate": "another was hardly better than a guess",
}
_TO_SPLIT = {
    CartParams: "For more splits, set `params.cp` to 0 or lower `min_samples_split`, or try a forest.",
    C50Params: (
        "Very uneven weights or costs make them count as fewer. For more splits, even those out, "
        "raise `params.confidence` or lower `min_cases`, or try a forest."
    ),
    ForestParams: "For more splits, lower `params.min_samples_split` or `min_samples_leaf`.",
}


class Fitted(NamedTuple):
    trees: Trees
    params: Params
    """With what the learner chose filled in."""
    findings: Findings
    """Those particular to the algorithm."""
    majority: bool = False
    in_bag: Bytes | None = None
    of_c50: c50.C50 | None = None
    of_cart: cart.Cart | None = None
    notices: Sequence[Notice] = ()

    @property
    def is_rule_set(self) -> bool:
        return isinstance(self.params, C50Params) and self.params.rules


def fit(
    data: TrainingSet, params: Params, seed: int, control: Control, grow: forest.Grow = forest.Planter.grow
) -> Fitted:
    """`params` must be resolved."""
    match params:
        case CartParams():
            return _fit_cart(data, params, seed, control)
        case C50Params():
            grown = c50.fit_c50(data, c50.C50Params(**params.model_dump()), seed, control)
            return Fitted(grown.trees, params, Findings(), of_c50=grown)
        case ForestParams():
            return _fit_forest(data, params, seed, control, grow)


def find_contest(fitted: Fitted, data: TrainingSet, control: Control) -> Contest | None:
    """The competing splits of a single tree. Finding them takes another pass over the rows."""
    if fitted.of_cart:
        params = cart.CartParams(**fitted.params.model_dump())
        return Contest(cart.find_cart_rivals(fitted.of_cart, data, params, control), np.empty(0), np.empty(0))
    return (
        hold_contest(fitted.of_c50.pruned, data, control) if fitted.of_c50 and fitted.of_c50.pruned else None
    )


def list_notices(fitted: Fitted, names: Sequence[str]) -> list[Notice]:
    """What the learner decided by itself."""
    notices = _c50_notices(fitted.of_c50, names) if fitted.of_c50 else [*fitted.notices]
    if not fitted.trees.n_children.any():
        message = (
            "No split was worth keeping, so every row gets the same prediction. The features may tell "
            f"little about the target, or the rows may be too few. {_TO_SPLIT[type(fitted.params)]}"
        )
        notices.append(Notice("no_split", None, message))
    return notices


def _c50_notices(grown: c50.C50, names: Sequence[str]) -> list[Notice]:
    notices = []
    if grown.is_rebalanced:
        message = (
            "One class is so common that pruning by errors left the others nearly all in one leaf, so the "
            "splits were chosen with those weighing as much as it does. The probabilities are not shifted."
        )
        notices.append(Notice("rebalanced", None, message))
    if grown.early_stop:
        message = f"Boosting stopped after trial {grown.trials}: {_EARLY_STOPS[grown.early_stop]}."
        notices.append(Notice("boosting_stopped", "params.trials", message))
    if dropped := [quoted(names[feature]) for feature in grown.winnowed]:
        more = f" and {len(dropped) - _MOST_NAMES:,} more" if len(dropped) > _MOST_NAMES else ""
        message = (
            f"Winnowing dropped {', '.join(dropped[:_MOST_NAMES])}{more}. "
            "Rows to score still need those fields, unless you train again with them in `exclude`."
        )
        notices.append(Notice("winnowed", "params.winnow", message))
    return notices


def _fit_cart(data: TrainingSet, params: CartParams, seed: int, control: Control) -> Fitted:
    grown, params, notices = fit_best_size(data, params, seed, control)
    findings = Findings(cp_table=_subtrees(grown.cp_table, _thin(grown.cp_table)))
    if choice := grown.choice:
        shown = sorted({*_thin(choice.table), choice.chosen})
        table = _subtrees(choice.table, shown)
        findings.pruning = Pruning(loss=choice.loss, table=table, chosen=shown.index(choice.chosen))
    return Fitted(grown.tree, params, findings, of_cart=grown, notices=notices)


def _fit_forest(
    data: TrainingSet, params: ForestParams, seed: int, control: Control, grow: forest.Grow
) -> Fitted:
    grown = forest.fit_forest(data, forest.ForestParams(**params.model_dump()), seed, control, grow)
    findings = Findings()
    if tried := grown.node_sizes:
        pairs = zip(tried.sizes.tolist(), tried.losses.tolist(), strict=True)
        findings.node_sizes = [NodeSize(min_samples_split=size, loss=loss) for size, loss in pairs]
    findings.tuning = [TuningTrial(**trial._asdict()) for trial in grown.trials] or None
    chosen = params.model_copy(
        update={
            "min_samples_split": grown.params.min_samples_split,
            "max_features": grown.params.max_features,
        }
    )
    return Fitted(grown.trees, chosen, findings, params.voting == "majority", grown.in_bag)


def _thin(table: PruningTable) -> list[int]:
    """The rows to show. Of a long table: the small trees, ever fewer of the large, and that of least loss."""
    n_rows, half = len(table.cp), _MOST_SUBTREES // 2
    if n_rows <= _MOST_SUBTREES:
        return list(range(n_rows))
    large = np.geomspace(half, n_rows - 1, half).round().astype(int).tolist()
    return sorted({*range(half), *large, int(table.cv_error.argmin())})


def _subtrees(table: PruningTable, rows: list[int]) -> list[Subtree]:
    entries = ({name: column.item(row) for name, column in table._asdict().items()} for row in rows)
    return [Subtree(leaves=entry["splits"] + 1, **entry) for entry in entries]
