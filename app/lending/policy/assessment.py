"""The one assessment of applicants, behind live decisions, dry runs, batches, previews and replays.

An `Assessor` reads JSON rows or a table into `Applications`, and `assess` gives their outcomes.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray
from app.engine.control import Control
from app.errors import Fault, InvalidInput, Notice
from app.lending.policy.calibration import as_function
from app.lending.policy.inputs import FieldValues, InputFields
from app.lending.policy.offers import MAX_WORK_PER_DECISION, OfferSearch
from app.lending.policy.outcomes import APPROVE, OUTCOMES, REFER, apply_policy, find_grade
from app.lending.policy.reasons import Reason, ReasonCodes, bind_value_texts, first_reasons
from app.lending.policy.risk import RiskExplainer
from app.lending.policy.rules import Findings, PolicyRules, least_outcomes
from app.lending.policy.schemas import Grade, Outcome, Terms, VersionConfig
from app.models.dataset_reader import DatasetReader
from app.models.model import Model
from app.predictions.scoring import ScoredBlock, score_blocks
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.values.labels import quoted

# The settings that can change an outcome, but never the reasons that are given for one. Any other setting,
# and so any new one, is taken to change the reasons.
_NO_EFFECT_ON_REASONS = {
    *("calibration", "points", "accept", "notices", "note", "grades", "reason_report", "counter_offers"),
    *("policy.approve_below", "policy.decline_from", "policy.on_unusual", "protected", "challenger"),
}


class Applications(NamedTuple):
    """Some applications, read for one version."""

    encoded: Encoded
    """The model's features."""
    fields: FieldValues
    """The fields that the version's `inputs` and `rules` name."""
    rows: Sequence[Mapping[str, Any]] = ()
    """The applications as they were sent, if they came as JSON."""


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
    is_referred_as_unusual: bool
    """Whether the cutoffs approve, and an unusual input is a cause of the referral."""
    findings: Findings | None
    """The rules that fired or could not be checked, or None if there are no such rules."""
    grade: Grade | None
    rejection: InvalidInput | None
    """The error to answer with in place of the outcome, if `inputs` or `on_unusual` refuses the applicant."""

    @property
    def rules(self) -> list[str]:
        """The codes of the rules that fired."""
        return [rule.code for rule in self.findings.fired] if self.findings else []

    @property
    def terms(self) -> Terms | None:
        """The terms of the grade. A decline has none, since a rule can decline the best of grades."""
        return self.grade.terms if self.grade and self.outcome != "decline" else None

    @property
    def has_model_reasons(self) -> bool:
        """Whether the model is a cause of a referral or a decline, so that Shapley values are needed."""
        return self.is_referred_as_unusual or self.model_outcome == self.outcome != "approve"


