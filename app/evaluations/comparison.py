"""Paired tests between models that scored the same rows."""

from collections.abc import Mapping
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.significance import (
    DeLongComponents,
    Estimate,
    SampleDesign,
    delong_test,
    holm,
    mcnemar_test,
    paired_t_test,
)
from app.evaluations.reports import EvaluationOptions
from app.evaluations.schemas import Comparison, Difference
from app.models.metrics import label_rows
from app.models.model import Model
from app.models.reference_data import ScoredRows
from app.models.results import interval


class ClassificationRowResults(NamedTuple):
    """Whether a classifier predicts each row correctly, and each row's part in its AUC."""

    is_correct: BoolArray
    auc: DeLongComponents


RowResults = ClassificationRowResults | FloatArray
"""What the paired tests need of a model, row by row. For regression, these are its squared errors."""


def compute_row_results(model: Model, scored: ScoredRows, options: EvaluationOptions) -> RowResults:
    if not model.classes:
        return (scored.scores[:, 0] - scored.target) ** 2
    rows = label_rows(model, scored, options.positive_class, options.cutoff)
    return ClassificationRowResults(rows.predicted == rows.actual, rows.delong_components)


def compare_all(
    target: FloatArray, row_results: Mapping[str, RowResults], design: SampleDesign
) -> list[Comparison]:
    """Compare each model with every earlier one, and adjust each metric's p-values by Holm's method."""
    pairs = list(combinations(row_results, 2))
    tests = [_test_pair(target, row_results[later], row_results[earlier], design) for earlier, later in pairs]
    for metric in tests[0] if tests else ():
        differences = [each[metric] for each in tests]
        adjusted = holm(np.array([each.p_value for each in differences], np.float64))
        for difference, p_value in zip(differences, adjusted.tolist(), strict=True):
            difference.adjusted_p_value = None if difference.p_value is None else p_value
    return [
        Comparison(model_id=later, baseline_id=earlier, **found)
        for (earlier, later), found in zip(pairs, tests, strict=True)
    ]


def _test_pair(
    target: FloatArray, model: RowResults, baseline: RowResults, design: SampleDesign
) -> dict[str, Difference]:
    if isinstance(model, ClassificationRowResults) and isinstance(baseline, ClassificationRowResults):
        return {
            "auc": _difference(
                delong_test(target.astype(np.intp), model.auc, baseline.auc, design), "delong"
            ),
            "accuracy": _difference(mcnemar_test(model.is_correct, baseline.is_correct, design), "mcnemar"),
        }
    return {"mse": _difference(paired_t_test(np.asarray(model), np.asarray(baseline), design), "paired_t")}


def _difference(found: Estimate, test: Literal["delong", "mcnemar", "paired_t"]) -> Difference:
    return Difference(
        difference=found.value, interval=interval(found.low, found.high), p_value=found.p_value, test=test
    )
