"""The splits that came closest to winning each node of a single tree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from app.engine.control import Control
from app.engine.exact import ExactGrower, Span
from app.engine.jit import Floats, Ints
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
    tree: Trees, grower: ExactGrower, weights: Floats, n_features: int, control: Control
) -> list[tuple[int, Trees]]:
    """Divide the rows as `tree` did when it grew, and try stumps on each node's."""
    found, spans = [], {0: grower.start(weights)}
    splits = np.flatnonzero(tree.n_children).tolist()
    for done, node in enumerate(splits, 1):
        span, winner, left = spans.pop(node), int(tree.feature[node]), int(tree.first_child[node])
        found += [(node, stump) for stump in _runners_up(grower, span, winner, n_features)]
        spans[left], spans[left + 1] = grower.split(span, winner)
        control.check()
        control.on_progress(done / len(splits))
    return found


def _runners_up(grower: ExactGrower, span: Span, winner: int, n_features: int) -> Iterator[Trees]:
    """Leave out the winning feature, then the runner-up as well, and so on."""
    allowed = np.arange(n_features) != winner
    for _ in range(MAX_RIVALS):
        stump = grower.try_split(span, allowed)
        if stump.n_nodes == 1:
            return
        allowed[stump.feature[0]] = False
        yield stump
