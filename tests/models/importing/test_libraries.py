"""Imported models against the libraries that trained them: scores, leaves and Shapley values."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier

from app.errors import InvalidInput
from app.models.importing.conversion import with_class_order
from tests.models.importing.sources import (
    HOMES,
    OLD_FILES,
    as_columns,
    encode,
    example_trees,
    load,
    make_loans,
    make_target,
    predict,
    with_edge_rows,
)

FRAME, SIGNAL = make_loans()
CODES = FRAME.assign(home=FRAME["home"].cat.codes.replace(-1, np.nan), term=FRAME["term"].cat.codes).astype(
    float
)


def fit_lightgbm(n_classes=2, frame=FRAME, categorical="auto", **params):
    defaults = {"objective": "binary", "num_leaves": 8, "min_data_per_group": 5, "min_data_in_leaf": 5}
    rows = lightgbm.Dataset(
        frame,
        make_target(SIGNAL, n_classes),
        categorical_feature=categorical,
        group=params.pop("group", None),
    )
    return lightgbm.train(defaults | {"verbose": -1, "num_threads": 1} | params, rows, 6)


def fit_xgboost(n_classes=2, frame=FRAME, types=None, missing=np.nan, **params):
    target = make_target(SIGNAL, n_classes)
    rows = xgboost.DMatrix(
        frame, target, enable_categorical=True, feature_types=types, missing=missing, nthread=1
    )
    if params.get("objective") == "survival:aft":
        rows.set_info(label_lower_bound=target, label_upper_bound=target)
    return xgboost.train({"objective": "binary:logistic", "max_depth": 3, "nthread": 1} | params, rows, 6)


def assert_same_scores(model, frame, expected):
    expected = as_columns(expected)
    assert_allclose(predict(model, frame)[:, -expected.shape[1] :], expected, rtol=1e-6, atol=1e-6)


def assert_same_contributions(model, frame, expected, factor=1):
    """`expected` is [row, output, feature], with the baseline last."""
    expected = np.reshape(expected, (len(frame), -1, frame.shape[1] + 1)) * factor
    first = max(len(model.classes), 1) - expected.shape[1]
    for output in range(expected.shape[1]):
        found = model.explainer.contributions(encode(model, frame), np.full(len(frame), first + output))
        assert_allclose(found, expected[:, output, :-1], atol=2e-6)
        assert_allclose(model.explainer.baseline[first + output], expected[0, output, -1], atol=2e-6)


def read_thresholds(text):
    lines = [line.partition("=") for line in text.splitlines()]
    features, thresholds = (
        " ".join(value for name, _, value in lines if name == wanted).split()
        for wanted in ("split_feature", "threshold")
    )
    return [(FRAME.columns[int(at)], float(each)) for at, each in zip(features, thresholds, strict=True)]


@pytest.mark.parametrize(
    ("n_classes", "params", "factor"),
    [
        (2, {}, 1),
        (2, {"sigmoid": 0.7}, 0.7),
        (2, {"objective": "cross_entropy"}, 1),
        (2, {"use_missing": False}, 1),
        (2, {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}, 1),
        (2, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}, 1 / 6),
        (2, {"min_data_in_leaf": 300}, 1),
        (2, {"objective": "lambdarank", "group": [200, 200]}, 1),
        (2, {"objective": "rank_xendcg", "group": [200, 200]}, 1),
        (3, {"objective": "multiclass", "num_class": 3}, 1),
        (3, {"objective": "multiclass", "num_class": 3, "boosting": "rf", "feature_fraction": 0.6}, 1 / 6),
        *(
            (0, {"objective": name}, 1)
            for name in ("l2", "l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie")
        ),
    ],
    ids=str,
)
def test_lightgbm_is_reproduced_on_and_beside_every_threshold(n_classes, params, factor):
    booster = fit_lightgbm(n_classes, **params)
    text = booster.model_to_string()
    model, frame = load(text), with_edge_rows(FRAME, read_thresholds(text))
    frame["home"] = frame["home"].cat.add_categories("boat").mask(frame.index % 11 == 0, "boat")
    assert_same_scores(model, frame, booster.predict(frame, num_threads=1))
    assert_same_contributions(
        model, frame[::9], booster.predict(frame[::9], pred_contrib=True, num_threads=1), factor
    )


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (2, {}),
        (2, {"objective": "reg:logistic", "max_cat_to_onehot": 10}),
        (2, {"booster": "dart", "rate_drop": 0.5}),
        (2, {"num_parallel_tree": 3, "subsample": 0.6}),
        (2, {"gamma": 1e6}),
        (3, {"objective": "multi:softprob", "num_class": 3}),
        (3, {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "base_score": 0.3}),
        (0, {"objective": "reg:quantileerror", "quantile_alpha": 0.3}),
        *((2, {"objective": f"rank:{name}"}) for name in ("pairwise", "ndcg", "map")),
        *((0, {"objective": name}) for name in ("count:poisson", "survival:cox", "survival:aft")),
        *(
            (0, {"objective": f"reg:{name}"})
            for name in (
                "squarederror",
                "squaredlogerror",
                "pseudohubererror",
                "absoluteerror",
                "gamma",
                "tweedie",
            )
        ),
    ],
    ids=str,
)
def test_xgboost_is_reproduced_on_and_beside_every_threshold(n_classes, params):
    booster = fit_xgboost(n_classes, **params)
    text = booster.save_raw("json")
    stored = json.loads(text)["learner"]["gradient_booster"]
    thresholds = [
        (FRAME.columns[at], each)
        for tree in stored.get("gbtree", stored)["model"]["trees"]
        for at, each, left in zip(
            tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
        )
        if left > 0
    ]
    model, frame = load(text), with_edge_rows(FRAME, thresholds)
    assert_same_scores(
        model, frame, booster.predict(xgboost.DMatrix(frame, enable_categorical=True, nthread=1))
    )
    some = xgboost.DMatrix(frame[::9], enable_categorical=True, nthread=1)
    assert_same_contributions(model, frame[::9], booster.predict(some, pred_contribs=True))
    assert np.array_equal(predict(load(booster.save_raw("ubj")), FRAME), predict(model, FRAME))


def test_xgboost_objectives_that_give_no_probabilities_get_them_from_their_margins():
    rows = xgboost.DMatrix(FRAME, enable_categorical=True)
    for n_classes, params in (
        (2, {"objective": "binary:logitraw"}),
        (3, {"objective": "multi:softmax", "num_class": 3}),
    ):
        booster = fit_xgboost(n_classes, **params)
        margins = as_columns(booster.predict(rows, output_margin=True))
        odds = np.exp(np.column_stack([np.zeros((len(FRAME), 3 - n_classes)), margins]))
        assert_same_scores(load(booster.save_raw()), FRAME, odds / odds.sum(axis=1, keepdims=True))


def test_nodes_that_xgboost_pruned_are_dropped():
    booster = fit_xgboost(frame=CODES, tree_method="exact", gamma=4, max_depth=5)
    trees = json.loads(text := booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert load(text).trees.n_nodes < sum(len(tree["left_children"]) for tree in trees)
    assert_same_scores(load(text), CODES, booster.predict(xgboost.DMatrix(CODES)))


def test_early_stopping_keeps_the_rounds_that_the_source_predicts_with(tmp_path):
    target, path = make_target(SIGNAL, 3), tmp_path / "model.json"
    source = xgboost.XGBClassifier(
        learning_rate=1, num_parallel_tree=2, early_stopping_rounds=3, enable_categorical=True, n_jobs=1
    ).fit(FRAME[:200], target[:200], eval_set=[(FRAME[200:], target[200:])], verbose=False)
    source.save_model(path)
    best, whole = source.predict_proba(FRAME), source.get_booster().inplace_predict(FRAME)
    assert np.abs(best - whole).max() > 0.01
    assert_same_scores(load(path.read_bytes()), FRAME, best)
    assert_same_scores(load(source.get_booster().save_raw()), FRAME, whole)
    assert_same_scores(
        load(source.get_booster().save_raw(), n_iterations=source.best_iteration + 1), FRAME, best
    )

    booster = fit_lightgbm(boosting="rf", feature_fraction=0.6)
    assert_same_scores(
        load(booster.model_to_string(), n_iterations=2), FRAME, booster.predict(FRAME, num_iteration=2)
    )


def test_codes_without_names_go_where_the_source_sends_them():
    frame = pd.concat([CODES, CODES.assign(home=9.0), CODES.assign(home=-1.0), CODES.assign(term=np.nan)])
    lgb = fit_lightgbm(frame=CODES.to_numpy(), categorical=[1, 3])
    xgb = fit_xgboost(frame=CODES.to_numpy(), types=["q", "c", "q", "c", "q"])
    for content, score in (lgb.model_to_string(), lgb.predict), (xgb.save_raw(), xgb.inplace_predict):
        model = load(content, feature_names=list(FRAME))
        assert_same_scores(model, frame, score(frame.to_numpy()))
        with pytest.raises(InvalidInput, match="only by their codes"):
            predict(model, FRAME)
        named = load(content, feature_names=list(FRAME), categories={"home": HOMES, "term": [36, 12, 2]})
        assert_same_scores(named, FRAME, score(CODES.to_numpy()))


@pytest.mark.parametrize("missing", [-999, 0])
def test_the_number_that_xgboost_took_for_missing(missing):
    codes = CODES.fillna(missing)
    booster = fit_xgboost(frame=codes.to_numpy(), types=["q", "c", "q", "c", "q"], missing=missing)
    expected = booster.inplace_predict(codes.to_numpy(), missing=missing)
    assert_same_scores(load(booster.save_raw(), missing=missing), codes, expected)
    assert np.abs(predict(load(booster.save_raw()), codes)[:, 1] - expected).max() > 0.01


def test_categories_that_the_source_split_as_numbers():
    ordered = FRAME.assign(home=FRAME["home"].cat.as_ordered(), constant=pd.Categorical(["x"] * len(FRAME)))
    booster = fit_lightgbm(frame=ordered)
    assert_same_scores(load(booster.model_to_string()), ordered, booster.predict(ordered))
    booster = fit_xgboost(frame=CODES)
    model = load(booster.save_raw(), categories={"home": HOMES, "term": [36, 12, 2]})
    assert_same_scores(model, FRAME, booster.inplace_predict(CODES))


def test_pandas_categories_that_could_be_of_two_features_must_be_assigned():
    frame = FRAME.assign(home=CODES["term"].to_numpy()[::-1])
    booster = fit_lightgbm(frame=frame, categorical=["home", "term"])
    with pytest.raises(InvalidInput, match="'home' or 'term'"):
        load(booster.model_to_string())
    assert_same_scores(
        load(booster.model_to_string(), categories={"term": [36, 12, 2]}), frame, booster.predict(frame)
    )


def test_categories_that_would_be_confused_must_be_renamed():
    def rename(*names):
        return FRAME.assign(term=FRAME["term"].cat.rename_categories(names))

    renamed, names = rename("x", "y", "z"), {"term": ["x", "y", "z"]}
    for alike in ([1, "1", "z"], ["q", "q ", "z"], ["True", "true", "z"]):
        booster = fit_lightgbm(frame=rename(*alike))
        with pytest.raises(InvalidInput, match="the same to Leafpath"):
            load(booster.model_to_string())
        assert_same_scores(
            load(booster.model_to_string(), categories=names), renamed, booster.predict(rename(*alike))
        )
    content = fit_xgboost(frame=rename("éa", "bc", "d")).save_raw()  # it stores "é", "ab" and "c"
    with pytest.raises(InvalidInput, match="outside ASCII"):
        load(content)
    assert_same_scores(load(content, categories=names), renamed, fit_xgboost().inplace_predict(FRAME))


def test_names_that_lightgbm_rewrote_are_taken_from_the_reference_data():
    text = fit_lightgbm().model_to_string()
    assert load(text).encoder.names[0] == "monthly_income"
    assert load(text, columns=list(FRAME)).encoder.names == list(FRAME)
    with pytest.raises(InvalidInput, match="could be"):
        load(text, columns=[*FRAME, "monthly_income"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_names": list(FRAME)[::-1]}, "file's order"),
        ({"feature_names": ["a"]}, "has 5 features"),
        ({"feature_names": ["a", "A", "b", "c", "d"]}, "the same to Leafpath"),
        ({"categories": {"term": [2, 12, 36]}}, "keep their number and order"),
        ({"categories": {"tern": [36, 12, 2]}}, "Did you mean 'term'"),
        ({"classes": ["a", "b", "c"]}, "has 2 classes"),
        ({"classes": [1, "1"]}, "the same to Leafpath"),
        ({"positive_class": "bad"}, "no class 'bad'"),
        ({"n_iterations": 7}, "only 6 rounds"),
    ],
)
def test_options_that_contradict_the_file_are_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        load(fit_lightgbm().model_to_string(), **options)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: fit_lightgbm(linear_tree=True), "linear leaves"),
        (lambda: fit_lightgbm(zero_as_missing=True), "zero_as_missing"),
        (lambda: fit_lightgbm(0, objective="l2", reg_sqrt=True), "reg_sqrt"),
        (lambda: fit_lightgbm(3, objective="multiclassova", num_class=3), "'multiclassova'"),
        (lambda: fit_lightgbm(objective="cross_entropy_lambda"), "'cross_entropy_lambda'"),
        (lambda: fit_lightgbm(objective=lambda raw, _: (raw - SIGNAL, raw * 0 + 1)), "'custom'"),
        (lambda: fit_xgboost(objective="binary:hinge"), "'binary:hinge'"),
        (lambda: fit_xgboost(frame=CODES, booster="gblinear", max_depth=None), "'gblinear'"),
        (lambda: fit_xgboost(0, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), "several targets"),
        (
            lambda: fit_xgboost(
                3, CODES, objective="multi:softprob", num_class=3, multi_strategy="multi_output_tree"
            ),
            "vector leaves",
        ),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(make, name):
    booster = make()
    with pytest.raises(InvalidInput, match=name):
        load(booster.save_raw() if isinstance(booster, xgboost.Booster) else booster.model_to_string())


@pytest.mark.parametrize("name", [name for name in OLD_FILES.namelist() if not name.endswith(".scores")])
def test_files_of_older_releases_give_the_scores_that_those_releases_gave(name):
    recorded = json.loads(OLD_FILES.read(f"{name}.scores"))
    model = load(OLD_FILES.read(name), **recorded["options"])
    assert_same_scores(model, pd.DataFrame(recorded["rows"], dtype=object), recorded["scores"])


@pytest.mark.parametrize("estimator", [RandomForestClassifier, ExtraTreesRegressor])
def test_a_list_of_trees_carries_a_scikit_learn_forest(estimator):
    is_classifier = estimator is RandomForestClassifier
    forest = estimator(4, max_depth=4, random_state=0).fit(CODES, make_target(SIGNAL, 3 * is_classifier))
    trees = [each.tree_ for each in forest.estimators_]
    document = {
        "format": "leafpath-trees",
        "version": 1,
        "aggregation": "mean",
        "comparison": "<=",
        "precision": "float32",
        "features": [{"name": name} for name in CODES],
        "classes": ["low", "mid", "high"] if is_classifier else None,
        "trees": [
            {
                name: getattr(tree, name).tolist()
                for name in ("children_left", "children_right", "feature", "impurity")
            }
            | {"threshold": [None if np.isinf(each) else each for each in tree.threshold]}
            | {"missing_left": tree.missing_go_to_left.tolist(), "value": tree.value[:, 0].tolist()}
            | {"weight": tree.weighted_n_node_samples.tolist()}
            for tree in trees
        ],
    }
    thresholds = [
        (CODES.columns[at], each)
        for tree in trees
        for at, each in zip(tree.feature, tree.threshold, strict=True)
        if at >= 0
    ]
    frame = with_edge_rows(CODES, thresholds)
    assert_same_scores(
        load(document), frame, (forest.predict_proba if is_classifier else forest.predict)(frame)
    )


def test_the_documented_list_of_trees():
    rows = pd.DataFrame(
        {"income": [30000, 30000, 30001, None, 5], "home": ["own", "rent", "own", "own", "boat"]}
    )
    raw = -1.5 + np.array([0.1, 0.9, -0.4, 0.1, 0.9])
    assert_same_scores(load(example_trees()), rows, 1 / (1 + np.exp(-raw)))


def test_the_positive_class_is_1_or_else_the_rarer():
    text = fit_lightgbm().model_to_string()
    common_is_1 = example_trees() | {"base_score": [2]}
    assert load(text, classes=["good", "bad"]).positive_class == "bad"
    assert load(common_is_1, classes=["rare", "common"]).positive_class == "rare"
    assert load(common_is_1, classes=[0, 1]).positive_class == "1"
    assert load(text, positive_class=0).positive_class == "0"


@pytest.mark.parametrize("classes", [["z", "a"], ["m", "z", "a"]])
def test_reordering_the_classes_keeps_the_probability_of_each(classes):
    params = {"objective": "multi:softprob", "num_class": 3} if len(classes) > 2 else {}
    model = load(fit_xgboost(len(classes), **params).save_raw(), classes=classes)
    reordered = predict(with_class_order(model, sorted(classes)), FRAME)
    assert_allclose(reordered, predict(model, FRAME)[:, np.argsort(classes)], atol=1e-12)
