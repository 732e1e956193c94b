"""Sums of trees, and the bit masks of wide categorical splits, against a plain walk down each tree."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from app.engine.control import Control
from app.engine.explain.tree_shap import Explainer
from app.engine.inference.additive import AdditivePredictor, apply_link
from app.engine.inference.votes import largest_trees
from app.engine.tree.concatenation import concatenate
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import NONE, empty_tree
from tests.engine.tables import walk

LINKS = {
    "identity": (1, lambda raw: raw),
    "log": (1, np.exp),
    "logit": (1, lambda raw: expit(raw * [-1, 1])),
    "softmax": (4, lambda raw: softmax(raw, axis=1)),
}
NARROW, WIDE = np.array([0, 0, 3, 7], np.int32), np.array([0, 0, 3, 2500], np.int32)
THRESHOLDS = [*np.linspace(-2, 2, 161), np.inf]


def random_tree(rng, n_categories):
    """Return a tree of any shape, with covers that add up and are often 0."""
    n_nodes = 2 * rng.integers(16) + 1
    tree = empty_tree(n_nodes, 1, 0)
    tree.feature[:] = tree.branch_start[:] = NONE
    tree.first_child[:] = tree.n_children[:] = tree.missing_child[:] = tree.threshold[:] = 0
    tree.value[:, 0], tree.weight[:] = rng.normal(size=n_nodes) / 3, rng.integers(3, size=n_nodes) ** 8
    leaves, branches = [0], []
    for first in range(1, n_nodes, 2):
        node, feature = leaves.pop(rng.integers(len(leaves))), rng.integers(len(n_categories))
        tree.feature[node], tree.first_child[node], tree.n_children[node] = feature, first, 2
        tree.threshold[node], tree.missing_child[node] = rng.choice(THRESHOLDS), rng.integers(2)
        if n_categories[feature]:
            tree.branch_start[node] = len(branches)
            branches += rng.integers(2, size=n_categories[feature]).tolist()
        leaves += [first, first + 1]
    for node in np.flatnonzero(tree.n_children)[::-1]:
        tree.weight[node] = tree.weight[tree.first_child[node] :][:2].sum()
    return tree._replace(branches=np.array(branches, np.uint8))


def random_sum(link, n_categories, n_trees=41):
    """Return a predictor and rows. With many classes, the last has no trees."""
    rng, n_outputs = np.random.default_rng(0), LINKS[link][0]
    trees = concatenate([random_tree(rng, n_categories) for _ in range(n_trees)])
    outputs = rng.integers(max(n_outputs - 1, 1), size=n_trees).astype(np.int32)
    ensemble = Ensemble(trees, "sum", link, rng.normal(size=n_outputs), outputs)
    columns = [rng.integers(n, size=150) if n else rng.choice(THRESHOLDS[:-1], 150) for n in n_categories]
    matrix = np.where(rng.random((150, 4)) < 0.15, np.nan, np.column_stack(columns))
    return AdditivePredictor(ensemble, n_categories), matrix


@pytest.mark.parametrize("n_categories", [0 * NARROW, NARROW, WIDE], ids=["numbers", "tables", "masks"])
@pytest.mark.parametrize("link", LINKS)
def test_scores_are_the_link_of_the_leaves_sum_in_any_batch(link, n_categories):
    predictor, matrix = random_sum(link, n_categories)
    trees = predictor.trees
    assert bool(predictor.layout.masks_start) == (n_categories is WIDE)
    leaves = np.array([[walk(trees, root, row)[-1] for row in matrix] for root in trees.roots], np.int32)
    raw = np.tile(predictor.base_score, (len(matrix), 1))
    for output, own in zip(predictor.tree_output, leaves, strict=True):
        raw[:, output] += trees.value[own, 0]
    scores = predictor.predict(matrix)

    np.testing.assert_allclose(scores, LINKS[link][1](raw), rtol=1e-13)
    assert np.array_equal(predictor.aggregate(leaves), scores)
    for rows in (np.arange(0), np.arange(1), np.arange(150), np.arange(20_011) % 150):
        assert np.array_equal(predictor.leaves(matrix[rows]), leaves[:, rows])
        assert np.array_equal(predictor.predict_raw(matrix[rows]), raw[rows])
        assert np.array_equal(predictor.predict(matrix[rows], Control(threads=2)), scores[rows])


@pytest.mark.parametrize("n_trees", [1, 2])
@pytest.mark.parametrize("n_splits", [255, 256])
def test_a_batch_is_right_on_each_side_of_the_most_leaves_and_thresholds_that_bytes_hold(n_splits, n_trees):
    """Each tree is a chain that counts its thresholds up to the value, and all of them for a missing one."""
    chains = []
    for thresholds in np.array_split(np.arange(n_splits), n_trees):
        tree, splits = empty_tree(2 * len(thresholds) + 1, 1, 0), 2 * np.arange(len(thresholds))
        tree.feature[:] = tree.branch_start[:] = NONE
        tree.n_children[:], tree.first_child[:], tree.missing_child[:], tree.weight[:] = 0, 0, 1, 1
        tree.feature[splits], tree.n_children[splits], tree.first_child[splits] = 0, 2, splits + 1
        tree.threshold[splits], tree.value[:, 0] = thresholds, np.arange(tree.n_nodes) // 2
        chains.append(tree)
    ensemble = Ensemble(concatenate(chains), "sum", "identity", np.zeros(1), np.zeros(n_trees, np.int32))
    rows = np.array([*range(-1, n_splits), np.nan])[:, None]
    scores = AdditivePredictor(ensemble, np.zeros(1, np.int32)).predict(rows)
    assert scores.ravel().tolist() == [*range(n_splits + 1), n_splits]


def test_extreme_raw_scores_keep_their_small_probabilities():
    assert apply_link("logit", np.array([[50.0], [-50], [800]])).tolist() == [
        [pytest.approx(np.exp(-50), rel=1e-12, abs=0), 1],
        [1, pytest.approx(np.exp(-50), rel=1e-12, abs=0)],
        [0, 1],
    ]
    assert apply_link("softmax", np.array([[900.0, 900, -900]])).tolist() == [[0.5, 0.5, 0]]


@pytest.mark.parametrize("link", LINKS)
def test_shapley_values_add_up_to_each_classs_raw_score_even_through_empty_nodes(link):
    predictor, matrix = random_sum(link, NARROW)
    explainer, raw = Explainer(predictor), predictor.predict_raw(matrix)
    for output, expected in enumerate((raw * [-1, 1] if link == "logit" else raw).T):
        found = explainer.contributions(matrix, np.full(len(matrix), output))
        np.testing.assert_allclose(explainer.baseline[output] + found.sum(axis=1), expected, atol=1e-11)


def test_the_largest_leaves_come_first_and_then_the_earliest():
    values, leaves = np.array([[0.1], [-3], [2], [3]]), np.array([[0, 2], [1, 0], [2, 0], [3, 0]], np.int32)
    assert largest_trees(values, leaves, 3).tolist() == [[1, 3, 2], [0, 1, 2]]
