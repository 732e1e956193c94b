"""Winnowing: grow a tree on half of the rows, and drop the features that do not help it on the other half."""

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import assign_folds
from app.engine.inference.predictor import Predictor, choose_classes
from app.engine.learners.c50.tree.fit import TreeLearner
from app.engine.tree.nodes import Trees


def winnow(learner: TreeLearner, cases: FloatArray, seed: int, control: Control) -> IntArray:
    """Return the features to keep: all of them if none helps, or if the helpful ones alone do worse."""
    data = learner.data
    features = np.arange(data.n_features, dtype=np.int32)
    held_out = assign_folds(data.target, data.n_classes, 2, seed, data.groups) == 1
    matrix, target = data.matrix(held_out), data.target[held_out].astype(np.intp)
    costs = 1 - np.eye(data.n_classes) if data.costs is None else data.costs

    def loss(tree: Trees, unknown: int | None = None) -> float:
        rows = matrix if unknown is None else np.where(features == unknown, np.nan, matrix)
        predicted = choose_classes(Predictor(tree, data.n_categories).predict(rows), data.costs)
        return float((costs[target, predicted] * data.weights[held_out]).sum())

    tree = learner.fit(cases * ~held_out, features, control.part(0, 0.4)).tree
    with_all, used = loss(tree), np.unique(tree.feature[tree.n_children > 0])
    without = control.part(0.4, 0.7).map(lambda feature: loss(tree, feature), used.tolist())
    kept = used[np.array(list(without)) >= with_all]
    if not 0 < len(kept) < data.n_features:
        return features
    return (
        kept
        if loss(learner.fit(cases * ~held_out, kept, control.part(0.7, 1)).tree) <= with_all
        else features
    )
