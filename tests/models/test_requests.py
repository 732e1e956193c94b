"""What can't train is refused at once, with the cause."""

import pytest

from tests.api import answer, notice_codes

N = 300
COLUMNS = {
    "income": [1000 + row * 7 % 311 * 1.5 for row in range(N)],
    "region": [("north", "south", "east")[row % 3] for row in range(N)],
    "opened": [f"2024-{row % 12 + 1:02}-15" for row in range(N)],
    "grade": [row % 5 for row in range(N)],
    "same": ["x"] * N,
    "empty": [None] * N,
    "signed": [row % 4 - 1 for row in range(N)],
    "gappy": [None if row == 7 else 1 + row % 2 for row in range(N)],
    "zero": [0] * N,
    "tiny": [row * 1e-200 for row in range(N)],
    "y": ["bad" if row % 4 == 0 else "good" for row in range(N)],
}


def forest(**params):
    return {"algorithm": "random_forest", "features": ["income", "region"], "params": params}


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(COLUMNS)


@pytest.mark.parametrize(
    ("request_", "field", "words"),
    [
        ({"target": "incmoe"}, "target", "Did you mean 'income'?"),
        ({"features": ["regoin"]}, "features", "Did you mean 'region'?"),
        ({"exclude": ["regoin"]}, "exclude", "Did you mean 'region'?"),
        ({"feature": ["region"]}, "feature", "Did you mean 'features'?"),
        ({"algorithm": "forest"}, "algorithm", "Did you mean 'random_forest'?"),
        ({"features": ["income", "y"]}, "features", "'y' is the target"),
        ({"features": ["same", "empty"]}, "features", "No column is left"),
        ({"seed": -1}, "seed", "greater than or equal to 0"),
        ({"params": {"maxdepth": 3}}, "params.maxdepth", "Did you mean 'max_depth'?"),
        (
            {"params": {"n_trees": 3}},
            "params",
            "a parameter of random_forest and gradient_boosting, not of cart",
        ),
        ({"params": {"max_depth": 101}}, "params.max_depth", "100"),
        ({"params": {"max_depth": True}}, "params.max_depth", "integer"),
        ({"params": {"criterion": "variance"}}, "params.criterion", "'gini' or 'entropy'"),
        ({"target": "income", "params": {"criterion": "gini"}}, "params.criterion", "Use 'variance'"),
        ({"params": {"cv_folds": 0}}, "params.cv_folds", "a `cp`"),
        ({"params": {"cv_folds": 1, "cp": 0.1}}, "params.cv_folds", "2 or more"),
        (forest(cp=0.01), "params", "a parameter of cart"),
        (forest(n_trees=0), "params.n_trees", "greater than or equal to 1"),
        (forest(max_bins=256), "params.max_bins", "255"),
        (forest(max_features=3), "params.max_features", "the 2 features"),
        (forest(max_features=2, features_per_tree=1), "params.max_features", "the 1 features"),
        (forest(max_features=1.5), "params.max_features", '"sqrt"'),
        ({**forest(voting="majority"), "target": "gappy", "task": "regression"}, "params.voting", "averages"),
        ({"target": "same"}, "target", "only one class"),
        ({"target": "zero", "task": "regression"}, "target", "the same value"),
        ({"target": "tiny"}, "target", "Rescale it"),
        ({"target": None}, "target", "string"),
        ({"params": {"max_depth": 2.5}}, "params.max_depth", "integer"),
        ({"holdout": 0.2}, "holdout", "`fraction`"),
        ({"cross_validation": 5}, "cross_validation", "`folds`"),
        ({"target": "empty"}, "target", "blank in every row"),
        ({"target": "opened"}, "target", "dates"),
        ({"target": "grade"}, "task", "5 different whole numbers"),
        ({"target": "income", "task": "classification"}, "target", "the limit is 200"),
        ({"task": "regression"}, "task", "not numeric"),
        ({"positive_class": "baad"}, "positive_class", "Did you mean 'bad'?"),
        ({"target": "region", "positive_class": "east"}, "positive_class", "for two classes"),
        ({"class_weight": {"baad": 2}}, "class_weight", "Did you mean 'bad'?"),
        ({"class_weight": {"bad": 0}}, "class_weight", "weights from"),
        ({"class_weight": {"bad": 2, "BAD": 3}}, "class_weight", "twice"),
        ({"target": "income", "class_weight": "balanced"}, "class_weight", "for classification"),
        ({"costs": {"bad": {"god": 5}}}, "costs", "Did you mean 'good'?"),
        ({"costs": {"bad": {"good": -1}}}, "costs", "from 0"),
        ({"costs": {"bad": {"bad": 1}}}, "costs", "must cost 0"),
        ({"costs": {"bad": {"good": 0}}}, "costs", "No mistake"),
        ({"costs": [[0, 1], [1]]}, "costs", "'bad', 'good'"),
        ({"weight_column": "signed"}, "weight_column", "negative in 75 of the rows"),
        ({"weight_column": "gappy"}, "weight_column", "blank in 1 of the rows, first in row 7"),
        ({"weight_column": "region"}, "weight_column", "not numbers"),
        ({"weight_column": "y"}, "weight_column", "is the target"),
        ({"weight_column": "zero"}, "dataset_id", "No row is left"),
        ({"holdout": {"fraction": 1}}, "holdout.fraction", "less than 1"),
        ({"holdout": {"column": "opened"}}, "holdout", "{column, from}"),
        ({"holdout": {"column": "region", "from": "east"}}, "holdout.column", "dates or numbers"),
        ({"holdout": {"column": "opened", "from": "soon"}}, "holdout.from", "2024-01-31"),
        ({"holdout": {"column": "opened", "from": "2025-01-01"}}, "holdout.from", "up to 2024-12-15"),
        ({"holdout": {"column": "opened", "from": "2020-01-01"}}, "holdout.from", "no row to train on"),
        ({"holdout": {"column": "grade", "from": 3}, "features": ["grade"]}, "features", "the holdout"),
    ],
)
def test_a_request_that_cannot_train_is_refused(api, dataset, request_, field, words):
    problem = answer(api.post_model(dataset, **request_), 422)
    assert [error["field"] for error in problem["errors"]] == [field]
    assert words in problem["detail"]


