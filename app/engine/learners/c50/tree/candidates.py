"""Hold each feature's best split at each node of a level, and choose among them by gain ratio."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import IntArray, UInt8Array
from app.engine.compiled.jit import inline, kernel
from app.engine.growing.binning import BinnedData
from app.engine.learners.c50.tree.entropy import ROUNDING

# A wide gap at a threshold holds better on new rows, and settles the many ties of small nodes.
_MARGIN_BONUS = 2.0

CANDIDATE = np.dtype(
    [
        ("gain", np.float64),  # in bits per case
        # less the penalty for choosing a threshold or groups; 0 if there is no split
        ("net_gain", np.float64),
        ("ratio", np.float64),  # the net gain over the entropy of the split itself
        ("threshold", np.float64),
        ("margin", np.float64),  # the share of the feature's values that lie in the gap at the threshold
        ("first_pair", np.int64),  # where its categories are listed, each with its child
        ("n_pairs", np.int32),
        ("feature", np.int32),
        ("threshold_bin", np.int32),  # the first bin above the threshold
        ("n_children", np.int16),
        ("missing_child", np.int16),
    ]
)
CandidateRecords = NDArray[np.void]


class SplitCandidates(NamedTuple):
    """These arrays hold the best split of each feature at each node."""

    candidates: CandidateRecords  # [node, feature]
    memory: UInt8Array  # [node, byte]: the same memory, which is zeroed before evaluation
    pairs: IntArray  # [entry, (category, child)]
    next_pair: NDArray[np.int64]  # per feature: the first free entry in its stretch of `pairs`


def empty_candidates(binned: BinnedData, n_nodes: int, n_rows: int) -> SplitCandidates:
    """Return a buffer for the candidates of `n_nodes` nodes that have `n_rows` rows in all."""
    capacity = np.minimum(binned.n_bins * np.int64(n_nodes), n_rows) * binned.categorical
    candidates, ends = np.empty((n_nodes, len(capacity)), CANDIDATE), capacity.cumsum()
    return SplitCandidates(
        candidates, candidates.view(np.uint8), np.empty((ends[-1], 2), np.int32), ends - capacity
    )


@inline
def slice_candidates(evaluations: SplitCandidates, start: int, end: int) -> SplitCandidates:
    """Return a view of the candidates of the nodes from `start` up to `end`."""
    return SplitCandidates(
        evaluations.candidates[start:end],
        evaluations.memory[start:end],
        evaluations.pairs,
        evaluations.next_pair,
    )


@inline
def best_feature(candidates: CandidateRecords) -> int:
    """Return the feature with the highest gain ratio among a node's candidates of at least average gain."""
    total, count = 0.0, 0
    for candidate in candidates:
        total += candidate.net_gain
        count += candidate.net_gain > 0
    chosen, highest = 0, 0.0
    for feature, candidate in enumerate(candidates):
        score = candidate.ratio * (1 + _MARGIN_BONUS * candidate.margin)
        if candidate.net_gain * count >= total * (1 - ROUNDING) and score > highest * (1 + ROUNDING):
            chosen, highest = feature, score
    return chosen


@kernel
def take_best(candidates: CandidateRecords, n_categories: IntArray, best: CandidateRecords) -> int:
    """Move each node's best candidate to `best`, and return how many entries of `branches` they need."""
    n_branches = 0
    for node in range(len(candidates)):
        chosen = best_feature(candidates[node])
        best[node] = candidates[node, chosen]
        candidates[node, chosen].net_gain = candidates[node, chosen].ratio = 0.0
        candidates[node, chosen].n_children = candidates[node, chosen].n_pairs = 0
        n_branches += n_categories[chosen] * (best[node].n_children > 0)
    return n_branches


@kernel
def write_branches(
    splits: CandidateRecords, pairs: IntArray, n_categories: IntArray, branches: UInt8Array
) -> None:
    """Write each split's child for each category, one split after another.

    `branches` starts as zeros, so a category that no row brought to the node joins the heaviest child.
    """
    start = 0
    for split in splits:
        for pair in range(split.first_pair, split.first_pair + split.n_pairs):
            branches[start + pairs[pair, 0]] = pairs[pair, 1]
        start += n_categories[split.feature] * (split.n_children > 0)
