"""Enforce monotone constraints: as a constrained feature rises, the prediction moves only one way."""

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array
from app.engine.compiled.jit import kernel
from app.engine.tree.nodes import Trees


def make_monotone(trees: Trees, monotone_constraints: IntArray) -> Trees:
    """Clip node values so that a bound separates the children of each split on a constrained feature.

    Two rows that differ only in that feature diverge at such a split, or not at all. So each tree is
    monotone, and so is any mean or vote of them. The class counts stay those of the training rows.
    """
    if not monotone_constraints.any():
        return trees
    has_threshold = (trees.n_children > 0) & np.isfinite(trees.threshold)  # missing values have no order
    values = trees.value[:, -1].copy()
    lower, upper = np.full(trees.n_nodes, -np.inf), np.full(trees.n_nodes, np.inf)
    _clip(
        trees.first_child,
        trees.n_children,
        monotone_constraints[trees.feature] * has_threshold,
        lower,
        upper,
        values,
    )
    if trees.value.shape[1] == 1:
        return trees._replace(value=values[:, None])
    return trees._replace(value=np.stack([1 - values, values], axis=1), counts=trees.class_weights())


@kernel
def _clip(
    first_child: IntArray,
    n_children: UInt8Array,
    monotone_constraints: IntArray,
    lower: FloatArray,
    upper: FloatArray,
    values: FloatArray,
) -> None:
    for node in range(len(values)):
        if not n_children[node]:
            continue
        left, right = first_child[node], first_child[node] + 1
        lower[left] = lower[right] = lower[node]
        upper[left] = upper[right] = upper[node]
        if monotone_constraints[node]:
            low, high = (left, right) if monotone_constraints[node] > 0 else (right, left)
            upper[low] = lower[high] = min(
                max(values[left] / 2 + values[right] / 2, lower[node]), upper[node]
            )
        for child in range(left, right + 1):
            values[child] = min(max(values[child], lower[child]), upper[child])
