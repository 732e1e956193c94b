"""The splits that came closest to winning each node of a single tree."""

from typing import NamedTuple

import numpy as np

from app.engine.control import Control
from app.engine.growing import Grower
from app.engine.jit import Floats, Indices, Ints
from app.engine.joining import concatenate
from app.engine.trees import Trees, copy_written, empty_tree

MAX_RIVALS = 3


class Rivals(NamedTuple):
    """Each rival is a tree of one split, on a feature of its own. A node's rivals come best first."""

    nodes: Ints  # per rival, rising: the node that it competed for
    stumps: Trees


def collect_rivals(found: list[tuple[int, Trees]], n_outputs: int) -> Rivals:
    if not found:
        nothing = copy_written(empty_tree(0, n_outputs, 0), 0, 0)
        return Rivals(
            np.empty(0, np.int32), nothing._replace(roots=nothing.roots[:0], tree_weight=np.empty(0))
        )
    nodes, stumps = zip(*found, strict=True)
    return Rivals(np.array(nodes, np.int32), concatenate(stumps))


def find_rivals(
    tree: Trees, leaves: Ints, stump_grower: Grower, weights: Floats, n_features: int, control: Control
) -> list[tuple[int, Trees]]:
    """Grow stumps on each node's rows, leaving out the winning feature, then the runner-up, and so on."""
    rows_of = _rows_of_nodes(tree, leaves)

    def rivals_of(node: int) -> list[tuple[int, Trees]]:
        features, beaten_by = np.arange(n_features, dtype=np.int32), tree.feature[node]
        found: list[tuple[int, Trees]] = []
        while len(found) < min(MAX_RIVALS, n_features - 1):
            features = features[features != beaten_by]
            stump = stump_grower.grow(weights, features, rows=rows_of[node])
            if stump.n_nodes == 1:
                break
            found.append((node, stump))
            beaten_by = stump.feature[0]
        return found

    splits = np.flatnonzero(tree.n_children).tolist()
    return [rival for rivals in control.map(rivals_of, splits) for rival in rivals]


def _rows_of_nodes(tree: Trees, leaves: Ints) -> list[Indices]:
    """Sorted by where their leaf stands from left to right, each node's rows are one range."""
    starts = np.zeros(tree.n_nodes, np.int64)
    for node in np.flatnonzero(tree.n_children):
        left = tree.first_child[node]
        starts[left], starts[left + 1] = starts[node], starts[node] + tree.samples[left]
    order = np.argsort(starts[leaves], kind="stable").astype(np.uint32)
    return [order[start : start + size] for start, size in zip(starts, tree.samples, strict=True)]
