"""How much each feature moved a row's prediction: exact Shapley values."""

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


class Contributions(NamedTuple):
    outputs: NDArray[np.intp]  # per row: the class that is explained, or 0 for regression
    baselines: FloatArray  # per row
    values: FloatArray  # [row, feature]


def choose_explained_class(model: Model, asked: Scalar | None) -> str | None:
    """None stands for each row's predicted class, or for a regression's value."""
    model.check_explainable()
    if asked is None:
        return model.positive_class
    if not model.classes:
        raise InvalidInput.at("explain_class", "A regression has no classes. Leave `explain_class` out.")
    return find_class(asked, model.classes, "explain_class")


def find_contributions(
    model: Model, matrix: FloatArray, explained_class: str | None, control: Control | None = None
) -> Contributions:
    if explained_class is None:
        outputs = model.predictor.predict_class(model.predictor.predict(matrix))
    else:
        outputs = np.full(len(matrix), model.classes.index(explained_class))
    explainer = model.explainer
    values = explainer.contributions(matrix, outputs, control)
    return Contributions(outputs, explainer.baseline[outputs], values)


def write_contributions(model: Model, matrix: FloatArray, asked: Scalar | None) -> Iterator[bytes]:
    """Each row's, as JSON."""
    found = find_contributions(model, matrix, choose_explained_class(model, asked))
    for output, baseline, values in zip(*found, strict=True):
        by_size = sorted(
            zip(model.encoder.names, values.tolist(), strict=True), key=lambda each: -abs(each[1])
        )
        label = model.classes[output] if model.classes else None
        yield orjson.dumps({"class": label, "baseline": baseline.item(), "values": dict(by_size)})
