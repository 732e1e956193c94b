"""Tests of C5.0's subtree raising."""

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.learners.c50.competing_splits import compare_splits
from app.engine.learners.c50.fit import C50Config, fit_c50
from app.engine.learners.c50.tree import grower
from tests.engine.tables import rows_by_node, table_of


def chessboard(seed, missing=0.0):
    """Return a table where useless categories are split on before two numbers that predict only together."""
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(2, 4000)), rng.integers(0, 3, (3, 4000))
    target = (numbers[0] > 0) ^ (numbers[1] > 0) ^ (rng.random(4000) < 0.05)
    numbers[rng.random(numbers.shape) < missing] = np.nan
    return table_of([*numbers, *codes], target, 2, [0, 0, 3, 3, 3])


def raised_models(missing=0.0):
    """Find the models whose root has the split of a node that grew lower down."""
    tables = [chessboard(seed, missing) for seed in range(8)]
    models = [(data, fit_c50(data, C50Config(), 0, Control(1))) for data in tables]
    raised = [(data, model) for data, model in models if model.pruned.origins[0]]
    assert raised
    return raised


@pytest.mark.parametrize("max_bins", [grower.MAX_BINS, 500])
def test_a_raised_tree_counts_the_rows_that_its_splits_send_to_each_node(monkeypatch, max_bins):
    monkeypatch.setattr(grower, "MAX_BINS", max_bins)
    for data, model in raised_models():
        rows = rows_by_node(model.trees, data.matrix())
        counts = [np.bincount(data.target[each].astype(int), minlength=2) for each in rows]
        assert np.array_equal(model.trees.counts, counts)


def test_raising_loses_no_fraction_of_a_row_and_keeps_competing_splits_with_their_splits():
    for data, model in raised_models(missing=0.1):
        tree, ((nodes, stumps), _, ratios) = model.trees, compare_splits(model.pruned, data, Control(1))
        assert tree.counts[0] == pytest.approx(np.bincount(data.target.astype(int)))
        assert (stumps.feature[stumps.roots] != tree.feature[nodes]).all()
        assert stumps.weight[stumps.roots] == pytest.approx(tree.weight[nodes])
        assert np.array_equal(ratios > 0, tree.n_children > 0)
