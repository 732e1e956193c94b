"""Grow a forest's trees from histograms, several per call, since a small tree is quicker than a call."""

import math
import threading
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt64Array
from app.engine.compiled.jit import kernel
from app.engine.growing.binning import BinnedData
from app.engine.growing.grower import (
    BUFFER_FULL,
    GrowerConfig,
    HistogramSplitter,
    NodeStack,
    RootRange,
    count_max_nodes,
    empty_stack,
    grow_tree,
)
from app.engine.growing.rows import Rows, empty_rows, gather_rows
from app.engine.growing.splitter import SplitScratch, empty_split_scratch
from app.engine.tree.nodes import Trees, empty_tree, trim_buffer

_HEADROOM = 1.25


class _TrainingData(NamedTuple):
    binned: BinnedData
    target: FloatArray
    weights: FloatArray
    max_branches: int


class _Scratch(NamedTuple):
    rows: Rows  # with capacity for every row twice
    splitting: SplitScratch
    stack: NodeStack


class HistogramGrower:
    """This grows trees on one binned table. Threads may share it: each keeps its own scratch memory."""

    def __init__(
        self, binned: BinnedData, target: FloatArray, weights: FloatArray, config: GrowerConfig
    ) -> None:
        target, weights = (np.require(each, np.float64, ["C", "W"]) for each in (target, weights))
        self._data = _TrainingData(
            binned, target, weights, int(binned.n_bins[binned.categorical].max(initial=0))
        )
        self._config, self._local = config, threading.local()
        self._max_nodes = count_max_nodes(len(target), config)
        # The largest mean tree size so far. A buffer that is only a little too large needs no copy.
        self._tree_nodes = self._tree_branches = 0.0

    def grow(self, in_bag_counts: UInt8Array, features: IntArray, seeds: UInt64Array) -> Trees:
        """Grow one tree per seed.

        `in_bag_counts[tree, row]` is how often the row was sampled. `features[tree]` lists the features that
        the tree may split on.
        """
        if not hasattr(self._local, "scratch"):
            self._local.scratch = self._empty_scratch()
        n_trees, n_outputs = len(seeds), max(self._config.split_params.criterion.n_classes, 1)
        nodes = _HEADROOM * self._tree_nodes + 2 if self._tree_nodes else self._max_nodes
        branches = _HEADROOM * self._tree_branches or min(self._max_nodes * self._data.max_branches, 1 << 20)
        while True:
            buffer = empty_tree(
                math.ceil(n_trees * nodes),
                n_outputs,
                math.ceil(n_trees * branches) + self._data.max_branches,
                n_trees,
            )
            n_nodes, n_branches = _grow_trees(
                self._data, self._config, in_bag_counts, features.copy(), seeds, self._local.scratch, buffer
            )
            if n_nodes != BUFFER_FULL:
                break
            nodes, branches = self._max_nodes, 8 * branches
        self._tree_nodes = max(self._tree_nodes, n_nodes / n_trees)
        self._tree_branches = max(self._tree_branches, n_branches / n_trees)
        return trim_buffer(buffer, n_nodes, n_branches)

    def _empty_scratch(self) -> _Scratch:
        binned, n_classes = self._data.binned, self._config.split_params.criterion.n_classes
        rows = empty_rows(2 * len(self._data.target), n_classes)
        return _Scratch(rows, empty_split_scratch(binned, n_classes), empty_stack(binned, n_classes))


@kernel
def _grow_trees(
    data: _TrainingData,
    config: GrowerConfig,
    in_bag_counts: UInt8Array,
    features: IntArray,
    seeds: UInt64Array,
    scratch: _Scratch,
    trees: Trees,
) -> tuple[int, int]:
    """Write a tree for each seed into `trees`, and return their numbers of nodes and branches."""
    n_nodes = n_branches = 0
    for tree, seed in enumerate(seeds):
        trees.roots[tree] = n_nodes
        n_rows = gather_rows(data.binned, data.target, data.weights, in_bag_counts[tree], scratch.rows)
        splitter = HistogramSplitter(data.binned, features[tree], scratch.splitting, data.max_branches)
        root = RootRange(n_nodes, n_branches, 0, n_rows, n_rows, seed)
        n_nodes, n_branches = grow_tree(config, splitter, scratch.rows, root, scratch.stack, trees)
        if n_nodes == BUFFER_FULL:
            break
    return n_nodes, n_branches
