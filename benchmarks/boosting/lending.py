"""Compare the models that a lender can keep monotone, by cross-validation in five folds.

python -m benchmarks.boosting.lending
"""

import io
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from app.demo.loans import loans_csv
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.additive import AdditivePredictor
from app.engine.inference.predictor import Predictor
from app.engine.learners.forest.fit import ForestConfig, fit_forest
from benchmarks.boosting.learners import fit_ensemble, training_set
from benchmarks.boosting.tables import PUBLIC, encode
from benchmarks.harness import THREADS
from benchmarks.loan_book import NOT_FEATURES, loan_book
from benchmarks.shapes import TARGET, Shape

_N_FOLDS = 5


def _public(name: str) -> pd.DataFrame:
    shape = PUBLIC[name]()
    return pd.concat([shape.train, shape.test]).sort_index()


def _demo() -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(loans_csv())).drop(columns="loan_id")
    return table.assign(**{TARGET: table.pop("outcome") == "bad"})


def _loan_book() -> pd.DataFrame:
    table = loan_book(40_000).drop(columns=NOT_FEATURES)
    return table.assign(**{TARGET: table[TARGET] == "bad"})


# Each table, with the features that raise the risk and those that lower it.
_TABLES: dict[str, tuple[Callable[[], pd.DataFrame], str, str]] = {
    "hmeq": (lambda: _public("hmeq"), "DEBTINC DELINQ DEROG NINQ", "CLAGE YOJ"),
    "taiwan_credit": (
        lambda: _public("taiwan_credit"),
        "PAY_0 PAY_2 PAY_3 PAY_4 PAY_5 PAY_6",
        "LIMIT_BAL PAY_AMT1 PAY_AMT2 PAY_AMT3 PAY_AMT4 PAY_AMT5 PAY_AMT6",
    ),
    "demo": (_demo, "debt_to_income late_payments loan_amount", "credit_score income years_employed"),
    "loan_book": (
        _loan_book,
        "amount interest_rate debt_to_income revolving_usage late_payments inquiries",
        "credit_score income",
    ),
}


def _forest(train: TrainingSet, rows: np.ndarray) -> tuple[np.ndarray, int]:
    trees = fit_forest(train, ForestConfig(), 0, Control(THREADS)).trees
    return Predictor(trees, train.n_categories).predict(rows)[:, 1], trees.n_nodes


def _boosting(train: TrainingSet, rows: np.ndarray, **params: int) -> tuple[np.ndarray, int]:
    ensemble = fit_ensemble(train, **params)
    return AdditivePredictor(ensemble, train.n_categories).predict(rows)[:, 1], ensemble.trees.n_nodes


# Each returns the rows' chances of going bad, and the model's number of nodes.
_MODELS: dict[str, Callable[[TrainingSet, np.ndarray], tuple[np.ndarray, int]]] = {
    "Forest, unconstrained": lambda train, rows: _forest(replace(train, monotone=None), rows),
    "Boosting, unconstrained": lambda train, rows: _boosting(replace(train, monotone=None), rows),
    "Monotone forest": _forest,
    "Monotone boosting": _boosting,
    "Monotone scorecard": lambda train, rows: _boosting(train, rows, max_depth=1),
}


def _constrained(table: pd.DataFrame, raising: str, lowering: str) -> TrainingSet:
    features = table.columns.drop(TARGET)
    monotone = np.zeros(len(features), np.int32)
    for names, direction in (raising, 1), (lowering, -1):
        monotone[[features.get_loc(name) for name in names.split()]] = direction
    return replace(training_set(encode(Shape(table, table[:0], "auc"))[0]), monotone=monotone)


def main() -> None:
    print(
        "| Data | Model | AUC | Log loss | Worst decile: predicted | Observed | Nodes |\n" + "|---" * 7 + "|"
    )
    for name, (read, raising, lowering) in _TABLES.items():
        data = _constrained(read(), raising, lowering)
        folds = np.arange(data.n_rows) % _N_FOLDS
        for model, fit_and_score in _MODELS.items():
            risks, n_nodes = np.empty(data.n_rows), np.empty(_N_FOLDS)
            for fold in range(_N_FOLDS):
                is_held = folds == fold
                risks[is_held], n_nodes[fold] = fit_and_score(data.subset(~is_held), data.matrix(is_held))
            worst = np.argsort(risks)[-data.n_rows // 10 :]
            print(
                f"| {name} | {model} | {roc_auc_score(data.target, risks):.4f} "
                f"| {log_loss(data.target, risks):.4f} | {risks[worst].mean():.3f} "
                f"| {data.target[worst].mean():.3f} | {n_nodes.mean():,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
