"""Partition a level's rows among the next. A row that lacks the tested value becomes fractional cases."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import FloatArray, IntArray, UInt8Array, UInt32Array
from app.engine.compiled.jit import inline, unsigned
from app.engine.compiled.random import random_bits
from app.engine.growing.binning import BinnedData, bin_of
from app.engine.learners.c50.tree.candidates import SplitCandidates, best_feature
from app.engine.learners.c50.tree.grouping import MAX_CHILDREN
from app.engine.learners.c50.tree.histograms import Rows, slice_rows
from app.engine.learners.c50.tree.splitter import Level
from app.engine.tree.nodes import ALL_BRANCHES

# No fraction is lighter than its row's weight over this, so that missing values can't blow up the work.
MAX_FRACTIONS = 16
_ALL_CHILDREN = MAX_CHILDREN


class FractionalCases(NamedTuple):
    """These are the rows, and the fractions of rows, that have reached leaves."""

    row: UInt32Array
    weight: FloatArray
    leaf: IntArray


class PartitionScratch(NamedTuple):
    """These buffers are reused to partition every node."""

    child_of: UInt8Array  # per case: its child
    cursors: NDArray[np.int64]  # per child: a count, and then where its next case goes
    shares: FloatArray  # per child
    children: UInt8Array  # per category


def empty_partition_scratch(max_cases: int, max_bins: int) -> PartitionScratch:
    """Return the buffers for partitioning up to `max_cases` fractional cases."""
    size = MAX_CHILDREN + 1
    return PartitionScratch(
        np.empty(max_cases, np.uint8),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(max_bins, np.uint8),
    )


@inline
def partition_level(
    binned: BinnedData,
    row_weights: FloatArray,
    level: Level,
    first_node: int,
    evaluations: SplitCandidates,
    scratch: PartitionScratch,
    below: Level,
    settled: FractionalCases,
    n_settled: int,
) -> tuple[int, int]:
    """Fill the level `below`, and add the rows of this level's leaves to `settled`.

    Return the number of nodes in `below`, and the new number of settled cases.
    """
    below.starts[0] = n_children = 0
    for index in range(len(evaluations.candidates)):
        split = evaluations.candidates[index, best_feature(evaluations.candidates[index])]
        node = first_node + index
        rows = slice_rows(level.rows, level.starts[index], level.starts[index + 1])
        if split.n_children == 0:
            for row in range(len(rows.index)):
                slot = unsigned(n_settled + row)
                settled.row[slot], settled.weight[slot] = rows.index[row], rows.weight[row]
                settled.leaf[slot] = node
            n_settled += len(rows.index)
            continue
        _assign_children(binned, split, evaluations.pairs, rows, scratch)
        _move(rows, row_weights, node, split.n_children, scratch, below.rows, below.starts[n_children:])
        n_children += split.n_children
    return n_children, n_settled


@inline
def _assign_children(
    binned: BinnedData, split: Any, pairs: IntArray, rows: Rows, scratch: PartitionScratch
) -> None:
    """Give each row its child, and count each child's rows."""
    feature, threshold_bin = split.feature, split.threshold_bin
    missing_bin, categorical = binned.n_bins[feature] - 1, binned.categorical[feature]
    missing_child = _ALL_CHILDREN if split.missing_child == ALL_BRANCHES else split.missing_child
    scratch.children[: missing_bin * categorical] = 0  # a split on missingness lists no pairs
    for pair in range(split.first_pair, split.first_pair + split.n_pairs):
        scratch.children[pairs[pair, 0]] = pairs[pair, 1]
    scratch.cursors[: split.n_children] = scratch.cursors[_ALL_CHILDREN] = 0
    for row in range(len(rows.index)):
        row_bin = np.int64(bin_of(binned, rows.index[row], feature))
        if row_bin == missing_bin:
            child = missing_child
        else:
            child = scratch.children[unsigned(row_bin)] if categorical else row_bin >= threshold_bin
        scratch.child_of[row] = child
        scratch.cursors[unsigned(child)] += 1


@inline
def _move(
    rows: Rows,
    row_weights: FloatArray,
    node: int,
    n_children: int,
    scratch: PartitionScratch,
    out: Rows,
    starts: NDArray[np.int64],
) -> None:
    """Copy the rows to their children, from `starts[0]` on, and fill in the starts that follow."""
    child_of, cursors, shares = scratch.child_of, scratch.cursors, scratch.shares[:n_children]
    min_share = 0.0
    if cursors[_ALL_CHILDREN]:
        min_share = _find_shares(rows, scratch, n_children)
        for row in range(len(rows.index)):
            if child_of[row] == _ALL_CHILDREN:
                _split_case(rows, row, row_weights, node, shares, min_share, cursors, out, False)
    for child in range(n_children):
        starts[child + 1], cursors[child] = starts[child] + cursors[child], starts[child]
    for row in range(len(rows.index)):
        if child_of[row] == _ALL_CHILDREN:
            _split_case(rows, row, row_weights, node, shares, min_share, cursors, out, True)
        else:
            _write_case(rows, row, rows.weight[row], out, cursors[child_of[row]])
            cursors[child_of[row]] += 1


@inline
def _find_shares(rows: Rows, scratch: PartitionScratch, n_children: int) -> float:
    """Set each child's share of the rows that have a value, and return the smallest."""
    shares, known, smallest = scratch.shares, 0.0, 1.0
    shares[:n_children] = shares[_ALL_CHILDREN] = 0.0
    for row in range(len(rows.index)):
        shares[scratch.child_of[row]] += rows.weight[row]
    for child in range(n_children):
        known += shares[child]
    for child in range(n_children):
        shares[child] /= known
        smallest = min(smallest, shares[child])
    return smallest


@inline
def _split_case(
    rows: Rows,
    row: int,
    row_weights: FloatArray,
    node: int,
    shares: FloatArray,
    min_share: float,
    cursors: NDArray[np.int64],
    out: Rows,
    write: bool,
) -> None:
    """Divide a row among the children by `shares`. Unless `write` is set, only count the fractions.

    If a fraction would be too light, the row is assigned in equal units from a random start instead. Each
    child still gets its share on average, and no weight is lost.
    """
    index, weight = rows.index[row], rows.weight[row]
    n_units = max(int(MAX_FRACTIONS * weight / row_weights[index] + 1e-9), 1)
    exact = n_units * min_share >= 1
    cumulative, n_assigned = random_fraction(node, index), 0
    for child in range(len(shares)):
        cumulative += n_units * shares[child]
        n_due = n_units if child == len(shares) - 1 else min(int(cumulative), n_units)
        share, n_assigned = shares[child] if exact else (n_due - n_assigned) / n_units, n_due
        if share > 0:
            if write:
                _write_case(rows, row, weight * share, out, cursors[child])
            cursors[child] += 1


@inline
def random_fraction(node: int, row: int) -> float:
    """Return a pseudo-random number in [0, 1) that depends only on the node and the row."""
    return float((random_bits(np.uint64(node) << np.uint64(32), row) >> np.uint64(11)) / 2.0**53)


@inline
def _write_case(rows: Rows, row: int, weight: float, out: Rows, position: int) -> None:
    slot = unsigned(position)
    out.index[slot], out.weight[slot], out.target[slot] = rows.index[row], weight, rows.target[row]
