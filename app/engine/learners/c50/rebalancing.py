"""Reweight the classes when a pruned model overlooks the rare ones.

Pruning counts errors, and a split that only ranks a rare class saves none. So where 7% of loans go bad, a
tree shrinks to its root, or nearly. Grown with the rare classes weighing as much as the common one, it keeps
those splits. Its probabilities still come from the rows' own weights.
"""

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.data import TrainingSet
from app.engine.learners.c50.tree.node_statistics import as_cases
from app.engine.tree.nodes import Trees

# With this share of the cases in one class, the others are rare.
_COMMON = 0.75
# With this share of the rare classes in its heaviest leaf or rule, a model can hardly rank them.
_OVERLOOKED = 0.75


def rebalance(model: Trees, cases: FloatArray, data: TrainingSet) -> FloatArray | None:
    """Return balanced case weights to fit again with, or None if the model does not overlook rare classes."""
    totals = np.bincount(data.target.astype(np.intp), cases, data.n_classes)
    common = int(totals.argmax())
    rare = float(np.delete(totals, common).sum())
    if not rare or totals[common] < _COMMON * totals.sum() or not _overlooks_rare_classes(model, common):
        return None
    balanced = np.where(data.target == common, cases * (rare / totals[common]), cases)
    return as_cases(balanced, data.design_effect)


def _overlooks_rare_classes(model: Trees, common: int) -> bool:
    leaves = np.flatnonzero((model.n_children == 0) & model.value.any(axis=1))  # a failed rule has no value
    heaviest = leaves[model.weight[leaves].argmax()]
    in_heaviest, in_all = np.delete(model.counts[[heaviest, 0]], common, axis=1).sum(axis=1)
    return bool(in_heaviest >= _OVERLOOKED * in_all)
