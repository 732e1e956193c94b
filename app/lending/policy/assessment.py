"""A version's terms and model in memory: all that it takes to assess applicants."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.engine.calibration import log_odds
from app.engine.control import Control
from app.engine.jit import Floats
from app.errors import Fault, InvalidInput, Notice
from app.lending.deployments.schemas import Outcome, Points, VersionConfig
from app.lending.policy.baseline import explainer_of_average
from app.lending.policy.calibration import as_function
from app.lending.policy.reasons import Reason, ReasonCodes
from app.models.model import Model
from app.tabular.encoding.encoded import Encoded


def to_points(scale: Points, probabilities: Floats) -> Floats:
    factor = scale.to_double_odds / math.log(2)
    offset = scale.score - factor * math.log(scale.at_odds)
    return offset - factor * log_odds(probabilities)


def unusable_values(encoded: Encoded, row: int) -> dict[int, str]:
    """The row's features that are "missing" or "unseen", even if preparation gave them a value."""
    unseen = {feature: "unseen" for feature, flags in encoded.flags.items() if flags.get(row) is not None}
    return unseen | encoded.absences(row)


class Judgement(NamedTuple):
    """What a version's policy makes of one applicant."""

    outcome: Outcome
    model_outcome: Outcome
    """What the cutoffs alone give."""
    probability: float
    unusual: Sequence[Notice]
    """A notice for each unusual input."""
    refusal: InvalidInput | None
    """The error to answer with in place of the outcome, if the policy rejects unusual inputs."""


class Assessor:
    """Judges applicants under one version, for live decisions, trials, previews and replays alike.

    Building one takes a pass over the model's nodes, so keep that off the event loop.
    """

    def __init__(self, terms: VersionConfig, model: Model, reasoner: ReasonCodes | None = None) -> None:
        self.terms, self.model = terms, model
        self.bad = model.classes.index(terms.bad_class)
        self.calibrate = as_function(terms.calibration)
        self._explainer = explainer_of_average(model, terms.class_weight)
        self._reasoner = reasoner or ReasonCodes(terms.reasons, model.encoder.names, terms.materiality)

    @property
    def average_probability(self) -> float:
        """The calibrated probability of an applicant of whom nothing is known."""
        return self.calibrate(self._explainer.baseline).item(self.bad)

    def model_outcome(self, probability: float) -> Outcome:
        """The outcome by the cutoffs alone."""
        if probability < self.terms.policy.approve_below:
            return "approve"
        return "refer" if probability < self.terms.policy.decline_from else "decline"

    def judge(self, encoded: Encoded, raw_probabilities: Floats) -> list[Judgement]:
        """The judgement of each row, given the model's probability that it is of the bad class."""
        unusual = self.model.usual_inputs.find_unusual(encoded)
        probabilities = self.calibrate(raw_probabilities).tolist()
        return [self._judge(each, unusual.get(row, ())) for row, each in enumerate(probabilities)]

    def reasons(
        self, encoded: Encoded, judgements: Mapping[int, Judgement], control: Control | None = None
    ) -> list[list[Reason]]:
        """The reasons for each of the rows that are the keys of `judgements`, none of them approved."""
        rows, reasoner = list(judgements), self._reasoner
        values = self._explainer.contributions(encoded.matrix[rows], np.full(len(rows), self.bad), control)
        return [
            reasoner.unusual_input_reasons(judgement.unusual, contributions, unusable_values(encoded, row))
            if judgement.model_outcome == "approve"
            else reasoner.reasons(contributions, unusable_values(encoded, row))
            for (row, judgement), contributions in zip(judgements.items(), values.tolist(), strict=True)
        ]

    def _judge(self, probability: float, unusual: Sequence[Notice]) -> Judgement:
        outcome = model_outcome = self.model_outcome(probability)
        on_unusual = self.terms.policy.on_unusual if unusual else "score"
        if on_unusual != "score" and model_outcome == "approve":
            outcome = "refer"
        refusal = _refusal(unusual) if on_unusual == "reject" else None
        return Judgement(outcome, model_outcome, probability, unusual, refusal)


def _refusal(unusual: Sequence[Notice]) -> InvalidInput:
    return InvalidInput(
        f"The model can't assess this application, and the policy's `on_unusual` is \"reject\". {unusual[0]} "
        "Correct the values that `errors` lists, or have an underwriter decide.",
        [Fault(None, notice.field, notice.message) for notice in unusual],
    )
