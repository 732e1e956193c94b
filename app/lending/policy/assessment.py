"""The one assessment of applicants, behind live decisions, the console's trial, replays and previews."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from app.engine.control import Control
from app.errors import Fault, InvalidInput, Notice
from app.lending.policy.calibration import as_function
from app.lending.policy.outcomes import OUTCOMES, apply_policy
from app.lending.policy.reasons import Reason, ReasonCodes
from app.lending.policy.risk import RiskExplainer
from app.lending.policy.schemas import Outcome, VersionConfig
from app.models.model import Model
from app.predictions.scoring import ScoredBlock, score_blocks
from app.tabular.encoding.encoded import Encoded

# The settings that can change an outcome, but never the reasons that are given for one. Any other setting,
# and so any new one, is taken to change the reasons.
_NO_EFFECT_ON_REASONS = {
    *("calibration", "points", "accept", "notices"),
    *("policy.approve_below", "policy.decline_from", "policy.on_unusual"),
}


class Assessment(NamedTuple):
    """The result of assessing one applicant, apart from the reasons."""

    outcome: Outcome
    model_outcome: Outcome
    """The outcome that the cutoffs alone give."""
    probability: float
    """The calibrated probability of the bad class."""
    raw_probability: float
    unusual: Sequence[Notice]
    """A notice for each unusual input."""
    rejection: InvalidInput | None
    """The error to answer with in place of the outcome, if the policy rejects unusual inputs."""

    @property
    def is_overridden(self) -> bool:
        """Whether the outcome is stricter than the cutoffs alone would make it."""
        return self.outcome != self.model_outcome


class AssessedBatch(NamedTuple):
    """The assessments of a batch of applicants.

    Reasons cost about a hundred times as much as an outcome, so they are computed only on request.
    """

    assessor: "Assessor"
    applicants: Encoded
    assessments: list[Assessment]
    blocks: list[ScoredBlock]
    """The leaves and scores behind the assessments, from which decision paths can be chosen."""

    def reasons(self, rows: Iterable[int], control: Control | None = None) -> dict[int, list[Reason]]:
        """Return the reasons for each of `rows`. An approval has none."""
        reasons: dict[int, list[Reason]] = {row: [] for row in rows}
        adverse = [row for row in reasons if self.assessments[row].outcome != "approve"]
        if not adverse:
            return reasons
        assessor, codes = self.assessor, self.assessor.reason_codes
        shapley_values = assessor.risk.contributions(self.applicants.matrix[adverse], control)
        for row, contributions in zip(adverse, shapley_values.tolist(), strict=True):
            assessment, unusable = self.assessments[row], unusable_values(self.applicants, row)
            if assessment.is_overridden:
                reasons[row] = codes.unusual_input_reasons(assessment.unusual, contributions, unusable)
            else:
                reasons[row] = codes.reasons(contributions, unusable)
        return reasons


class Assessor:
    """A version's configuration and model in memory, ready to assess applicants.

    Building one takes a pass over the model's nodes, so keep that off the event loop.
    """

    def __init__(self, config: VersionConfig, model: Model, reason_codes: ReasonCodes | None = None) -> None:
        self.config, self.model = config, model
        self.bad_index = model.classes.index(config.bad_class)
        self.calibrate = as_function(config.calibration)
        self.risk = RiskExplainer(model, self.bad_index, config.class_weight)
        self.reason_codes = reason_codes or ReasonCodes(
            config.reasons, model.encoder.names, config.materiality
        )

    @property
    def average_probability(self) -> float:
        """The calibrated probability of the average applicant, who is the baseline of the reasons."""
        return self.calibrate(self.risk.baseline_probabilities).item(self.bad_index)

    def assess(self, applicants: Encoded) -> AssessedBatch:
        """Score the applicants, calibrate their probabilities, and apply the policy to them."""
        policy, blocks = self.config.policy, list(score_blocks(self.model, applicants))
        if not blocks:
            return AssessedBatch(self, applicants, [], [])
        scores = blocks[0].scores if len(blocks) == 1 else np.concatenate([each.scores for each in blocks])
        raw = scores[:, self.bad_index]
        probabilities = self.calibrate(raw)

        unusual, is_unusual = self.model.usual_inputs.find_unusual(applicants), None
        if unusual:
            is_unusual = np.zeros(len(raw), np.bool_)
            is_unusual[list(unusual)] = True
        final, by_cutoffs = apply_policy(policy, probabilities, is_unusual)

        assessments = []
        columns = zip(final.tolist(), by_cutoffs.tolist(), probabilities.tolist(), raw.tolist(), strict=True)
        for row, (outcome, model_outcome, probability, raw_probability) in enumerate(columns):
            notices = unusual.get(row, ())
            rejection = _rejection(notices) if notices and policy.on_unusual == "reject" else None
            assessments.append(
                Assessment(
                    OUTCOMES[outcome],
                    OUTCOMES[model_outcome],
                    probability,
                    raw_probability,
                    notices,
                    rejection,
                )
            )
        return AssessedBatch(self, applicants, assessments, blocks)


def give_same_reasons(first: VersionConfig, second: VersionConfig) -> bool:
    """Return whether two versions give the same reasons to an applicant whose outcomes they agree on."""
    return _reason_settings(first) == _reason_settings(second)


def unusable_values(encoded: Encoded, row: int) -> dict[int, str]:
    """Return "missing" or "unseen" for each feature that is so in the row, even if it was then imputed."""
    unseen = {feature: "unseen" for feature, flags in encoded.flags.items() if flags.get(row) is not None}
    return unseen | encoded.absences(row)


def _reason_settings(config: VersionConfig) -> dict[str, Any]:
    settings = {name: getattr(config, name) for name in VersionConfig.model_fields}
    settings |= {f"policy.{name}": value for name, value in settings.pop("policy")}
    return {name: value for name, value in settings.items() if name not in _NO_EFFECT_ON_REASONS}


def _rejection(unusual: Sequence[Notice]) -> InvalidInput:
    return InvalidInput(
        f"The model can't assess this application, and the policy's `on_unusual` is \"reject\". {unusual[0]} "
        "Correct the values that `errors` lists, or have an underwriter decide.",
        [Fault(None, notice.field, notice.message) for notice in unusual],
    )
