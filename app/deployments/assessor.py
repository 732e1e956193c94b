"""A version's terms and model in memory: all that it takes to assess applicants."""

import math

import numpy as np

from app.deployments.average import explainer_of_average
from app.deployments.calibrating import as_function
from app.deployments.reasons import Reason, Reasoner
from app.deployments.schemas import Outcome, Points, Terms
from app.engine.calibration import log_odds
from app.engine.control import Control
from app.engine.jit import Floats
from app.models.model import Model
from app.tabular.encoded import Encoded


def to_points(scale: Points, probabilities: Floats) -> Floats:
    factor = scale.to_double_odds / math.log(2)
    offset = scale.score - factor * math.log(scale.at_odds)
    return offset - factor * log_odds(probabilities)


def unusable_values(encoded: Encoded, row: int) -> dict[int, str]:
    """The row's features that are "missing" or "unseen", even if preparation gave them a value."""
    unseen = {feature: "unseen" for feature, flags in encoded.flags.items() if flags.get(row) is not None}
    return unseen | encoded.absences(row)


class Assessor:
    """Building one takes a pass over the model's nodes, so keep that off the event loop."""

    def __init__(self, terms: Terms, model: Model) -> None:
        self.terms, self.model = terms, model
        self.bad = model.classes.index(terms.bad_class)
        self.calibrate = as_function(terms.calibration)
        self._explainer = explainer_of_average(model, terms.class_weight)
        self._reasoner = Reasoner(terms.reasons, model.encoder.names)

    @property
    def average_probability(self) -> float:
        """Calibrated, of an applicant of whom nothing is known."""
        return self.calibrate(self._explainer.baseline).item(self.bad)

    def outcome(self, probability: float) -> Outcome:
        if probability < self.terms.policy.approve_below:
            return "approve"
        return "refer" if probability < self.terms.policy.decline_from else "decline"

    def reasons(
        self, encoded: Encoded, rows: list[int], control: Control | None = None
    ) -> list[list[Reason]]:
        """For each of `rows`."""
        values = self._explainer.contributions(encoded.matrix[rows], np.full(len(rows), self.bad), control)
        return [
            self._reasoner.reasons(contributions, unusable_values(encoded, row))
            for row, contributions in zip(rows, values.tolist(), strict=True)
        ]
