"""`import_model`, against the fitted estimators themselves."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, RobustScaler, StandardScaler

from leafpath import CannotImport, Client
from leafpath.importing.conversion import convert
from tests.servers import ADMIN_KEY

NUMBERS, WORDS = ["income", "debt to income", "credit_score", "late_payments"], ["housing", "purpose"]
FEW = {"n_estimators": 4, "random_state": 0}


@pytest.fixture(scope="module")
def rows(loans):
    """Every column but `late_payments` has missing values."""
    rows = loans.rename(columns={"debt_to_income": "debt to income"})[NUMBERS + WORDS]
    is_missing = np.random.default_rng(0).random(rows.shape) < [0.1, 0.1, 0.1, 0, 0.1, 0.1]
    return rows.mask(is_missing).astype(dict.fromkeys(NUMBERS, float))


@pytest.fixture(scope="module")
def targets(loans):
    return {"two": loans["outcome"], "three": loans["term_months"] // 24, "number": loans["loan_amount"]}


def numbers(rows):
    return rows[NUMBERS]


def array(rows):
    return rows[NUMBERS].fillna(0).to_numpy()


def categories(rows):
    return rows.astype(dict.fromkeys(WORDS, "category"))


def intervals(rows):
    return rows[NUMBERS].assign(income=pd.qcut(rows["income"], 4))


def narrow(rows):
    return (rows[NUMBERS] / 7).round(3).astype("float32")


def unchanged(rows):
    return rows


def prepared(for_numbers, for_words, *later):
    branches = (make_pipeline(*for_numbers), NUMBERS[:3]), (make_pipeline(*for_words), WORDS)
    return make_pipeline(make_column_transformer(*branches), *later)


CASES = {
    "tree": (tree.DecisionTreeClassifier(random_state=0), "two", numbers),
    "forest": (ensemble.RandomForestClassifier(class_weight="balanced", **FEW), "three", numbers),
    "extra trees": (ensemble.ExtraTreesRegressor(**FEW), "number", array),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), "three", array),
    "exponential": (ensemble.GradientBoostingClassifier(loss="exponential", **FEW), "two", array),
    "huber": (ensemble.GradientBoostingRegressor(loss="huber", **FEW), "number", array),
    "histograms": (ensemble.HistGradientBoostingClassifier(max_iter=4), "three", categories),
    "intervals": (ensemble.HistGradientBoostingRegressor(max_iter=4), "number", intervals),
    "float32": (ensemble.HistGradientBoostingRegressor(max_iter=4, max_bins=31), "number", narrow),
    "search last": (
        make_pipeline(SimpleImputer(), GridSearchCV(tree.DecisionTreeRegressor(max_depth=3), {}, cv=2)),
        "number",
        numbers,
    ),
    "poisson": (ensemble.HistGradientBoostingRegressor(max_iter=4, loss="poisson"), "number", numbers),
    "one-hot": (
        prepared(
            [SimpleImputer(), StandardScaler()],
            [SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first")],
            ensemble.RandomForestClassifier(**FEW),
        ),
        "two",
        unchanged,
    ),
    "ordinal": (
        prepared(
            [RobustScaler()],
            [OrdinalEncoder(max_categories=3)],
            MinMaxScaler(),
            VarianceThreshold(0.03),
            ensemble.HistGradientBoostingRegressor(max_iter=4),
        ),
        "number",
        unchanged,
    ),
    "search": (
        GridSearchCV(
            make_pipeline(
                make_column_transformer(
                    (OneHotEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
                ),
                tree.DecisionTreeClassifier(random_state=0),
            ),
            {},
            cv=2,
        ),
        "two",
        unchanged,
    ),
    "lightgbm": (lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, **FEW), "two", categories),
    "xgboost": (xgboost.XGBClassifier(enable_categorical=True, n_jobs=1, **FEW), "three", categories),
    "xgboost missing": (xgboost.XGBRegressor(missing=0, n_jobs=1, **FEW), "number", array),
}


@pytest.mark.parametrize("case", CASES)
def test_an_imported_model_predicts_what_the_original_does(case, leafpath, rows, targets):
    estimator, target, choose = CASES[case]
    given = choose(rows)
    estimator.fit(given, targets[target])
    model = leafpath.import_model(
        estimator, rows=given if case in ("lightgbm", "one-hot", "xgboost missing") else None
    )
    scores = leafpath.predict(
        model, pd.DataFrame(given, columns=model.features) if choose is array else given
    )
    if target == "number":
        assert scores["prediction"].to_numpy() == pytest.approx(estimator.predict(given), rel=1e-6)
    else:
        found = scores[[f"probability_{name}" for name in estimator.classes_]].to_numpy()
        assert found == pytest.approx(estimator.predict_proba(given), abs=1e-6)
    if case == "one-hot":
        assert model.features == NUMBERS[:3] + WORDS and scores["rule"].str.contains("housing is rent").any()


def test_an_xgboost_estimator_that_stopped_early_keeps_its_best_rounds(leafpath, rows, targets):
    given, target = rows[NUMBERS], targets["number"]
    estimator = xgboost.XGBRegressor(learning_rate=1, early_stopping_rounds=2, n_jobs=1)
    estimator.fit(given[::2], target[::2], eval_set=[(given[1::2], target[1::2])], verbose=False)
    n_rounds = estimator.get_booster().num_boosted_rounds()
    assert leafpath.import_model(estimator).size.trees == estimator.best_iteration + 1 < n_rounds
    assert leafpath.import_model(estimator.get_booster()).size.trees == n_rounds


def test_a_scaled_threshold_is_exact_to_the_last_digit(rows, targets):
    pipeline = make_pipeline(StandardScaler(), tree.DecisionTreeRegressor(max_depth=1))
    for column in NUMBERS:
        pipeline.fit(rows[[column]].fillna(0).to_numpy() - 3, targets["number"])
        threshold = json.loads(convert(pipeline, None).file)["trees"][0]["threshold"][0]
        at, above = pipeline.predict([[threshold], [np.nextafter(threshold, np.inf)]])
        assert at != above


def test_options_rename_and_reference_data_may_reorder_the_classes(leafpath, loans, dataset):
    codes = loans["housing"].astype("category")
    inputs = np.column_stack([loans["income"], codes.cat.codes])
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1},
        lightgbm.Dataset(inputs, loans["outcome"] == "bad"),
        3,
    )
    options = {
        "classes": ["good", "bad"],
        "feature_names": ["income", "housing"],
        "categories": {"housing": list(codes.cat.categories)},
    }
    model = leafpath.import_model(booster, rows=inputs, dataset_id=dataset, target="outcome", **options)
    assert leafpath.predict(model, loans)["probability_bad"].to_numpy() == pytest.approx(
        booster.predict(inputs)
    )


def test_an_import_that_differs_is_deleted(leafpath, rows, targets):
    pipeline = prepared(
        [SimpleImputer()],
        [OneHotEncoder(handle_unknown="ignore")],
        tree.DecisionTreeRegressor(random_state=0),
    )
    pipeline.fit(rows, targets["number"])
    with pytest.raises(CannotImport, match=r"differs from the original on .* 'houseboat' was not seen"):
        leafpath.import_model(
            pipeline, rows=rows.assign(housing="houseboat", purpose="yacht"), name="differs"
        )
    assert "differs" not in [model.name for model in leafpath.list_models()]


def test_rows_may_have_other_columns_and_float32_ties_are_told(server):
    fitted = pd.DataFrame({"a": [0.1, 0.3, 0.5, 0.7, 0.9, 1.1], "b": 0}, dtype="float32")
    pipeline = make_pipeline(StandardScaler(), tree.DecisionTreeRegressor()).fit(fitted, range(6))
    ties = pd.DataFrame({"a": [0.2, 0.4, 0.6, 0.8, 1.0], "b": 0.0})
    n_rounded = np.count_nonzero(pipeline.predict(ties) != pipeline.predict(ties.astype("float32")))
    notices = []
    with Client(server.url, ADMIN_KEY, on_notice=notices.append) as api:
        model = api.import_model(pipeline, rows=ties.astype("float32").assign(other="x").iloc[:, ::-1])
        assert api.predict(model, ties)["prediction"].tolist() == pipeline.predict(ties).tolist()
        with pytest.raises(ValueError, match="no column 'b' for the original"):
            api.import_model(pipeline, rows=ties[["a"]])
        assert api.import_model(api.export_model(model, format="leafpath")).checksum == model.checksum
    [told] = [notice.message for notice in notices if notice.code == "float32_rounding"]
    assert told.startswith(f"On {n_rounded} of 5 rows")


class OwnTree(tree.DecisionTreeClassifier):
    pass


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (make_pipeline(PCA(2), tree.DecisionTreeClassifier()), r"step 'pca' \(PCA\) can't be reproduced\."),
        (
            make_pipeline(SimpleImputer(add_indicator=True), tree.DecisionTreeClassifier()),
            "'simpleimputer'.*add_indicator",
        ),
        (
            make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, **FEW)),
            "'standardscaler'.*lightgbm",
        ),
        (
            make_pipeline(
                make_column_transformer((OneHotEncoder(), [3]), ("passthrough", [3])),
                tree.DecisionTreeClassifier(),
            ),
            "both as a number and",
        ),
        (ensemble.AdaBoostClassifier(**FEW), "AdaBoostClassifier can't be imported"),
        (ensemble.GradientBoostingClassifier(init=LogisticRegression(tol=1e9), **FEW), "its `init`"),
        (OwnTree(), "OwnTree can't be imported"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(estimator, cause, rows, targets):
    with pytest.raises(CannotImport, match=cause):
        convert(estimator.fit(array(rows), targets["two"]), None)


def test_an_unfitted_estimator_is_refused():
    for estimator in (ensemble.RandomForestClassifier(), lightgbm.LGBMClassifier(), xgboost.XGBRegressor()):
        with pytest.raises(CannotImport, match="not fitted"):
            convert(estimator, None)
