"""Find the runner-up splits at each node of a CART tree."""

from collections.abc import Iterator

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.control import Control
from app.engine.growing.exact.grower import ExactGrower, RowRange
from app.engine.tree.competing_splits import MAX_COMPETITORS
from app.engine.tree.nodes import Trees


def find_competitors(
    tree: Trees, grower: ExactGrower, weights: FloatArray, n_features: int, control: Control
) -> list[tuple[int, Trees]]:
    """Return (node, stump) for each competing split, by partitioning the rows again as `tree` did."""
    found, row_ranges = [], {0: grower.start(weights)}
    splits = np.flatnonzero(tree.n_children).tolist()
    for done, node in enumerate(splits, 1):
        row_range, winner, left = row_ranges.pop(node), int(tree.feature[node]), int(tree.first_child[node])
        found += [(node, stump) for stump in _runners_up(grower, row_range, winner, n_features)]
        row_ranges[left], row_ranges[left + 1] = grower.split(row_range, winner)
        control.check()
        control.on_progress(done / len(splits))
    return found


def _runners_up(grower: ExactGrower, row_range: RowRange, winner: int, n_features: int) -> Iterator[Trees]:
    """Yield the best stump without the winning feature, then without the runner-up as well, and so on."""
    allowed = np.arange(n_features) != winner
    for _ in range(MAX_COMPETITORS):
        stump = grower.try_split(row_range, allowed)
        if stump.n_nodes == 1:
            return
        allowed[stump.feature[0]] = False
        yield stump
