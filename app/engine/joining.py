"""Join trees into one set as they come, and go through a large set a few trees at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from app.engine.jit import Floats
from app.engine.spilling import Spool, release
from app.engine.trees import NODE_FIELDS, NONE, Trees

MOST_BYTES_IN_MEMORY = 128 * 2**20
_PART_NODES = 1 << 18


def concatenate(parts: Sequence[Trees]) -> Trees:
    """For a few trees, which are all in memory."""
    n_nodes, n_branches, n_trees = np.array(
        [(p.n_nodes, len(p.branches), p.n_trees) for p in parts], np.int32
    ).T
    whole = Trees(*map(np.concatenate, zip(*parts, strict=True)))
    first_node, first_branch = (sizes.cumsum(dtype=np.int32) - sizes for sizes in (n_nodes, n_branches))
    whole.roots[:] += first_node.repeat(n_trees)
    whole.first_child[:] += (whole.n_children > 0) * first_node.repeat(n_nodes)
    whole.branch_start[:] += (whole.branch_start != NONE) * first_branch.repeat(n_nodes)
    return whole


def join(parts: Iterable[Trees], n_trees: int) -> Trees:
    """No part is kept once it is copied, and a large whole goes to files. `n_trees` need only be rough."""
    parts = iter(parts)
    first = next(parts)
    # How many times the first part the whole should be, and may be.
    expected = 1.1 * n_trees / first.n_trees
    most = MOST_BYTES_IN_MEMORY / sum(array.nbytes for array in first)
    spools = {
        name: Spool(array, int(expected * len(array)), int(most * max(len(array), first.n_nodes)))
        for name, array in first._asdict().items()
    }
    for part in chain([first], parts):
        moved = _renumber(part, spools["feature"].length, spools["branches"].length)
        for name, spool in spools.items():
            spool.append(getattr(moved, name))
    return Trees(*(spool.finish() for spool in spools.values()))


def in_parts(trees: Trees) -> Iterator[Trees]:
    """A few trees at a time, numbered from 0, with the branches of all. Of files, only they take memory."""
    starts = np.flatnonzero(np.diff(trees.roots // _PART_NODES, prepend=-1))
    for start, end in pairwise([*starts, trees.n_trees]):
        nodes = slice(trees.roots[start], trees.nodes_of(end - 1).stop)
        views = {name: getattr(trees, name)[nodes] for name in NODE_FIELDS}
        part = Trees(trees.roots[start:end], trees.tree_weight[start:end], trees.branches, **views)
        yield _renumber(part, -nodes.start, 0)
        release(*trees)


def impurity_importance(trees: Trees, n_features: int) -> Floats:
    """Each feature's share of the impurity that all splits removed."""
    removed = np.sum([part.removed_impurity(n_features) for part in in_parts(trees)], axis=0)
    shares: Floats = removed / (removed.sum() or 1.0)
    return shares


def _renumber(trees: Trees, by_nodes: int, by_branches: int) -> Trees:
    return trees._replace(
        roots=trees.roots + np.int32(by_nodes),
        first_child=trees.first_child + (trees.n_children > 0) * np.int32(by_nodes),
        branch_start=trees.branch_start + (trees.branch_start != NONE) * np.int32(by_branches),
    )
