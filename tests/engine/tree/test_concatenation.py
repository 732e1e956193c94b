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


def judge(data):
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
    trees, scores, out_of_bag = judge(data)
    importance = impurity_importance(trees, data.n_features)

    monkeypatch.setattr(concatenation, "MAX_BYTES_IN_MEMORY", 20_000)
    monkeypatch.setattr(concatenation, "_NODES_PER_CHUNK", 300)
    spilled, spilled_scores, spilled_out_of_bag = judge(replace(data, columns=MappedColumns(data.columns)))
    assert isinstance(spilled.value.base, mmap.mmap) and len(list(concatenation.iter_chunks(spilled))) > 2
    assert_same_trees(spilled, trees)
    assert np.array_equal(spilled_scores, scores)
    assert np.array_equal(spilled_out_of_bag, out_of_bag, equal_nan=True)
    assert impurity_importance(spilled, data.n_features) == pytest.approx(importance)


@pytest.mark.parametrize(("expected", "most", "in_file"), [(5, 999, False), (5, 40, True), (999, 40, True)])
def test_a_spool_outgrows_what_was_expected_and_keeps_what_is_written_later(expected, most, in_file):
    whole = np.arange(200.0).reshape(100, 2)
    spool = GrowingArray(whole, expected, most)
    for part in np.split(whole, [0, 3, 4, 30, 90]):
        spool.append(part)
    joined = spool.finish()
    joined[7] = whole[7] = -1
    release_pages(joined)
    assert np.array_equal(joined, whole) and isinstance(joined.base, mmap.mmap) == in_file
