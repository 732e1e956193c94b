"""Check trees that come from outside. The kernels check no bounds, so they must see no others."""

import numpy as np

from app.engine.arrays import IntArray
from app.engine.tree.ensemble import Ensemble
from app.engine.tree.nodes import ALL_BRANCHES, MAX_DEPTH, NODE_FIELDS, NONE, Trees, empty_tree

MAX_MAGNITUDE = 1e100
"""The bound on values and weights, under which their products and sums are finite."""
_MAX_LOGARITHM = 700


class InvalidTrees(ValueError):
    """The trees break a rule of the format. The message is a sentence that says which."""


def require(holds: object, message: str) -> None:
    """Raise `InvalidTrees` unless a condition, or every entry of an array of them, is true."""
    if not (holds.all() if isinstance(holds, np.ndarray) else holds):
        raise InvalidTrees(message)


def validate_ensemble(ensemble: Ensemble, n_categories: IntArray, n_classes: int) -> None:
    """Raise `InvalidTrees` unless the ensemble can safely score rows of these features, for these classes."""
    trees = ensemble.trees
    validate_trees(trees, n_categories, 1 if ensemble.is_additive else max(n_classes, 1))
    require(trees.n_trees, "There are no trees.")
    require(trees.tree_weight.sum() > 0, "No tree has any weight.")
    divides_rows = ensemble.has_weighted_paths
    require(divides_rows or (trees.missing_child != ALL_BRANCHES), "A missing value has no branch.")
    require(divides_rows or (trees.tree_weight == 1), "A tree has a weight other than 1.")
    require(n_classes or not divides_rows, "Only a classification can divide a row among branches.")
    require(n_classes or ensemble.aggregation != "vote", "A regression has no classes to vote for.")
    require(trees.n_trees == 1 or ensemble.aggregation != "single", "A single tree comes with others.")
    if ensemble.is_additive:
        _validate_sum(ensemble, n_classes)
    else:
        require(trees.weight[trees.roots] > 0, "A tree has no training weight.")
        if n_classes and not ensemble.is_rule_set:
            require(trees.value >= 0, "A probability is negative.")
            require(np.abs(trees.value.sum(axis=1) - 1) < 1e-6, "A node's probabilities don't sum to 1.")


def _validate_sum(ensemble: Ensemble, n_classes: int) -> None:
    trees, link, base_score, outputs = (
        ensemble.trees,
        ensemble.link,
        ensemble.base_score,
        ensemble.tree_output,
    )
    suits = {
        "identity": n_classes == 0,
        "log": n_classes == 0,
        "logit": n_classes == 2,
        "softmax": n_classes > 1,
    }
    require(suits.get(link), f"The link does not suit {n_classes} classes.")
    n_outputs = n_classes if link == "softmax" else 1
    require(base_score.shape == (n_outputs,), f"There must be a base score for each of {n_outputs} outputs.")
    require(np.abs(base_score) <= MAX_MAGNITUDE, "A base score is not finite, or is too large.")
    require(outputs.shape == (trees.n_trees,), "There must be an output for each tree.")
    require((outputs >= 0) & (outputs < n_outputs), "A tree adds to an output that does not exist.")
    if link == "log":
        largest = base_score[0] + np.maximum.reduceat(trees.value[:, 0], trees.roots).sum()
        require(largest <= _MAX_LOGARITHM, "The largest leaves add up to a prediction that overflows.")


def validate_trees(trees: Trees, n_categories: IntArray, n_outputs: int) -> None:
    """Raise `InvalidTrees` unless the arrays are trees over these features, with so many outputs."""
    _validate_arrays(trees, n_outputs)
    _validate_shape(trees)
    require(trees.depths() <= MAX_DEPTH, f"A tree is deeper than {MAX_DEPTH} levels.")
    _validate_splits(trees, n_categories)
    require(np.abs(trees.value) <= MAX_MAGNITUDE, "A leaf's value is not finite, or is too large.")
    require(
        np.abs(trees.impurity) <= MAX_MAGNITUDE**2, "An impurity or a gain is not finite, or is too large."
    )
    require(trees.samples >= NONE, "A number of rows is negative.")
    for weights in (trees.weight, trees.tree_weight, trees.counts):
        require((weights >= 0) & (weights <= MAX_MAGNITUDE), "A weight is negative, or is too large.")


def _validate_arrays(trees: Trees, n_outputs: int) -> None:
    for name, model in empty_tree(0, 0, 0)._asdict().items():
        array = getattr(trees, name)
        is_alike = (array.dtype, array.ndim) == (model.dtype, model.ndim) and array.flags.c_contiguous
        require(is_alike, f"The array `{name}` has the wrong type.")
    for name in NODE_FIELDS:
        require(len(getattr(trees, name)) == trees.n_nodes, f"The array `{name}` has the wrong length.")
    require(len(trees.tree_weight) == trees.n_trees, "The array `tree_weight` has the wrong length.")
    has_columns = trees.value.shape[1] == n_outputs and trees.counts.shape[1] in (0, n_outputs)
    require(has_columns, f"Each node must have {n_outputs} values.")


def _validate_shape(trees: Trees) -> None:
    """Check that every node but a root is the child of just one node, which is before it in its own tree."""
    bounds = np.append(trees.roots, trees.n_nodes).astype(np.int64)
    require(bounds[0] == 0 and np.all(np.diff(bounds) > 0), "The roots are out of order.")
    require(trees.n_children != 1, "A split has only one child.")
    splits = np.flatnonzero(trees.n_children)
    starts = trees.first_child[splits].astype(np.int64)
    ends = starts + trees.n_children[splits]
    tree_ends = bounds[np.searchsorted(bounds, splits, side="right")]
    require((starts > splits) & (ends <= tree_ends), "A child is outside its tree, or before its parent.")
    size = trees.n_nodes + 1
    n_parents = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size))[:-1]
    n_parents[trees.roots] += 1
    require(n_parents == 1, "A node has no parent, or several.")


def _validate_splits(trees: Trees, n_categories: IntArray) -> None:
    is_split = trees.n_children > 0
    require(
        (trees.feature[~is_split] == NONE) & (trees.branch_start[~is_split] == NONE), "A leaf has a test."
    )
    feature, n_children = trees.feature[is_split], trees.n_children[is_split]
    require((feature >= 0) & (feature < len(n_categories)), "A split tests a feature that does not exist.")
    missing_child = trees.missing_child[is_split]
    require((missing_child >= ALL_BRANCHES) & (missing_child < n_children), "A missing value has no branch.")

    lengths, starts = n_categories[feature].astype(np.int64), trees.branch_start[is_split]
    is_numeric = lengths == 0
    require((starts == NONE) == is_numeric, "A split does not suit the kind of its feature.")
    require(n_children[is_numeric] == 2, "A numeric split has more than two children.")
    require(trees.threshold[is_split][is_numeric] > -np.inf, "A threshold is not a number.")

    lengths, starts, n_children = lengths[~is_numeric], starts[~is_numeric], n_children[~is_numeric]
    require((starts >= 0) & (starts + lengths <= len(trees.branches)), "A split lacks a category's branch.")
    order = np.argsort(starts)
    edges = np.column_stack([starts[order], (starts + lengths)[order]]).ravel()
    require(np.diff(edges) >= 0, "Two splits share their branches.")
    highest = np.maximum.reduceat(np.append(trees.branches, np.uint8(0)), edges)[::2]
    require(highest < n_children[order], "A category's branch does not exist.")
