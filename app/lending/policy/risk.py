"""How much each feature raises an applicant's risk above the average applicant's."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from app.engine.arrays import FloatArray
from app.engine.control import Control
from app.engine.explain.tree_shap import Explainer
from app.engine.inference.additive import apply_link
from app.engine.inference.predictor import Predictor
from app.models.model import Model

# Each explainer lasts as long as its model, so that a replay need not build it again.
_unweighted_explainers = WeakKeyDictionary[Predictor, Explainer]()
_POINTS, _POINT_WEIGHTS = np.polynomial.legendre.leggauss(64)


class RiskExplainer:
    """The contributions to the bad class's probability or, for a sum of trees, to its log odds."""

    def __init__(self, model: Model, bad_index: int, class_weight: Mapping[str, float] | None) -> None:
        self._ensemble, self._bad_index = model.ensemble, bad_index
        self._explainer = _unweighted_explainer(model, class_weight)

    @property
    def baseline_probabilities(self) -> FloatArray:
        """The class probabilities of an applicant whose contributions are all 0."""
        baseline, link = self._explainer.baseline, self._ensemble.link
        if not self._ensemble.is_additive:
            return baseline
        return apply_link(link, baseline[None, 1:] if link == "logit" else baseline[None]).ravel()

    def contributions(self, matrix: FloatArray, control: Control | None = None) -> FloatArray:
        """Return each [row, feature]'s contribution."""

        def to_class(position: int) -> FloatArray:
            return self._explainer.contributions(matrix, np.full(len(matrix), position), control)

        if self._ensemble.link != "softmax":
            return to_class(self._bad_index)
        # One raw score says nothing alone: a feature may raise it, and raise another class's more.
        baseline = self._explainer.baseline
        others = np.delete(np.arange(len(baseline)), self._bad_index)
        to_others = np.stack([to_class(position) for position in others.tolist()], axis=1)
        contributions = to_class(self._bad_index)
        for row, own in enumerate(to_others):
            contributions[row] -= (_mean_shares(baseline[others], own.sum(axis=1))[:, None] * own).sum(axis=0)
        return contributions


def _mean_shares(start: FloatArray, change: FloatArray) -> FloatArray:
    """Return the mean softmax on the line from the raw scores `start` to `start + change`.

    The softmax is the gradient of log-sum-exp, so its mean times `change` is the change in log-sum-exp.
    """
    along = apply_link("softmax", start + np.outer((_POINTS + 1) / 2, change))
    return np.asarray(np.average(along, axis=0, weights=_POINT_WEIGHTS))


def _unweighted_explainer(model: Model, class_weight: Mapping[str, float] | None) -> Explainer:
    """Return an explainer whose baseline is the training data without its class weights.

    With the weights left in, "balanced" would make the average applicant 50% likely to be bad.
    """
    if class_weight is None:
        return model.explainer
    if model.predictor not in _unweighted_explainers:
        factors = np.array([class_weight[name] for name in model.classes])
        weights = (model.trees.class_weights() / factors).sum(axis=1)
        _unweighted_explainers[model.predictor] = Explainer(model.predictor, weights)
    return _unweighted_explainers[model.predictor]