@pytest.mark.parametrize(
    ("holdout", "words"),
    [
        ({"incom": [1, 2], "y": ["bad", "good"]}, "no column 'income'. Did you mean 'incom'?"),
        ({"income": [1, 2]}, "no column 'y'"),
        ({"income": ["low", "high"], "y": ["bad", "good"]}, "can't be read"),
        ({"income": ["1%", "2%"], "y": ["bad", "good"]}, "had no unit"),
        ({"income": [1, 2], "y": ["yes", "no"]}, "a class of the training rows"),
    ],
)
def test_a_holdout_dataset_that_cannot_be_scored_is_refused(api, dataset, holdout, words):
    response = api.post_model(dataset, features=["income"], holdout={"dataset_id": api.upload(holdout)})
    assert words in answer(response, 422)["detail"]


@pytest.mark.parametrize(
    ("column", "words"),
    [({"income": ["1%", "2%"]}, "had no unit"), ({"opened": ["01/02/2024", "03/04/2024"]}, "day first")],
)
def test_a_dataset_written_otherwise_is_refused_before_any_job(api, client, dataset, column, words):
    model = api.train(dataset, features=["income", "opened"])
    other = api.upload({"income": [1, 2], "opened": ["2024-01-15"] * 2, "y": ["bad", "good"]} | column)
    evaluation = client.post("/v1/evaluations", json={"model_ids": [model["id"]], "dataset_id": other})
    for response in api.post_batch(model, other), evaluation:
        assert words in answer(response, 422)["detail"]


@pytest.mark.parametrize(
    ("algorithm", "plain", "spelled"),
    [
        ("cart", {"min_samples_leaf": 5}, {"min_samples_leaf": 5.0, "max_depth": None, "cv_folds": None}),
        ("c50", {"trials": 2}, {"trials": 2.0, "rules": None, "confidence": None}),
        ("random_forest", {"n_trees": 3, "max_features": 2}, {"n_trees": 3.0, "max_features": 2.0}),
    ],
)
def test_null_asks_for_the_default_and_a_whole_number_may_have_a_point(
    api, dataset, algorithm, plain, spelled
):
    wanted = api.train(dataset, algorithm=algorithm, params=plain)
    model = api.train(dataset, algorithm=algorithm, params=spelled, seed=None)
    assert [model[name] for name in ("params", "seed", "checksum")] == [
        wanted[name] for name in ("params", "seed", "checksum")
    ]


def test_rows_to_score_are_read_as_generously(api, client, dataset):
    model, row = api.train(dataset, features=["income", "region"]), {"income": 1000, "region": "east"}
    assert api.predict(model, [row], explain=None, max_paths=3.0) == api.predict(model, [row])
    answer(api.post_batch(model, dataset, explain=None, keep_columns=None, format=None), 202)
    bare = client.post(f"/v1/models/{model['id']}/predictions", json=row)
    assert "Put the row in `rows`" in answer(bare, 422)["detail"]


def test_equal_class_weights_shift_nothing(api, dataset):
    def is_shifted(weights):
        started = answer(api.post_model(dataset, class_weight=weights), 202)
        return ("shifted_probabilities", "class_weight") in notice_codes(started)

    assert is_shifted({"bad": 2}) and not is_shifted({"bad": 2, "good": 2})


def test_an_unknown_dataset_is_not_found(api, dataset):
    assert api.post_model("nothing").status_code == 404
    assert api.post_model(dataset, holdout={"dataset_id": "nothing"}).status_code == 404


def test_a_feature_with_too_many_categories_is_refused(api):
    columns = {"code": [f"c{row}" for row in range(10_002)], "y": ["a", "b"] * 5001}
    assert "10,002 categories" in answer(api.post_model(columns, features=["code"]), 422)["detail"]
