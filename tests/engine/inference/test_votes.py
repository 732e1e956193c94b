"""Tests of a forest's vote counts, and of the choice of its nearest trees."""

import numpy as np
import pytest

from app.engine.inference.votes import count_votes, nearest_trees

LEAVES = np.random.default_rng(0).integers(0, 12, (30, 50), np.int32)  # few, so that distances tie


def test_votes_are_counted_by_row():
    node_classes = (np.arange(12) % 3).astype(np.uint16)
    expected = [np.bincount(node_classes[row], minlength=4).tolist() for row in LEAVES.T]
    assert count_votes(node_classes, LEAVES, 4).tolist() == expected


@pytest.mark.parametrize("count", [1, 3, 30, 31])
def test_the_nearest_trees_come_first_and_of_equals_the_earlier(count):
    values = np.random.default_rng(1).random((12, 3))
    scores = values[LEAVES].mean(axis=0)
    distances = ((values[LEAVES.T] - scores[:, None]) ** 2).sum(axis=2)
    expected = distances.argsort(kind="stable")[:, :count]
    assert nearest_trees(values, LEAVES, scores, count).tolist() == expected.tolist()
