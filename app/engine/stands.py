"""Grow a forest's trees several to a call, since a small tree takes less time than a call from Python."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from app.engine.binning import Binned
from app.engine.counting import Draws, can_count, empty_draws
from app.engine.growing import OUT_OF_ROOM, ByBin, Root, Stack, Task, count_most_nodes, empty_stack, grow
from app.engine.histograms import Rows
from app.engine.jit import Bits, Bytes, Floats, Ints, kernel
from app.engine.rows import empty_rows, gather
from app.engine.splitting import SplitScratch, empty_split_scratch
from app.engine.trees import Trees, empty_tree, written_part

_SPARE_ROOM = 1.25


class _Table(NamedTuple):
    binned: Binned
    target: Floats
    weights: Floats
    most_branches: int


class _Scratch(NamedTuple):
    rows: Any  # Rows or Draws, twice over
    splitting: SplitScratch
    stack: Stack


class Grower:
    """Grows trees on one binned table. Threads may share it: each keeps its own scratch memory."""

    def __init__(
        self, binned: Binned, target: Floats, weights: Floats, task: Task, largest_group: int = 1
    ) -> None:
        """`largest_group` is the most rows that are drawn together."""
        target, weights = (np.require(each, np.float64, ["C", "W"]) for each in (target, weights))
        self._table = _Table(binned, target, weights, int(binned.n_bins[binned.categorical].max(initial=0)))
        self._task, self._local = task, threading.local()
        self._largest_group = largest_group
        self._most_nodes = count_most_nodes(len(target), task)
        # Of the largest trees so far. Room that is only a little too large can be handed on with no copy.
        self._tree_nodes = self._tree_branches = 0.0

    def grow(self, draws: Bytes, features: Ints, seeds: Bits) -> Trees:
        """Each has an entry per tree."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = self._empty_scratch()
        n_trees, n_outputs = len(seeds), max(self._task.search.criterion.n_classes, 1)
        nodes = _SPARE_ROOM * self._tree_nodes + 2 if self._tree_nodes else self._most_nodes
        branches = _SPARE_ROOM * self._tree_branches or min(
            self._most_nodes * self._table.most_branches, 1 << 20
        )
        while True:
            room = empty_tree(
                math.ceil(n_trees * nodes),
                n_outputs,
                math.ceil(n_trees * branches) + self._table.most_branches,
                n_trees,
            )
            n_nodes, n_branches = _grow_trees(
                self._table, self._task, draws, features.copy(), seeds, self._local.scratch, room
            )
            if n_nodes != OUT_OF_ROOM:
                break
            nodes, branches = self._most_nodes, 8 * branches
        self._tree_nodes = max(self._tree_nodes, n_nodes / n_trees)
        self._tree_branches = max(self._tree_branches, n_branches / n_trees)
        return written_part(room, n_nodes, n_branches)

    def _empty_scratch(self) -> _Scratch:
        binned, n_classes = self._table.binned, self._task.search.criterion.n_classes
        return _Scratch(
            self._empty_rows(), empty_split_scratch(binned, n_classes), empty_stack(binned, n_classes)
        )

    def _empty_rows(self) -> Rows | Draws:
        binned, _, weights, _ = self._table
        size, n_classes = 2 * len(weights), self._task.search.criterion.n_classes
        is_counted = can_count(binned, n_classes, weights, self._largest_group)
        return empty_draws(size, n_classes) if is_counted else empty_rows(size)


@kernel
def _grow_trees(
    table: _Table, task: Task, draws: Bytes, features: Ints, seeds: Bits, scratch: _Scratch, trees: Trees
) -> tuple[int, int]:
    """Write a tree for each seed into `trees`, and count their nodes and branches."""
    n_nodes = n_branches = 0
    for tree, seed in enumerate(seeds):
        trees.roots[tree] = n_nodes
        n_rows = gather(table.binned, table.target, table.weights, draws[tree], scratch.rows)
        splitter = ByBin(table.binned, features[tree], scratch.splitting, table.most_branches)
        root = Root(n_nodes, n_branches, 0, n_rows, n_rows, seed)
        n_nodes, n_branches = grow(task, splitter, scratch.rows, root, scratch.stack, trees)
        if n_nodes == OUT_OF_ROOM:
            break
    return n_nodes, n_branches
