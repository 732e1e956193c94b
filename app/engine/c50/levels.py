"""Go down a tree in one call, for as long as its levels are too small to share among threads."""

from typing import NamedTuple

from app.engine.binning import Binned
from app.engine.c50.candidates import Level, Ratings, RatingScratch, Settings, rate_splits, ratings_between
from app.engine.c50.partition import MovingScratch, Pieces, descend
from app.engine.jit import Bytes, Floats, Ints, kernel
from app.engine.trees import MAX_DEPTH


class Workshop(NamedTuple):
    binned: Binned
    settings: Settings
    levels: tuple[Level, Level]  # room for those of even depth, and of odd
    settled: Pieces
    rating: RatingScratch
    moving: MovingScratch
    stop_flag: Bytes


class Front(NamedTuple):
    """The level that growing has come to."""

    depth: int
    first_node: int
    n_nodes: int
    n_rows: int
    n_settled: int  # pieces that came to rest above it


@kernel
def go_down(
    shop: Workshop,
    weights: Floats,
    features: Ints,
    ratings: Ratings,
    front: Front,
    spare_rows: int,
    few_rows: int,
) -> tuple[int, ...]:
    """Split the level at the `front`, which is rated, and return the next front that is not.

    Levels of `few_rows` are rated and split as well, while `ratings` has nodes and rows to spare.
    """
    depth, first_node, n_nodes, n_rows, n_settled = front
    while True:
        level, below, done = shop.levels[depth % 2], shop.levels[1 - depth % 2], first_node - front.first_node
        rated = ratings_between(ratings, done, done + n_nodes)
        n_below, n_settled = descend(
            shop.binned, weights, level, first_node, rated, shop.moving, below, shop.settled, n_settled
        )
        depth, first_node, done, n_nodes = depth + 1, first_node + n_nodes, done + n_nodes, n_below
        n_rows = below.starts[n_nodes]
        if not 0 < n_rows <= min(spare_rows, few_rows) or done + n_nodes > len(ratings.candidates):
            return depth, first_node, n_nodes, n_rows, n_settled
        spare_rows -= n_rows
        ratings.memory[done : done + n_nodes] = 0
        if depth < MAX_DEPTH:
            unrated = ratings_between(ratings, done, done + n_nodes)
            rate_splits(shop.binned, shop.settings, below, features, shop.rating, unrated, shop.stop_flag)
