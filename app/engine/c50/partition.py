"""Move a level's rows to the next. A row that lacks the tested value is cut into a piece per branch."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.binning import Binned, bin_of
from app.engine.c50.candidates import Level, Ratings, best_feature
from app.engine.c50.grouping import MAX_CHILDREN
from app.engine.histograms import Rows, rows_between
from app.engine.jit import Bytes, Floats, Indices, Ints, inline, unsigned
from app.engine.random import random_bits
from app.engine.trees import SPREAD

# No piece is lighter than its row's weight over this, so that many blanks cannot blow up the work.
MAX_PIECES = 16
_EVERY_CHILD = MAX_CHILDREN


class Pieces(NamedTuple):
    """The rows, and pieces of rows, that have come to rest in leaves."""

    row: Indices
    weight: Floats
    leaf: Ints


class MovingScratch(NamedTuple):
    sides: Bytes  # per piece: its child
    cursors: NDArray[np.int64]  # per child: a count, and then where its next piece goes
    shares: Floats  # per child
    children: Bytes  # per category


def empty_moving_scratch(most_pieces: int, most_bins: int) -> MovingScratch:
    size = MAX_CHILDREN + 1
    return MovingScratch(
        np.empty(most_pieces, np.uint8),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(most_bins, np.uint8),
    )


@inline
def descend(
    binned: Binned,
    row_weights: Floats,
    level: Level,
    first_node: int,
    ratings: Ratings,
    scratch: MovingScratch,
    below: Level,
    settled: Pieces,
    n_settled: int,
) -> tuple[int, int]:
    """Fill the level `below`, add the rows of this level's leaves to `settled`, and count both."""
    below.starts[0] = n_children = 0
    for index in range(len(ratings.candidates)):
        split, node = ratings.candidates[index, best_feature(ratings.candidates[index])], first_node + index
        rows = rows_between(level.rows, level.starts[index], level.starts[index + 1])
        if split.n_children == 0:
            for row in range(len(rows.index)):
                slot = unsigned(n_settled + row)
                settled.row[slot], settled.weight[slot] = rows.index[row], rows.weight[row]
                settled.leaf[slot] = node
            n_settled += len(rows.index)
            continue
        _find_sides(binned, split, ratings.pairs, rows, scratch)
        _move(rows, row_weights, node, split.n_children, scratch, below.rows, below.starts[n_children:])
        n_children += split.n_children
    return n_children, n_settled


@inline
def _find_sides(binned: Binned, split: Any, pairs: Ints, rows: Rows, scratch: MovingScratch) -> None:
    """Give each row its child, and count each child's rows."""
    feature, cut_bin = split.feature, split.cut_bin
    missing_bin, categorical = binned.n_bins[feature] - 1, binned.categorical[feature]
    missing_side = _EVERY_CHILD if split.missing_child == SPREAD else split.missing_child
    scratch.children[: missing_bin * categorical] = 0  # a split on missingness lists no pairs
    for pair in range(split.first_pair, split.first_pair + split.n_pairs):
        scratch.children[pairs[pair, 0]] = pairs[pair, 1]
    scratch.cursors[: split.n_children] = scratch.cursors[_EVERY_CHILD] = 0
    for row in range(len(rows.index)):
        found = np.int64(bin_of(binned, rows.index[row], feature))
        if found == missing_bin:
            side = missing_side
        else:
            side = scratch.children[unsigned(found)] if categorical else found >= cut_bin
        scratch.sides[row] = side
        scratch.cursors[unsigned(side)] += 1


@inline
def _move(
    rows: Rows,
    row_weights: Floats,
    node: int,
    n_children: int,
    scratch: MovingScratch,
    into: Rows,
    starts: NDArray[np.int64],
) -> None:
    """Copy the rows to their children, from `starts[0]` on, and fill in the starts that follow."""
    sides, cursors, shares = scratch.sides, scratch.cursors, scratch.shares[:n_children]
    least_share = 0.0
    if cursors[_EVERY_CHILD]:
        least_share = _find_shares(rows, scratch, n_children)
        for row in range(len(rows.index)):
            if sides[row] == _EVERY_CHILD:
                _cut_up(rows, row, row_weights, node, shares, least_share, cursors, into, False)
    for child in range(n_children):
        starts[child + 1], cursors[child] = starts[child] + cursors[child], starts[child]
    for row in range(len(rows.index)):
        if sides[row] == _EVERY_CHILD:
            _cut_up(rows, row, row_weights, node, shares, least_share, cursors, into, True)
        else:
            _put(rows, row, rows.weight[row], into, cursors[sides[row]])
            cursors[sides[row]] += 1


@inline
def _find_shares(rows: Rows, scratch: MovingScratch, n_children: int) -> float:
    """Set each child's share of the rows that have a value, and return the least."""
    shares, known, least = scratch.shares, 0.0, 1.0
    shares[:n_children] = shares[_EVERY_CHILD] = 0.0
    for row in range(len(rows.index)):
        shares[scratch.sides[row]] += rows.weight[row]
    for child in range(n_children):
        known += shares[child]
    for child in range(n_children):
        shares[child] /= known
        least = min(least, shares[child])
    return least


@inline
def _cut_up(
    rows: Rows,
    row: int,
    row_weights: Floats,
    node: int,
    shares: Floats,
    least_share: float,
    cursors: NDArray[np.int64],
    into: Rows,
    write: bool,
) -> None:
    """Share a row among the children, or only count its pieces.

    Where a piece would be too light, the row is dealt out in equal tokens from a random start instead.
    Each child still gets its share on average, and no weight is lost.
    """
    index, weight = rows.index[row], rows.weight[row]
    n_tokens = max(int(MAX_PIECES * weight / row_weights[index] + 1e-9), 1)
    exact = n_tokens * least_share >= 1
    reach, n_dealt = draw(node, index), 0
    for child in range(len(shares)):
        reach += n_tokens * shares[child]
        n_due = n_tokens if child == len(shares) - 1 else min(int(reach), n_tokens)
        share, n_dealt = shares[child] if exact else (n_due - n_dealt) / n_tokens, n_due
        if share > 0:
            if write:
                _put(rows, row, weight * share, into, cursors[child])
            cursors[child] += 1


@inline
def draw(node: int, row: int) -> float:
    """From 0 up to 1, and the same every time."""
    return float((random_bits(np.uint64(node) << np.uint64(32), row) >> np.uint64(11)) / 2.0**53)


@inline
def _put(rows: Rows, row: int, weight: float, into: Rows, position: int) -> None:
    slot = unsigned(position)
    into.index[slot], into.weight[slot], into.target[slot] = rows.index[row], weight, rows.target[row]
