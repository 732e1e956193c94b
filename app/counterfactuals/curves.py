"""A model's answer over the whole range of one feature: for one row, and on average."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from app.counterfactuals.fields import VariedField, model_field
from app.counterfactuals.schemas import MeanMethod
from app.counterfactuals.search import random_fill_notices
from app.counterfactuals.training_rows import NoTrainingRows, TrainingRows
from app.engine.arrays import FloatArray
from app.engine.explain.counterfactual.candidates import Step, list_candidates
from app.engine.explain.counterfactual.dependence import mean_over_branches, mean_over_rows
from app.engine.explain.counterfactual.terms import terms_of_all_outputs
from app.errors import Conflict, Notice, TooLarge
from app.models.model import Model
from app.schemas import Json
from app.tabular.values.dates import FIRST_DAY, LAST_DAY
from app.tabular.values.labels import quoted

MAX_CURVE_CELLS = 5_000_000
"""The limit on a curve's intervals, times the numbers of each: about one per feature and per class."""
# The mean is over fewer rows if each takes more than its share of this many steps, of a few nanoseconds each.
_MAX_MEAN_WORK, _STEPS_PER_TREE = 200_000_000, 50
_SECONDS_PER_DAY = 86_400


class Cells(NamedTuple):
    """A field's categories, or the intervals between its thresholds."""

    field: VariedField
    values: FloatArray
    """An encoded value in each."""
    starts: FloatArray
    """Where each interval starts. It is empty for categories."""

    def rows_like(self, row: Mapping[str, Any]) -> list[Json]:
        """Return a copy of the row for each cell, with that cell's value, and a last one with null."""
        name, display = self.field.name_in(row), self.field.feature.display
        return [{**row, name: display(value)} for value in [*self.values.tolist(), math.nan]]

    def segments(self, answers: Sequence[Json]) -> list[Json]:
        """Return the cells with their answers, merging alike categories, and alike adjacent intervals."""
        feature = self.field.feature
        if feature.kind == "categorical":
            groups: dict[str, Json] = {}
            for value, answer in zip(self.values.tolist(), answers, strict=True):
                groups.setdefault(repr(answer), {"values": [], **answer})["values"].append(
                    feature.display(value)
                )
            return list(groups.values())
        firsts = [0, *(index for index in range(1, len(answers)) if answers[index] != answers[index - 1])]
        starts = self.starts[firsts[1:]]
        if feature.kind == "date":  # a threshold just past midnight must not read as that midnight
            starts = np.ceil(starts * _SECONDS_PER_DAY) / _SECONDS_PER_DAY
        ends = [None, *map(feature.display, starts.tolist()), None]
        return [{"from": ends[i], "below": ends[i + 1], **answers[first]} for i, first in enumerate(firsts)]


def list_cells(model: Model, field: VariedField) -> Cells:
    """Return the cells within which the answer is constant, or raise a 413 if they are too many to score."""
    edges, is_categorical = field.edges, field.source.kind == "categorical"
    n_cells = len(field.feature.categories) + len(edges)
    if (
        n_cells * (len(model.encoder.names) + 5 * len(model.classes) + model.trees.n_trees // 20)
        > MAX_CURVE_CELLS
    ):
        raise TooLarge(
            f"The model tells apart {n_cells:,} values of {quoted(field.name)}, too many for a curve "
            "of a model of this size. Train a smaller one."
        )
    if is_categorical:
        if not len(categories := field.known_categories()):
            raise Conflict(f"No training row had a value for {quoted(field.name)}, so it has no curve.")
        return Cells(field, categories, np.empty(0))
    first, last = (edges.item(0), edges.item(-1)) if len(edges) else (0.0, 0.0)
    low, high = min(first - 1, math.nextafter(first, -math.inf)), last + 1
    if field.source.kind == "date":
        low, high = max(low, FIRST_DAY), min(high, LAST_DAY)
    values = list_candidates(edges, low, high, Step.of(1.0), may_refine=True)
    values = values[np.isfinite(values) & ~np.isin(values, field.codes)]
    intervals, firsts = np.unique(edges.searchsorted(values, "right"), return_index=True)
    return Cells(field, values[firsts], np.append(-math.inf, edges)[intervals])


def what_if(model: Model, row: Mapping[str, Any], name: str) -> Json:
    """Return the fields of a `WhatIf`. Each answer is scored through the encoder, as a prediction is."""
    cells = list_cells(model, model_field(model, name, "feature"))
    name, encoded = cells.field.name, model.encoder.encode_rows([row])
    changed = model.encoder.encode_rows(cells.rows_like(row))
    *answers, missing = _describe(model, model.predictor.predict(changed.matrix))
    return {
        "feature": name,
        "value": cells.field.read(row)[1],
        "segments": cells.segments(answers),
        "missing": missing,
        "notices": [each for each in random_fill_notices(encoded) if each.field != name],
    }


def partial_dependence(
    model: Model, name: str, method: MeanMethod | None, read_rows: Callable[[], TrainingRows]
) -> Json:
    """Return the fields of a `PartialDependence`, or raise a 409 if the method can't be used."""
    cells = list_cells(model, model_field(model, name, "feature"))
    ensemble, name, values = model.ensemble, cells.field.name, cells.field.prepare(cells.values)
    position = model.encoder.names.index(name)
    terms, rows, notices = terms_of_all_outputs(ensemble, model.predictor), None, []
    try:
        rows = None if method == "tree_weights" else read_rows()
    except NoTrainingRows as why:
        if method == "rows" or ensemble.is_rule_set:
            raise Conflict(
                f"{why} {'A rule set' if ensemble.is_rule_set else 'This method'} needs them."
            ) from None
        notices.append(
            Notice("no_training_rows", None, f"{why} So the mean is taken from the trees' weights.")
        )
    if rows is not None:
        work_per_row = model.trees.n_trees * _STEPS_PER_TREE + len(values) * len(terms.base) * 5
        rows = rows.first(max(_MAX_MEAN_WORK // work_per_row, 1))
        scores = mean_over_rows(ensemble, terms, rows.matrix, rows.weights, position, values)
    elif ensemble.is_rule_set:
        raise Conflict("A rule set's rules overlap, so their weights give no mean. Leave `method` out.")
    else:
        scores = mean_over_branches(ensemble, terms, len(model.encoder.names), position, values)
    return {
        "feature": name,
        "method": "tree_weights" if rows is None else "rows",
        "rows": None if rows is None else len(rows.matrix),
        "segments": cells.segments(_describe(model, scores)),
        "notices": notices,
    }


def _describe(model: Model, scores: FloatArray) -> list[Json]:
    if not model.classes:
        return [{"prediction": value} for value in scores[:, 0].tolist()]
    labels = model.predictor.predict_class(scores).tolist()
    return [
        {"prediction": model.classes[label], "probabilities": dict(zip(model.classes, each, strict=True))}
        for label, each in zip(labels, scores.tolist(), strict=True)
    ]
