"""The competing splits of a single tree: at each node, the runners-up to the split that was chosen."""

from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.tree.concatenation import concatenate
from app.engine.tree.nodes import Trees, copy_trimmed, empty_tree

MAX_COMPETITORS = 3


class CompetingSplits(NamedTuple):
    """Each competitor is a tree of one split, on a feature of its own. A node's come best first."""

    nodes: IntArray  # per competitor, rising: the node that it competed for
    stumps: Trees


class SplitComparison(NamedTuple):
    """These are a tree's competing splits, with the penalised gain ratios by which C5.0 ranked them.

    CART ranks by gain, so its ratios are empty.
    """

    competitors: CompetingSplits
    competitor_ratios: FloatArray  # per competitor
    ratios: FloatArray  # per node of the tree; 0 at a leaf


def collect_competitors(found: list[tuple[int, Trees]], n_outputs: int) -> CompetingSplits:
    """Return a list of (node, stump), which may be empty, as one set of arrays."""
    if not found:
        nothing = copy_trimmed(empty_tree(0, n_outputs, 0, n_trees=0), 0, 0)
        return CompetingSplits(np.empty(0, np.int32), nothing)
    nodes, stumps = zip(*found, strict=True)
    return CompetingSplits(np.array(nodes, np.int32), concatenate(stumps))
