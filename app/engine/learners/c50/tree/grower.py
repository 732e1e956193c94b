"""Grow one multi-way tree a level at a time, so that threads can share each level's features."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from app.engine.arrays import FloatArray, IntArray, UInt8Array
from app.engine.compiled.jit import kernel
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.growing.binning import BinnedData, bin_columns
from app.engine.learners.c50.tree.candidates import (
    CANDIDATE,
    CandidateRecords,
    SplitCandidates,
    empty_candidates,
    slice_candidates,
    take_best,
    write_branches,
)
from app.engine.learners.c50.tree.histograms import empty_rows
from app.engine.learners.c50.tree.partition import (
    MAX_FRACTIONS,
    FractionalCases,
    PartitionScratch,
    empty_partition_scratch,
    partition_level,
)
from app.engine.learners.c50.tree.splitter import (
    Level,
    SplitterScratch,
    TreeParams,
    empty_splitter_scratch,
    evaluate_splits,
)
from app.engine.tree.nodes import MAX_DEPTH, NONE, Trees, empty_tree

# A smaller level is done before another thread could wake.
_CELLS_PER_THREAD = 50_000
# A level goes through this many cells of the table at a time, so that they stay in cache from node to node.
_CELLS_TOGETHER = 1 << 22
# What the small levels that are grown in one call may add up to.
_SPARE_CANDIDATES, _SPARE_CELLS = 1 << 14, 1 << 20
# With more, a histogram outgrows the cache, and time grows faster than the rows do.
MAX_BINS = 16_384


class GrowerState(NamedTuple):
    """These are the data and the buffers with which a tree is grown."""

    binned: BinnedData
    tree_params: TreeParams
    levels: tuple[Level, Level]  # buffers for the levels of even depth, and of odd
    settled: FractionalCases
    splitter_scratch: SplitterScratch
    partition_scratch: PartitionScratch
    stop_flag: UInt8Array


class Frontier(NamedTuple):
    """The frontier is the deepest level that has been reached so far."""

    depth: int
    first_node: int
    n_nodes: int
    n_rows: int
    n_settled: int  # fractional cases in the leaves above it


@kernel
def _grow_small_levels(
    state: GrowerState,
    weights: FloatArray,
    features: IntArray,
    evaluations: SplitCandidates,
    frontier: Frontier,
    spare_rows: int,
    few_rows: int,
) -> tuple[int, ...]:
    """Split the frontier, whose candidates are ready, and return the first level that is not evaluated.

    Levels of up to `few_rows` are too small to share among threads. They are evaluated and split in this call
    too, while `evaluations` has nodes and rows to spare.
    """
    depth, first_node, n_nodes, n_rows, n_settled = frontier
    while True:
        level = state.levels[depth % 2]
        below = state.levels[1 - depth % 2]
        done = first_node - frontier.first_node
        evaluated = slice_candidates(evaluations, done, done + n_nodes)
        n_below, n_settled = partition_level(
            state.binned,
            weights,
            level,
            first_node,
            evaluated,
            state.partition_scratch,
            below,
            state.settled,
            n_settled,
        )
        depth, first_node, done, n_nodes = depth + 1, first_node + n_nodes, done + n_nodes, n_below
        n_rows = below.starts[n_nodes]
        if not 0 < n_rows <= min(spare_rows, few_rows) or done + n_nodes > len(evaluations.candidates):
            return depth, first_node, n_nodes, n_rows, n_settled
        spare_rows -= n_rows
        evaluations.memory[done : done + n_nodes] = 0
        if depth < MAX_DEPTH:
            unevaluated = slice_candidates(evaluations, done, done + n_nodes)
            evaluate_splits(
                state.binned,
                state.tree_params,
                below,
                features,
                state.splitter_scratch,
                unevaluated,
                state.stop_flag,
            )


class Splits(NamedTuple):
    """These are chosen candidates, with the branches of the categorical ones one after another."""

    candidates: CandidateRecords
    branches: UInt8Array

    def features(self) -> IntArray:
        """Return each split's feature, or NONE for a leaf."""
        return np.where(self.candidates["n_children"] > 0, self.candidates["feature"], np.int32(NONE))

    def branch_starts(self, n_categories: IntArray) -> IntArray:
        """Return where each categorical split's branches start, or NONE for any other."""
        lengths = np.append(n_categories, 0)[self.features()]
        return np.where(lengths > 0, lengths.cumsum() - lengths, NONE).astype(np.int32)


class GrownTree(NamedTuple):
    """This is an unpruned tree, with the cases in its leaves and each node's ranked splits."""

    tree: Trees
    fractional_cases: FractionalCases  # valid until the next tree is grown
    ranked: list[Splits]  # per node: the chosen split, then each runner-up


