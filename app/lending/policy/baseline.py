"""The average applicant, whom reasons hold each applicant against."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from app.engine.predicting import Predictor
from app.engine.shapley import Explainer
from app.models.model import Model

# Each lasts as long as its model, so that a replay doesn't build it anew.
_unweighted = WeakKeyDictionary[Predictor, Explainer]()


def explainer_of_average(model: Model, class_weight: Mapping[str, float] | None) -> Explainer:
    """Class weights are divided out of the nodes, or "balanced" would make half of all applicants bad."""
    if class_weight is None:
        return model.explainer
    if model.predictor not in _unweighted:
        factors = np.array([class_weight[name] for name in model.classes])
        weights = (model.trees.class_weights() / factors).sum(axis=1)
        _unweighted[model.predictor] = Explainer(model.predictor, weights)
    return _unweighted[model.predictor]
