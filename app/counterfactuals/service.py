"""The counterfactuals of one row, under a model."""

import math
from functools import partial

import orjson

from app.counterfactuals.fields import model_field
from app.counterfactuals.schemas import CounterfactualRequest, Goal
from app.counterfactuals.search import MAX_WORK, Search
from app.counterfactuals.variables import make_variables
from app.errors import InvalidInput, Notice
from app.models.model import Model
from app.models.planning.target import find_class
from app.models.views.answer_size import AnswerSize
from app.predictions.response import write_predictions
from app.schemas import Json
from app.settings import Settings
from app.tabular.encoding.encoded import Encoded
from app.tabular.values.labels import Scalar

_MAX_PATHS = 3


def find_counterfactuals(model: Model, request: CounterfactualRequest, settings: Settings) -> bytes:
    """Return the `Counterfactuals` as JSON. Raise a 422 for a bad request, or a 413 past the work limit."""
    output, (low, high) = (
        choose_output(model, request.goal.label, "goal.class"),
        _goal_bounds(model, request.goal),
    )
    variables = make_variables(request.vary, partial(model_field, model), "vary")
    encoded = model.encoder.encode_rows([request.row])
    search = Search(model, variables, output, (low, high), request.max_changes, request.limit, MAX_WORK)

    def check(rows: list[Json]) -> list[bytes | None]:
        changed = model.encoder.encode_rows(rows)
        answers = model.predictor.predict(changed.matrix)[:, output].tolist()
        written = write_with_paths(model, changed, settings)
        return [text if low <= answer < high else None for answer, text in zip(answers, written, strict=True)]

    already_met = low <= model.predictor.predict(encoded.matrix).item(0, output) < high
    notices: list[Notice] = []
    alternatives = []
    if not already_met:
        moves = search.list_moves(request.row, notices)
        for changes, cost, prediction in search.run(request.row, encoded, moves, check, notices):
            start = orjson.dumps({"changes": changes, "cost": cost})
            alternatives.append(orjson.Fragment(b"%b,%b" % (start[:-1], prediction[1:])))
    return orjson.dumps(
        {
            "already_met": already_met,
            "complete": not notices,
            "alternatives": alternatives,
            "notices": notices,
            "vary": {each.field.name: each.describe() for each in variables},
        }
    )


def write_with_paths(model: Model, alternatives: Encoded, settings: Settings) -> list[bytes]:
    """Return each alternative's `Prediction` as JSON."""
    return write_predictions(model, alternatives, _MAX_PATHS, settings, AnswerSize(settings, "Lower `limit`"))


def choose_output(model: Model, label: Scalar | None, where: str) -> int:
    """Return the column of scores for a class, by default the positive one, or 0 for a regression."""
    if not model.classes:
        if label is not None:
            raise InvalidInput.at(where, f"A regression has no classes. Leave `{where}` out.")
        return 0
    if label is None and model.positive_class is None:
        raise InvalidInput.at(where, f"The model has no positive class, so name one in `{where}`.")
    return model.classes.index(
        find_class(str(model.positive_class) if label is None else label, model.classes, where)
    )


def _goal_bounds(model: Model, goal: Goal) -> tuple[float, float]:
    for name, bound in (("below", goal.below), ("from", goal.at_least)):
        if model.classes and bound is not None and not 0 <= bound <= 1:
            raise InvalidInput.at(f"goal.{name}", "Give a probability from 0 to 1, not a percentage.")
    return (
        -math.inf if goal.at_least is None else goal.at_least,
        math.inf if goal.below is None else goal.below,
    )
