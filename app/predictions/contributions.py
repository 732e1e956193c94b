"""Contributions: the exact Shapley values that say how much each feature moved a row's prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.engine.control import Control
from app.errors import InvalidInput
from app.models.model import Model
from app.models.planning.target import find_class
from app.tabular.values.labels import Scalar


class ContributionArrays(NamedTuple):
    """The contributions of several rows."""

    outputs: NDArray[np.intp]
    """For each row, the position of the explained class, or 0 for regression."""
    baselines: FloatArray
    """For each row, the baseline of that output."""
    values: FloatArray
    """The Shapley values, as [row, feature]."""


def choose_explained_class(model: Model, requested: Scalar | None) -> str | None:
    """Return the class to explain. None means each row's predicted class, or a regression's value."""
    model.check_explainable()
    if requested is None:
        return model.positive_class
    if not model.classes:
        raise InvalidInput.at("explain_class", "A regression has no classes. Leave `explain_class` out.")
    return find_class(requested, model.classes, "explain_class")


def find_contributions(
    model: Model, matrix: FloatArray, explained_class: str | None, control: Control | None = None
) -> ContributionArrays:
    """Return the contributions of encoded rows to the class that `choose_explained_class` gave."""
    if explained_class is None:
        outputs = model.predictor.predict_class(model.predictor.predict(matrix))
    else:
        outputs = np.full(len(matrix), model.classes.index(explained_class))
    explainer = model.explainer
    values = explainer.contributions(matrix, outputs, control)
    return ContributionArrays(outputs, explainer.baseline[outputs], values)


def write_contributions(model: Model, matrix: FloatArray, requested: Scalar | None) -> Iterator[bytes]:
    """Yield each row's contributions as JSON, the largest in absolute value first."""
    found = find_contributions(model, matrix, choose_explained_class(model, requested))
    for output, baseline, values in zip(*found, strict=True):
        by_size = sorted(
            zip(model.encoder.names, values.tolist(), strict=True), key=lambda each: -abs(each[1])
        )
        label = model.classes[output] if model.classes else None
        yield orjson.dumps(
            {"class": label, "scale": model.scale, "baseline": baseline.item(), "values": dict(by_size)}
        )
