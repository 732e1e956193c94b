"""Hierarchical shrinkage (Agarwal, Tan, Ronen, Singh and Yu, 2022), which damps the splits of small nodes.

On a weak signal, pruning must either keep a split with all of its noise or drop it. Shrinkage keeps a part.
"""

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.tree.nodes import Trees


def shrunk_values(trees: Trees, shrinkage: float) -> FloatArray:
    """Return the node values, where a split of n rows keeps n / (n + shrinkage) of the changes that it makes.

    Each is a weighted mean of the values on its path, and still the weighted mean of its children's.
    """
    if not shrinkage:
        return trees.value
    values, parents = trees.value.copy(), trees.roots
    while len(parents := parents[trees.n_children[parents] > 0]):
        kept = trees.samples[parents, None] / (trees.samples[parents, None] + shrinkage)
        children = trees.first_child[parents] + np.arange(2)[:, None]
        values[children] = values[parents] + kept * (trees.value[children] - trees.value[parents])
        parents = children.ravel()
    return values.clip(trees.value.min(), trees.value.max())  # against rounding


def shrink(tree: Trees, shrinkage: float) -> Trees:
    """Return the tree with shrunk values. Its class counts stay those of the training rows."""
    if shrinkage and tree.value.shape[1] > 1:
        tree = tree._replace(counts=tree.class_weights())
    return tree._replace(value=shrunk_values(tree, shrinkage))
