"""What training itself finds out: cross-validation, likeness of the holdout, and permutation importance."""

import numpy as np
import pytest

from app.engine.data import assign_folds
from tests.api import answer, notice_codes
from tests.evaluations.books import book, join, take
from tests.naive_statistics import close_to

ALGORITHMS = ["cart", "c50", "random_forest"]


@pytest.mark.parametrize(
    ("n_classes", "body"),
    [
        (2, {"algorithm": "random_forest", "params": {"n_trees": 20, "max_features": "tune"}}),
        (2, {"prepare": [{"step": "fill", "columns": ["risk"], "method": "mean"}]}),
        (3, {"algorithm": "c50"}),
        (0, {}),
    ],
)
def test_each_fold_is_a_whole_training_without_its_rows(api, n_classes, body):
    columns = book(450, 0, n_classes)
    columns["risk"] = np.where(np.arange(450) % 4, columns["risk"], None)
    model = api.train(columns, holdout=None, cross_validation={"folds": 3}, **body)
    target = np.unique(columns["y"], return_inverse=True)[1]
    fold_of, cv = assign_folds(target, n_classes, 3, model["seed"]), model["metrics"]["cv"]

    def by_hand(held):
        holdout = {"dataset_id": api.upload(take(columns, held))}
        return api.train(take(columns, ~held), holdout=holdout, **body)["metrics"]["holdout"]

    folds = [by_hand(fold_of == fold) for fold in range(3)]
    assert (cv["rows"], cv["folds"]) == (450, 3)
    assert ("auc" if n_classes else "rmse") in cv["std"]
    for name, spread in cv["std"].items():
        figures = [fold[name] for fold in folds]
        assert [fold[name] for fold in cv["per_fold"]] == figures
        if None not in figures:
            assert (cv[name], spread) == close_to((np.mean(figures), np.std(figures, ddof=1)))
    if n_classes:
        counts = np.array([fold["confusion"]["counts"] for fold in folds])
        assert cv["confusion"]["counts"] == counts.sum(axis=0).tolist()
        assert np.ptp(counts.sum(axis=2), axis=0).max() <= 1


def test_cross_validation_leaves_the_holdout_and_the_model_alone(api):
    dataset_id = api.upload(book(500, 0))
    plain, crossed = (api.train(dataset_id, cross_validation=each) for each in (None, {}))
    assert plain["checksum"] == crossed["checksum"] and plain["metrics"]["cv"] is None
    assert (crossed["metrics"]["cv"]["rows"], crossed["cross_validation"]) == (400, {"folds": 10})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_fold_may_lack_a_class_or_a_category(api, algorithm):
    columns = {"x": range(12), "tag": ["a"] + [None] * 11, "y": ["rare"] + ["usual"] * 11}
    request = {"algorithm": algorithm, "features": ["x", "tag"], "holdout": None, "costs": [[0, 2], [1, 0]]}
    cv = api.train(columns, cross_validation={"folds": 12}, **request)["metrics"]["cv"]
    assert cv["confusion"]["counts"][0] == [0, 1] and cv["auc"] is None
    refusal = answer(api.post_model(columns, cross_validation={"folds": 13}, **request), 422)
    assert refusal["errors"][0]["field"] == "cross_validation.folds"


@pytest.mark.parametrize("algorithm", ["cart", "random_forest"])
def test_a_fold_may_train_on_a_constant_number(api, algorithm):
    request = {
        "algorithm": algorithm,
        "task": "regression",
        "holdout": None,
        "cross_validation": {"folds": 2},
    }
    cv = api.train({"x": [1.5, 2.5], "y": [1.5, 3.5]}, **request)["metrics"]["cv"]
    assert (cv["mse"], cv["r2"]) == (4, None)


@pytest.mark.parametrize("n_rows", [30, 150, 3000])
def test_a_random_split_is_alike(api, n_rows):
    dataset_id = api.upload(book(n_rows, 0))
    assert all(api.train(dataset_id, seed=seed)["likeness"]["alike"] for seed in range(5))


def test_a_shift_over_time_is_noticed_in_the_columns_that_moved(api):
    later = book(1000, 1)
    later["risk"] += 0.6
    later["y"] = np.where(later["risk"] > 0.5, "bad", "fine")
    columns = join(book(2000, 0), later) | {"year": [2023] * 2000 + [2024] * 1000}
    model = api.train(columns, holdout={"column": "year", "from": 2024})
    before, after = (np.mean(columns["y"][rows] == "bad") for rows in (slice(2000), slice(2000, None)))

    assert notice_codes(model) == {("holdout_differs", "y"), ("holdout_differs", "risk")}
    assert next(iter(model["likeness"]["features"])) == "risk" and not model["likeness"]["alike"]
    odds_ratio = after / (1 - after) / (before / (1 - before))
    assert model["likeness"]["target"]["psi"] == close_to((after - before) * np.log(odds_ratio))


def test_a_real_but_small_shift_is_no_cause_for_a_notice(api):
    other = book(20_000, 1)
    other["risk"] += 0.1
    model = api.train(book(20_000, 0), holdout={"dataset_id": api.upload(other)})
    assert model["likeness"]["features"]["risk"]["p_value"] < 1e-9 and model["notices"] == []


def test_a_second_dataset_with_more_missing_values_and_some_training_rows_is_noticed(api):
    training = book(1000, 0)
    other = join(book(300, 1) | {"noise": [None] * 300}, take(training, slice(200)))
    model = api.train(training, holdout={"dataset_id": api.upload(other)})
    assert notice_codes(model) == {("holdout_differs", "noise"), ("holdout_overlaps_training", "holdout")}
    assert "200 of the holdout's 500" in model["notices"][0]["message"]
    assert model["metrics"]["holdout"]["rows"] == 300


def test_a_holdout_of_nothing_but_training_rows_gives_no_metrics(api):
    training = book(1000, 0)
    model = api.train(training, holdout={"dataset_id": api.upload(take(training, slice(200)))})
    assert model["metrics"]["holdout"] is None and ("holdout_overlaps_training", "holdout") in notice_codes(
        model
    )


@pytest.mark.parametrize(
    ("basis", "n_classes", "body"),
    [
        *(("holdout", 2, {"algorithm": algorithm}) for algorithm in ALGORITHMS),
        ("holdout", 3, {"algorithm": "c50", "params": {"rules": True}}),
        ("oob", 0, {"algorithm": "random_forest", "holdout": None}),
        ("oob", 2, {"algorithm": "random_forest", "holdout": None, "params": {"min_samples_split": 2}}),
    ],
)
def test_shuffling_noise_costs_next_to_nothing(api, basis, n_classes, body):
    found = api.train(book(4000, 0, n_classes), **body)["importance"]
    increases, errors = found["permutation"], found["permutation_standard_error"]

    assert list(increases) == ["risk", "region", "noise"] and found["permutation_basis"] == basis
    assert abs(increases["noise"]) <= 3 * errors["noise"] < increases["risk"] / 20
    assert increases["region"] > 3 * errors["region"]


def test_without_unseen_rows_there_is_a_notice_instead(api):
    dataset_id = api.upload(book(300, 0))
    every_row = {"algorithm": "random_forest", "params": {"replace": False, "sample_fraction": 1.0}}
    for body in {}, every_row:
        model = api.train(dataset_id, holdout=None, **body)
        assert model["importance"]["permutation"] is model["likeness"] is None
        assert ("no_permutation_importance", "holdout") in notice_codes(model)
