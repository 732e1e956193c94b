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


class Ranking(NamedTuple):
    is_right: BoolArray
    auc: DeLongComponents


Outcomes = Ranking | FloatArray
"""What the tests need of a model, row by row. For regression, its squared errors."""


def list_outcomes(model: Model, scored: ScoredRows, viewpoint: EvaluationOptions) -> Outcomes:
    if not model.classes:
        return (scored.scores[:, 0] - scored.target) ** 2
    rows = label_rows(model, scored, viewpoint.positive_class, viewpoint.cutoff)
    return Ranking(rows.predicted == rows.actual, rows.auc_shares)


def compare_all(
    target: FloatArray, outcomes: Mapping[str, Outcomes], design: SampleDesign
) -> list[Comparison]:
    """Return each model against every one before it."""
    pairs = list(combinations(outcomes, 2))
    tests = [_test(target, outcomes[later], outcomes[earlier], design) for earlier, later in pairs]
    for figure in tests[0] if tests else ():
        differences = [each[figure] for each in tests]
        adjusted = holm(np.array([each.p_value for each in differences], np.float64))
        for difference, p_value in zip(differences, adjusted.tolist(), strict=True):
            difference.adjusted_p_value = None if difference.p_value is None else p_value
    return [
        Comparison(model_id=later, baseline_id=earlier, **found)
        for (earlier, later), found in zip(pairs, tests, strict=True)
    ]


def _test(
    target: FloatArray, model: Outcomes, baseline: Outcomes, design: SampleDesign
) -> dict[str, Difference]:
    if isinstance(model, Ranking) and isinstance(baseline, Ranking):
        return {
            "auc": _difference(
                delong_test(target.astype(np.intp), model.auc, baseline.auc, design), "delong"
            ),
            "accuracy": _difference(mcnemar_test(model.is_right, baseline.is_right, design), "mcnemar"),
        }
    return {"mse": _difference(paired_t_test(np.asarray(model), np.asarray(baseline), design), "paired_t")}


def _difference(found: Estimate, test: Literal["delong", "mcnemar", "paired_t"]) -> Difference:
    return Difference(
        difference=found.value, interval=interval(found.low, found.high), p_value=found.p_value, test=test
    )
