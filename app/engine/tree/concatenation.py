"""Concatenate sets of trees, and iterate over a large set in chunks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from app.engine.arrays import IntArray
from app.engine.tree.memory_map import GrowingArray, release_pages
from app.engine.tree.nodes import NODE_FIELDS, NONE, Trees

MAX_BYTES_IN_MEMORY = 128 * 2**20
_NODES_PER_CHUNK = 1 << 18


def concatenate(parts: Sequence[Trees]) -> Trees:
    """Return the trees of all the parts as one set, in memory."""
    n_nodes, n_branches, n_trees = np.array(
        [(p.n_nodes, len(p.branches), p.n_trees) for p in parts], np.int32
    ).T
    whole = Trees(*map(np.concatenate, zip(*parts, strict=True)))
    first_node, first_branch = (sizes.cumsum(dtype=np.int32) - sizes for sizes in (n_nodes, n_branches))
    node_shifts, branch_shifts = first_node.repeat(n_nodes), first_branch.repeat(n_nodes)
    return _shift_indices(whole, first_node.repeat(n_trees), node_shifts, branch_shifts)


def concatenate_stream(parts: Iterable[Trees], n_trees: int) -> Trees:
    """Concatenate parts as they arrive, without keeping them. A large result is memory-mapped.

    `n_trees` is the expected total, which only sizes the buffers and may be rough.
    """
    parts = iter(parts)
    first = next(parts)
    # The expected size of the result and its limit in memory, as multiples of the first part.
    expected = 1.1 * n_trees / first.n_trees
    limit = MAX_BYTES_IN_MEMORY / sum(array.nbytes for array in first)
    arrays = {
        name: GrowingArray(array, int(expected * len(array)), int(limit * max(len(array), first.n_nodes)))
        for name, array in first._asdict().items()
    }
    for part in chain([first], parts):
        n_nodes, n_branches = arrays["feature"].length, arrays["branches"].length
        moved = _shift_indices(part, n_nodes, n_nodes, n_branches)
        for name, growing in arrays.items():
            growing.append(getattr(moved, name))
    return Trees(*(growing.finish() for growing in arrays.values()))


def iter_chunks(trees: Trees) -> Iterator[Trees]:
    """Yield the trees a few at a time, as `slice_trees` gives them.

    If they are memory-mapped, only the current chunk takes memory.
    """
    starts = np.flatnonzero(np.diff(trees.roots // _NODES_PER_CHUNK, prepend=-1))
    for start, end in pairwise([*starts, trees.n_trees]):
        yield slice_trees(trees, start, end)
        release_pages(*trees)


def slice_trees(trees: Trees, start: int, end: int) -> Trees:
    """Return the trees from `start` up to `end`, with nodes numbered from 0. They share all of `branches`."""
    nodes = slice(trees.roots[start], trees.nodes_of(end - 1).stop)
    views = {name: getattr(trees, name)[nodes] for name in NODE_FIELDS}
    part = Trees(trees.roots[start:end], trees.tree_weight[start:end], trees.branches, **views)
    return _shift_indices(part, -nodes.start, -nodes.start, 0)


def _shift_indices(
    trees: Trees, roots: int | IntArray, children: int | IntArray, branches: int | IntArray
) -> Trees:
    """Add offsets to the indices that the trees hold: one for all, or one for each tree or node."""
    return trees._replace(
        roots=trees.roots + np.asarray(roots, np.int32),
        first_child=trees.first_child + (trees.n_children > 0) * np.asarray(children, np.int32),
        branch_start=trees.branch_start + (trees.branch_start != NONE) * np.asarray(branches, np.int32),
    )
