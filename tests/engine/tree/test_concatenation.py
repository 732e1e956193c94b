"""Tests of joining a large forest's trees in memory-mapped files."""

import mmap
from dataclasses import replace

import numpy as np
import pytest

from app.engine.control import Control
from app.engine.explain.importance import impurity_importance
from app.engine.inference.predictor import Predictor
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from app.engine.learners.forest.out_of_bag import score_out_of_bag
from app.engine.tree import concatenation
from app.engine.tree.memory_map import GrowingArray, MappedColumns, release_pages
from tests.engine.tables import assert_same_trees, random_table


def fit_and_score(data):
    forest = fit_forest(data, ForestConfig(n_trees=30), 0, Control())
    predictor = Predictor(forest.trees, data.n_categories)
    out_of_bag = score_out_of_bag(predictor, data, forest.in_bag, Control()).predictions
    return forest.trees, predictor.predict(data.matrix()), out_of_bag


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_a_forest_in_files_is_the_forest_in_memory(n_classes, monkeypatch):
    monkeypatch.setattr(
        "app.engine.learners.forest.fit._TUNING_ROWS", 0
    )  # so that more trees follow the first
    data = random_table(0, n_classes, n_rows=3000)
    trees, scores, out_of_bag = fit_and_score(data)
    importance = impurity_importance(trees, data.n_features)

    monkeypatch.setattr(concatenation, "MAX_BYTES_IN_MEMORY", 20_000)
    monkeypatch.setattr(concatenation, "_NODES_PER_CHUNK", 300)
    mapped, mapped_scores, mapped_out_of_bag = fit_and_score(
        replace(data, columns=MappedColumns(data.columns))
    )
    assert isinstance(mapped.value.base, mmap.mmap) and len(list(concatenation.iter_chunks(mapped))) > 2
    assert_same_trees(mapped, trees)
    assert np.array_equal(mapped_scores, scores)
    assert np.array_equal(mapped_out_of_bag, out_of_bag, equal_nan=True)
    assert impurity_importance(mapped, data.n_features) == pytest.approx(importance)


@pytest.mark.parametrize(
    ("expected", "max_in_memory", "in_file"), [(5, 999, False), (5, 40, True), (999, 40, True)]
)
def test_a_growing_array_outgrows_what_was_expected_and_keeps_what_is_written_later(
    expected, max_in_memory, in_file
):
    whole = np.arange(200.0).reshape(100, 2)
    growing = GrowingArray(whole, expected, max_in_memory)
    for part in np.split(whole, [0, 3, 4, 30, 90]):
        growing.append(part)
    joined = growing.finish()
    joined[7] = whole[7] = -1
    release_pages(joined)
    assert np.array_equal(joined, whole) and isinstance(joined.base, mmap.mmap) == in_file
