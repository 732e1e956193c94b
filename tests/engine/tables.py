"""Random training sets, and slow, plain versions of what the kernels do."""

from itertools import combinations

import numpy as np

from app.engine.data import TrainingSet
from app.engine.tree.nodes import NONE


def random_table(seed, n_classes, n_rows=120, missing=0.15, weighted=True):
    """Two continuous columns, one with ties and two categorical ones, all of which say something."""
    rng = np.random.default_rng(seed)
    numbers = [rng.normal(size=n_rows), rng.lognormal(size=n_rows), rng.integers(0, 5, n_rows).astype(float)]
    codes = [rng.integers(0, size, n_rows).astype(np.int32) for size in (3, 6)]
    signal = numbers[0] + numbers[2] / 2 + rng.normal(size=6)[codes[1]] + (codes[0] == 1)
    signal += rng.normal(size=n_rows)
    for column in numbers + codes:
        column[rng.random(n_rows) < missing] = np.nan if column.dtype == float else -1
    if n_classes:
        signal = np.argsort(np.argsort(signal)) * n_classes // n_rows
    weights = rng.uniform(0.2, 3, n_rows) if weighted else np.ones(n_rows)
    return TrainingSet(
        numbers + codes, np.array([0, 0, 0, 3, 6], np.int32), signal.astype(float), n_classes, weights
    )


def table_of(columns, target, n_classes, n_categories=None):
    n_categories = np.array(n_categories or [0] * len(columns), np.int32)
    typed = [np.array(c, np.int32 if n else float) for c, n in zip(columns, n_categories, strict=True)]
    return TrainingSet(typed, n_categories, np.array(target, float), n_classes, np.ones(len(target)))


def child_for(trees, node, row):
    value = row[trees.feature[node]]
    if np.isnan(value):
        branch = trees.missing_child[node]
    elif trees.branch_start[node] != NONE:
        branch = trees.branches[trees.branch_start[node] + int(value)]
    else:
        branch = value >= trees.threshold[node]
    return trees.first_child[node] + int(branch)


def walk(trees, root, row):
    path = [root]
    while trees.n_children[path[-1]]:
        path.append(child_for(trees, path[-1], row))
    return path


def rows_by_node(tree, matrix):
    rows = [[] for _ in range(tree.n_nodes)]
    for index, row in enumerate(matrix):
        for node in walk(tree, 0, row):
            rows[node].append(index)
    return [np.array(indices, int) for indices in rows]


def value_of(data, rows):
    if data.n_classes:
        totals = np.bincount(data.target[rows].astype(int), data.weights[rows], data.n_classes)
        return totals / totals.sum()
    return np.array([np.average(data.target[rows], weights=data.weights[rows])])


def impurity_of(data, rows, criterion):
    value = value_of(data, rows)
    if not data.n_classes:
        return np.average((data.target[rows] - value[0]) ** 2, weights=data.weights[rows])
    shares = value[value > 0]
    return -(shares * np.log2(shares)).sum() if criterion == "entropy" else 1 - (shares**2).sum()


def best_gain(data, rows, feature, criterion, min_leaf=1):
    """Try every threshold with missing values on either side, or every group of categories."""
    values = data.columns[feature][rows]
    if data.n_categories[feature]:
        present = np.unique(values)
        groups = (group for size in range(1, len(present)) for group in combinations(present, size))
        sides = [np.isin(values, group) for group in groups]
    else:
        below = [values <= cut for cut in np.unique(values[~np.isnan(values)])]
        sides = below + [side | np.isnan(values) for side in below]

    def gain(left):
        parts = rows[left], rows[~left]
        after = sum(data.weights[part].sum() * impurity_of(data, part, criterion) for part in parts)
        return impurity_of(data, rows, criterion) - after / data.weights[rows].sum()

    return max((gain(left) for left in sides if min(left.sum(), (~left).sum()) >= min_leaf), default=0.0)


def assert_same_trees(first, second):
    for name, one, other in zip(first._fields, first, second, strict=True):
        assert one.tobytes() == other.tobytes(), name
