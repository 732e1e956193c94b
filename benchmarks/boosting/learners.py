"""One way to call each library. A fit includes binning, and returns the function that predicts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.additive import AdditivePredictor
from app.engine.learners.boosting.config import default_config
from app.engine.learners.boosting.fit import fit_boosting
from app.engine.tree.ensemble import Ensemble
from benchmarks.boosting.tables import Table
from benchmarks.harness import OURS, THREADS

Predict = Callable[[np.ndarray], np.ndarray]

TREES, LEAVES, RATE, LEAF_ROWS, L2 = 100, 31, 0.1, 20, 1.0


def training_set(table: Table) -> TrainingSet:
    columns = [
        np.nan_to_num(values, nan=-1).astype(np.int32) if count else values
        for values, count in zip(table.x.T, table.n_categories, strict=True)
    ]
    weights = np.ones(len(table.y)) if table.weights is None else table.weights
    return TrainingSet(columns, table.n_categories, table.y, table.n_classes, weights)


def fit_ensemble(data: TrainingSet, **params: Any) -> Ensemble:
    config = default_config(data.n_rows, data.n_features, data.n_classes, **params)
    return fit_boosting(data, config, 0, Control(THREADS)).ensemble


def predictor(ensemble: Ensemble, table: Table) -> Predict:
    return lambda x: AdditivePredictor(ensemble, table.n_categories).predict(np.ascontiguousarray(x))


def leafpath(table: Table, **params: Any) -> Predict:
    return predictor(fit_ensemble(training_set(table), **params), table)


def lightgbm(table: Table, **params: Any) -> Predict:
    import lightgbm

    objective = {0: "regression", 2: "binary"}.get(table.n_classes, "multiclass")
    params |= {"objective": objective, "num_threads": THREADS, "verbose": -1}
    params |= {"num_class": table.n_classes} if table.n_classes > 2 else {}
    categorical = np.flatnonzero(table.n_categories).tolist()
    data = lightgbm.Dataset(table.x, table.y, weight=table.weights, categorical_feature=categorical)
    return lightgbm.train(params, data, TREES).predict


def xgboost(table: Table, **params: Any) -> Predict:
    import xgboost

    objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(table.n_classes, "multi:softprob")
    params |= {"objective": objective, "nthread": THREADS}
    params |= {"num_class": table.n_classes} if table.n_classes > 2 else {}
    kinds = ["c" if count else "q" for count in table.n_categories]
    data = xgboost.QuantileDMatrix(
        table.x, table.y, weight=table.weights, feature_types=kinds, enable_categorical=True, nthread=THREADS
    )
    return xgboost.train(params, data, TREES).inplace_predict


def catboost(table: Table) -> Predict:
    import catboost
    import pandas as pd

    categorical = np.flatnonzero(table.n_categories).tolist()

    def frame(x: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(x).fillna(dict.fromkeys(categorical, -1)).astype(dict.fromkeys(categorical, int))

    learner = catboost.CatBoostClassifier if table.n_classes else catboost.CatBoostRegressor
    model = learner(cat_features=categorical, thread_count=THREADS, verbose=0, allow_writing_files=False)
    model.fit(frame(table.x), table.y)
    return lambda x: (model.predict_proba if table.n_classes else model.predict)(frame(x))


_LEAFPATH = {"n_trees": TREES, "max_leaves": LEAVES, "learning_rate": RATE, "min_samples_leaf": LEAF_ROWS}
_LEAFPATH |= {"l2": L2, "sample_fraction": 1.0, "random_strength": 0.0, "max_bins": 255}
_LIGHTGBM = {"num_leaves": LEAVES, "learning_rate": RATE, "min_data_in_leaf": LEAF_ROWS, "lambda_l2": L2}
_XGBOOST = {"max_leaves": LEAVES, "eta": RATE, "lambda": L2, "grow_policy": "lossguide", "max_depth": 0}

AT_EQUAL_SETTINGS: dict[str, Callable[[Table], Predict]] = {
    OURS: lambda table: leafpath(table, **_LEAFPATH, max_features=table.x.shape[1]),
    "LightGBM": lambda table: lightgbm(table, **_LIGHTGBM),
    "LightGBM quantised": lambda table: lightgbm(table, **_LIGHTGBM, use_quantized_grad=True),
    "XGBoost": lambda table: xgboost(table, **_XGBOOST),
}
AT_DEFAULTS: dict[str, Callable[[Table], Predict]] = {
    OURS: leafpath,
    "LightGBM": lightgbm,
    "XGBoost": xgboost,
    "CatBoost": catboost,
}


def measure(predict: Predict, test: Table) -> tuple[str, float]:
    """Return the name of the table's measure, and its value."""
    scores = predict(test.x).reshape(len(test.y), -1)
    if test.n_classes == 2:
        return "AUC", roc_auc_score(test.y, scores[:, -1], sample_weight=test.weights)
    if test.n_classes:
        return "Accuracy", np.mean(scores.argmax(axis=1) == test.y)
    return "RMSE", np.sqrt(np.mean(np.square(scores[:, 0] - test.y)))