class LevelGrower:
    """This grows C5.0 trees on one table, one tree at a time."""

    def __init__(self, data: TrainingSet, tree_params: TreeParams, pool: Executor, control: Control) -> None:
        self._data, self._pool = data, pool
        self.binned = binned = bin_columns(data, MAX_BINS, control)
        n_threads = min(control.threads, data.n_features, data.n_rows * data.n_features // _CELLS_PER_THREAD)
        self._scratches = [empty_splitter_scratch(binned, tree_params) for _ in range(max(n_threads, 1))]
        size = data.n_rows + MAX_FRACTIONS * _count_incomplete_rows(data)
        self._state = GrowerState(
            binned=binned,
            tree_params=tree_params,
            levels=(_empty_level(size), _empty_level(size)),
            settled=FractionalCases(np.empty(size, np.uint32), np.empty(size), np.empty(size, np.int32)),
            splitter_scratch=self._scratches[0],
            partition_scratch=empty_partition_scratch(size, int(binned.n_bins.max())),
            stop_flag=control.stop_flag,
        )

    def grow(
        self,
        weights: FloatArray,
        features: IntArray,
        tree_params: TreeParams,
        n_competitors: int,
        control: Control,
    ) -> GrownTree:
        """Grow a tree on the rows of positive weight, using only `features`. Weights are in cases."""
        self._state = self._state._replace(tree_params=tree_params)
        frontier, batches, done = self._start(weights), list[list[Splits]](), 0.0
        while frontier.n_nodes:
            evaluations, below = self._grow_levels(frontier, weights, features)
            n_nodes, frontier = below.first_node - frontier.first_node, below
            batches.append([self._take_best(evaluations, n_nodes) for _ in range(1 + n_competitors)])
            # missing values add cases
            done = max(done, frontier.n_settled / (frontier.n_settled + frontier.n_rows))
            control.on_progress(done)
            control.check()
        ranked = [concatenate_splits(rank) for rank in zip(*batches, strict=True)]
        fractional_cases = FractionalCases(*(array[: frontier.n_settled] for array in self._state.settled))  # type: ignore[arg-type]
        return GrownTree(
            as_trees(ranked[0], np.zeros(1, np.int32), self._data.n_categories), fractional_cases, ranked
        )

    def _start(self, weights: FloatArray) -> Frontier:
        (rows, starts), used = self._state.levels[0], np.flatnonzero(weights > 0)
        count = len(used)
        rows.index[:count], rows.weight[:count] = used, weights[used]
        rows.target[:count], starts[:2] = self._data.target[used], (0, count)
        return Frontier(depth=0, first_node=0, n_nodes=1, n_rows=count, n_settled=0)

    def _grow_levels(
        self, frontier: Frontier, weights: FloatArray, features: IntArray
    ) -> tuple[SplitCandidates, Frontier]:
        """Split the frontier and any small levels below it. Return their candidates and the next frontier."""
        n_features = self._data.n_features
        spare_rows, few_rows = _SPARE_CELLS // n_features, 2 * _CELLS_PER_THREAD // n_features
        max_nodes = frontier.n_nodes + _SPARE_CANDIDATES // n_features
        evaluations = empty_candidates(self._state.binned, max_nodes, frontier.n_rows + spare_rows)
        self._evaluate(frontier, features if frontier.depth < MAX_DEPTH else features[:0], evaluations)
        return evaluations, Frontier(
            *_grow_small_levels(self._state, weights, features, evaluations, frontier, spare_rows, few_rows)
        )

    def _evaluate(self, frontier: Frontier, features: IntArray, evaluations: SplitCandidates) -> None:
        state, evaluations = (
            self._state,
            evaluations._replace(candidates=evaluations.candidates[: frontier.n_nodes]),
        )
        evaluations.memory[: frontier.n_nodes] = 0
        n_parts = min(max(frontier.n_rows * len(features) // _CELLS_PER_THREAD, 1), len(self._scratches))
        n_together = _CELLS_TOGETHER // self._data.n_rows + 1
        inputs = state.binned, state.tree_params, state.levels[frontier.depth % 2]

        def evaluate(part: int) -> None:
            own, scratch = features[part::n_parts].copy(), self._scratches[part]
            for first in range(0, len(own), n_together):
                evaluate_splits(
                    *inputs, own[first : first + n_together], scratch, evaluations, state.stop_flag
                )

        others = [self._pool.submit(evaluate, part) for part in range(1, n_parts)]
        evaluate(0)
        for other in others:
            other.result()

    def _take_best(self, evaluations: SplitCandidates, n_nodes: int) -> Splits:
        best, n_categories = np.empty(n_nodes, CANDIDATE), self._data.n_categories
        branches = np.zeros(take_best(evaluations.candidates[:n_nodes], n_categories, best), np.uint8)
        write_branches(best, evaluations.pairs, n_categories, branches)
        return Splits(best, branches)


def _empty_level(max_cases: int) -> Level:
    return Level(empty_rows(max_cases), np.empty(max_cases + 2, np.int64))


def as_trees(splits: Splits, roots: IntArray, n_categories: IntArray) -> Trees:
    """Return trees whose nodes, in breadth-first order, have these splits. They have no statistics yet."""
    nodes = splits.candidates
    trees = empty_tree(len(nodes), 0, 0)._replace(
        roots=roots.astype(np.int32), tree_weight=np.ones(len(roots)), branches=splits.branches
    )
    trees.feature[:], trees.branch_start[:] = splits.features(), splits.branch_starts(n_categories)
    trees.threshold[:], trees.missing_child[:] = nodes["threshold"], nodes["missing_child"]
    trees.n_children[:] = counts = nodes["n_children"]
    roots_so_far = np.searchsorted(roots, np.arange(len(nodes)), side="right")
    trees.first_child[:] = (roots_so_far + counts.cumsum() - counts) * (counts > 0)
    return trees


def concatenate_splits(parts: Sequence[Splits]) -> Splits:
    """Return the splits of all the parts as one list."""
    # As bytes, because numpy compares the fields of every record type that it joins.
    records = np.concatenate([part.candidates.view(np.uint8) for part in parts]).view(CANDIDATE)
    return Splits(records, np.concatenate([part.branches for part in parts]))


def _count_incomplete_rows(data: TrainingSet) -> int:
    has_missing = np.zeros(data.n_rows, np.bool_)
    for column, n_categories in zip(data.columns, data.n_categories, strict=True):
        has_missing |= column < 0 if n_categories else np.isnan(column)
    return int(np.count_nonzero(has_missing))
