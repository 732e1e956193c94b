"""One pruned tree."""

from typing import NamedTuple

import numpy as np

from app.engine.c50.candidates import Settings
from app.engine.c50.counting import count_classes, describe
from app.engine.c50.growing import Grower, Grown, Splits
from app.engine.c50.partition import Pieces
from app.engine.c50.pruning import resting_nodes, splits_to_keep
from app.engine.c50.raising import raise_subtrees
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.jit import Floats, Ints
from app.engine.predicting import choose_classes
from app.engine.rivals import MAX_RIVALS
from app.engine.trees import Trees, cut_back


class Pruned(NamedTuple):
    tree: Trees  # described by the rows' own weights, whatever weights steered it
    labels: Ints  # per node: its heaviest class by the steering weights
    fractions: Pieces  # how much of each row ends in each leaf
    origins: Ints  # per node: the node that had its split before pruning
    ranked: list[Splits]  # per node before pruning: the chosen split, then each runner-up


class TreeLearner(NamedTuple):
    data: TrainingSet
    grower: Grower
    settings: Settings

    def fit(self, cases: Floats, features: Ints, control: Control, most_splits: int | None = None) -> Pruned:
        """A tree steered by `cases`, a weight per row."""
        return self._prune(self.grower.grow(cases, features, self.settings, 0, control), cases, most_splits)

    def fit_alone(self, cases: Floats, features: Ints, control: Control) -> Pruned:
        """A tree that is the whole model: its subtrees are raised, and its runners-up are kept."""
        grown = self.grower.grow(cases, features, self.settings, MAX_RIVALS, control)
        tree, pieces, origins = raise_subtrees(grown, self.grower.binned, self.data, self.settings.confidence)
        control.check()
        pruned = self._prune(Grown(tree, pieces, grown.ranked), cases, None)
        return pruned._replace(origins=origins[pruned.origins])

    def _prune(self, unpruned: Grown, cases: Floats, most_splits: int | None) -> Pruned:
        data, (grown, pieces, ranked) = self.data, unpruned
        steered = count_classes(grown, pieces, data)
        keep = splits_to_keep(grown, steered, self.settings.confidence, most_splits)
        resting, origins = resting_nodes(grown, keep)
        tree = cut_back(grown, keep, data.n_categories)

        rows = pieces.row.copy()
        fractions = Pieces(rows, pieces.weight / cases.take(rows), resting.take(pieces.leaf))
        counts = count_classes(
            tree, fractions._replace(weight=fractions.weight * data.weights.take(rows)), data
        )
        tree = describe(tree, counts, count_classes(tree, fractions, data).sum(axis=1), data)
        return Pruned(tree, steered[origins].argmax(axis=1).astype(np.int32), fractions, origins, ranked)


def find_mistakes(pruned: Pruned, data: TrainingSet) -> Floats:
    """Per row, from 0 to 1. Half is judged by the steering weights, and half by what the leaves predict."""
    rows, fractions, leaves = pruned.fractions
    classes = np.arange(data.n_classes)
    predicted = choose_classes(pruned.tree.value, data.costs)
    wrong = 0.5 * (pruned.labels[:, None] != classes) + 0.5 * (predicted[:, None] != classes)
    cells = leaves.astype(np.intp) * data.n_classes + data.target.take(rows).astype(np.intp)
    return np.bincount(rows, fractions * wrong.take(cells), data.n_rows).astype(np.float64, copy=False)
