"""Each algorithm's engine, behind one call."""

from typing import NamedTuple

import numpy as np

from app.engine import cart, forest
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Bytes
from app.engine.pruning import PruningTable
from app.engine.trees import Trees
from app.models.params import CartParams, ForestParams, Params
from app.models.report import Findings, NodeSize, Pruning, Subtree

_MOST_SUBTREES = 100


class Fitted(NamedTuple):
    trees: Trees
    params: Params
    """With what the learner chose filled in."""
    findings: Findings
    """Those particular to the algorithm."""
    majority: bool = False
    in_bag: Bytes | None = None


def fit(data: TrainingSet, params: Params, seed: int, control: Control) -> Fitted:
    """`params` must be resolved."""
    match params:
        case CartParams():
            return _fit_cart(data, params, seed, control)
        case ForestParams():
            return _fit_forest(data, params, seed, control)


def _fit_cart(data: TrainingSet, params: CartParams, seed: int, control: Control) -> Fitted:
    grown = cart.fit_cart(data, cart.CartParams(**params.model_dump()), seed, control)
    findings = Findings(cp_table=_subtrees(grown.cp_table, _thin(grown.cp_table)))
    if choice := grown.choice:
        shown = sorted({*_thin(choice.table), choice.chosen})
        table = _subtrees(choice.table, shown)
        findings.pruning = Pruning(loss=choice.loss, table=table, chosen=shown.index(choice.chosen))
    return Fitted(grown.tree, params, findings)


def _fit_forest(data: TrainingSet, params: ForestParams, seed: int, control: Control) -> Fitted:
    grown = forest.fit_forest(data, forest.ForestParams(**params.model_dump()), seed, control)
    findings = Findings()
    if tried := grown.node_sizes:
        pairs = zip(tried.sizes.tolist(), tried.losses.tolist(), strict=True)
        findings.node_sizes = [NodeSize(min_samples_split=size, loss=loss) for size, loss in pairs]
    chosen = params.model_copy(update={"min_samples_split": grown.params.min_samples_split})
    return Fitted(grown.trees, chosen, findings, params.voting == "majority", grown.in_bag)


def _thin(table: PruningTable) -> list[int]:
    """The rows to show: all of a short table; of a long one, the small trees and ever fewer of the large."""
    n_rows, half = len(table.cp), _MOST_SUBTREES // 2
    if n_rows <= _MOST_SUBTREES:
        return list(range(n_rows))
    return sorted({*range(half), *np.geomspace(half, n_rows - 1, half).round().astype(int).tolist()})


def _subtrees(table: PruningTable, rows: list[int]) -> list[Subtree]:
    entries = ({name: column.item(row) for name, column in table._asdict().items()} for row in rows)
    return [Subtree(leaves=entry["splits"] + 1, **entry) for entry in entries]