class AssessedBatch(NamedTuple):
    """The assessments of a batch of applicants.

    Reasons cost about a hundred times as much as an outcome, so they are computed only on request.
    """

    assessor: "Assessor"
    applicants: Encoded
    fields: FieldValues
    assessments: list[Assessment]
    blocks: list[ScoredBlock]
    """The leaves and scores behind the assessments, from which decision paths can be chosen."""

    def reasons(self, rows: Iterable[int], control: Control | None = None) -> dict[int, list[Reason]]:
        """Return the reasons for each of `rows`: the rules' and then the model's. An approval has none."""
        reasons: dict[int, list[Reason]] = {row: [] for row in rows}
        if explained := [row for row in reasons if self.assessments[row].has_model_reasons]:
            contributions = self.assessor.contributions(self.applicants.matrix[explained], control)
            for row, values in zip(explained, contributions.tolist(), strict=True):
                reasons[row] = self.model_reasons(row, values)
        for row in reasons:
            assessment = self.assessments[row]
            if assessment.findings:
                reasons[row] = first_reasons(
                    [*assessment.findings.reasons(assessment.outcome), *reasons[row]]
                )
        return reasons

    def model_reasons(self, row: int, contributions: Sequence[float]) -> list[Reason]:
        """Return the reasons that the model gives a row, from the row's `Assessor.contributions`."""
        assessment, codes = self.assessments[row], self.assessor.reason_codes
        unusable = unusable_values(self.applicants, row)
        if assessment.is_referred_as_unusual:
            return codes.unusual_input_reasons(assessment.unusual, contributions, unusable)
        texts = {}
        for position, wordings in self.assessor.value_texts.items():
            value = sent_values(self.applicants, position).item(row)
            if text := next((text for condition, text in wordings if condition.holds(value)), None):
                texts[position] = text
        return codes.reasons(contributions, unusable, texts)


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
        self.value_texts = bind_value_texts(config.reasons, model.encoder.features)
        self.inputs = InputFields(
            config.inputs, config.rules, [*model.encoder.features, *config.other_fields]
        )
        self.rules = PolicyRules(config.rules, self.inputs)
        group = config.baseline_group
        self._group_means = (
            np.array([group.contributions[name] for name in model.encoder.names]) if group else None
        )
        self.offers = None
        if config.counter_offers:
            self.offers = OfferSearch(
                self, config.counter_offers, "counter_offers.vary", MAX_WORK_PER_DECISION
            )

    @property
    def average_probability(self) -> float:
        """The calibrated probability of the average applicant, the default baseline of the reasons."""
        return self.calibrate(self.risk.baseline_probabilities).item(self.bad_index)

    def read_rows(self, rows: Sequence[Mapping[str, Any]]) -> Applications:
        """Read JSON objects. Raise a 422 if a feature is absent or can't be read."""
        return Applications(self.model.encoder.encode_rows(rows), self.inputs.read_rows(rows), rows)

    def read_table(self, table: pa.Table, first_row: int = 0) -> Applications:
        """Read a table that a `DatasetReader` gave for `columns_in` its dataset."""
        return Applications(self.model.encoder.encode_table(table, first_row), self.inputs.read_table(table))

    def columns_in(self, dataset: DatasetReader) -> list[Feature]:
        """Return what to read from a dataset: the model's features, and the other fields that it has."""
        others = (self.inputs.fields[self.inputs.positions[each.name]] for each in self.config.other_fields)
        found = (field.feature for field in others if find_name(field.name, dataset.columns))
        return list({each.name: each for each in [*found, *self.model.encoder.features]}.values())

    def check_dataset(self, dataset: DatasetReader) -> None:
        """Raise a 422 unless the dataset has every feature, required input and field that a rule tests."""
        dataset.check_scorable(self.model.encoder.features, "dataset_id")
        needs = {name: "is a required input" for name, spec in self.config.inputs.items() if spec.required}
        for rule in self.config.rules:
            needs |= dict.fromkeys(rule.fields, f"the rule {quoted(rule.code)} tests")
        for name, why in needs.items():
            if find_name(name, dataset.columns) is None:
                message = f"The dataset has no column {quoted(name)}, which {why}. Add that column."
                raise InvalidInput.at("dataset_id", message)

    def contributions(self, matrix: FloatArray, control: Control | None = None) -> FloatArray:
        """Return how far each feature of each encoded row raises the risk above the reasons' baseline."""
        values = self.risk.contributions(matrix, control)
        return values if self._group_means is None else values - self._group_means

    def assess(self, applications: Applications) -> AssessedBatch:
        """Score the applications, calibrate their probabilities, and apply the rules, cutoffs and grades."""
        applicants, fields, _ = applications
        policy, blocks = self.config.policy, list(score_blocks(self.model, applicants))
        if not blocks:
            return AssessedBatch(self, applicants, fields, [], [])
        scores = blocks[0].scores if len(blocks) == 1 else np.concatenate([each.scores for each in blocks])
        raw = scores[:, self.bad_index]
        probabilities = self.calibrate(raw)

        unusual, is_unusual = self.model.usual_inputs.find_unusual(applicants), None
        if unusual:
            is_unusual = np.zeros(len(raw), np.bool_)
            is_unusual[list(unusual)] = True
        findings = self.rules.check(fields.matrix)
        by_rules = least_outcomes(findings, len(raw)) if findings else None
        final, by_cutoffs = apply_policy(policy, probabilities, is_unusual, by_rules)

        assessments = []
        columns = zip(final.tolist(), by_cutoffs.tolist(), probabilities.tolist(), raw.tolist(), strict=True)
        for row, (outcome, model_outcome, probability, raw_probability) in enumerate(columns):
            notices = unusual.get(row, ())
            rejection = fields.rejections.get(row)
            if notices and policy.on_unusual == "reject":
                rejection = rejection or _rejection(notices)
            is_guarded = bool(notices) and policy.on_unusual != "score"
            assessments.append(
                Assessment(
                    OUTCOMES[outcome],
                    OUTCOMES[model_outcome],
                    probability,
                    raw_probability,
                    notices,
                    is_guarded and model_outcome == APPROVE and outcome == REFER,
                    findings.get(row),
                    find_grade(self.config.grades, probability),
                    rejection,
                )
            )
        return AssessedBatch(self, applicants, fields, assessments, blocks)


def give_same_reasons(first: VersionConfig, second: VersionConfig) -> bool:
    """Return whether two versions give the same reasons to an applicant whose outcomes they agree on.

    That holds only for an applicant in whom the rules find nothing.
    """
    return _reason_settings(first) == _reason_settings(second)


def unusable_values(encoded: Encoded, row: int) -> dict[int, str]:
    """Return "missing" or "unseen" for each feature that is so in the row, even if it was then imputed."""
    unseen = {feature: "unseen" for feature, flags in encoded.flags.items() if flags.get(row) is not None}
    return unseen | encoded.absences(row)


def sent_values(encoded: Encoded, feature: int) -> FloatArray:
    """Return a feature's encoded values as they were before any preparation step."""
    original = encoded.originals.get(feature)
    return original.values if original else encoded.matrix[:, feature]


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
