"""The cutoff table: approval rate against bad rate, on out-of-sample scores."""

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.errors import Conflict, InvalidInput, Notice
from app.infra.resources import Resources
from app.lending.deployments.held_out import HeldOutRows, NoHeldOutRows, find_held_out
from app.lending.deployments.schemas import Cutoff, Cutoffs
from app.lending.deployments.version_config import read_classifier
from app.lending.policy.assessment import Assessor
from app.lending.policy.calibration import HOW_TO_GET_SCORES, Sample, as_function, calibrate, load_sample
from app.lending.policy.outcomes import APPROVE, DECLINE, apply_policy, to_points
from app.lending.policy.rules import PolicyRules, least_outcomes
from app.lending.policy.schemas import (
    Calibration,
    CalibrationMethod,
    OnUnusual,
    Points,
    Policy,
)
from app.models.model import Model
from app.models.planning.target import find_class
from app.models.planning.weights import unweighted_notices
from app.models.reference_data import HOW_TO_GET_REFERENCE_DATA, provenance_notices
from app.models.signature import ModelSignature
from app.models.tables import ModelRecord

_N_CUTOFFS = 20
# A forest adds up the same votes in different orders, so its equal probabilities differ in the last digit.
_ROUNDING_ERROR = 1e-13
_RULES_LEFT_OUT = "rules_left_out"
_UNUSUAL_ROWS_UNKNOWN = Notice(
    "unusual_rows_unknown",
    "on_unusual",
    "The model was stored without a record of which held-out rows have unusual inputs, so the table counts "
    "those as approved. Preview the version on a dataset, or train the model again, to count them.",
)


def cutoffs_of_model(
    resources: Resources,
    model_id: str,
    model: Model,
    requested_class: str | None,
    method: CalibrationMethod,
    on_unusual: OnUnusual,
    n_cutoffs: int = _N_CUTOFFS,
) -> Cutoffs:
    """Return the table for a model that is not deployed yet, with the default points."""
    record, signature = read_classifier(resources, model_id)
    if (requested_class := requested_class or signature.positive_class) is None:
        raise InvalidInput.at("bad_class", "The model has more than two classes. Name the `bad_class`.")
    bad_class = find_class(requested_class, signature.classes, "bad_class")
    sample = _sample(resources, record, signature, bad_class)
    calibration, _ = calibrate(signature, model.ensemble, bad_class, method, sample)
    policy = Policy(approve_below=0, decline_from=0, on_unusual=on_unusual)
    table = _table(
        model_id, bad_class, calibration, Points.model_validate({}), policy, sample, n_cutoffs=n_cutoffs
    )
    table.notices += provenance_notices(record)
    return table


def cutoffs_of_version(
    resources: Resources, assessor: Assessor, n_cutoffs: int | None = _N_CUTOFFS
) -> Cutoffs:
    """Return the table under a version's calibration, points, policy, inputs and rules.

    If `n_cutoffs` is None, its only line is that of the version's own `approve_below`.
    """
    config = assessor.config
    record, signature = read_classifier(resources, config.model_id)
    sample = _sample(resources, record, signature, config.bad_class)
    by_rules, notices = None, list[Notice]()
    if assessor.inputs.fields:
        try:
            by_rules, notices = _apply_rules(assessor, find_held_out(resources, record, signature, sample))
        except NoHeldOutRows as why:
            message = f"{why} So the table leaves out all inputs and rules, and may overstate approvals."
            notices = [Notice(_RULES_LEFT_OUT, None, f"{message} Preview the version on a dataset instead.")]
    table = _table(
        config.model_id,
        config.bad_class,
        config.calibration,
        config.points,
        config.policy,
        sample,
        by_rules,
        n_cutoffs=n_cutoffs,
    )
    table.notices += notices + provenance_notices(record)
    return table


def _apply_rules(assessor: Assessor, held_out: HeldOutRows) -> tuple[NDArray[np.intp] | None, list[Notice]]:
    """Return the mildest outcome that the inputs and rules allow each row, and what they leave out.

    The scores stay the stored ones: the served model was trained on its out-of-bag and cross-validated rows.
    """
    inputs, lacking = assessor.inputs, held_out.lacks(list(assessor.inputs.positions))
    message = (
        "The dataset of the held-out rows has no such column. So the table leaves out the inputs and rules "
        "that need it, and may overstate approvals."
    )
    notices = [Notice(_RULES_LEFT_OUT, name, message) for name in lacking]
    columns = [each for each in assessor.columns_in(held_out.dataset) if each.name in inputs.positions]
    if not columns:
        return None, notices
    rules = PolicyRules([rule for rule in assessor.config.rules if not held_out.lacks(rule.fields)], inputs)
    parts = []
    for table in held_out.read(columns):
        fields = inputs.read_table(table)
        outcomes = least_outcomes(rules.check(fields.matrix), table.num_rows)
        outcomes[list(fields.rejections)] = DECLINE
        parts.append(outcomes)
    return np.concatenate(parts), notices


def _sample(resources: Resources, record: ModelRecord, signature: ModelSignature, bad_class: str) -> Sample:
    if sample := load_sample(resources.storage, record, signature, bad_class):
        return sample
    if unweighted_notices(record):
        raise Conflict(
            "Leafpath 0.1.0 stored this model's scores without their row weights, so they would give the "
            "sample's bad rates and not the population's. Train the model again."
        )
    remedy = HOW_TO_GET_SCORES if record.has_reference_data else HOW_TO_GET_REFERENCE_DATA
    raise Conflict(f"The model has no scores of rows that it never saw. {remedy}")


def _table(
    model_id: str,
    bad_class: str,
    calibration: Calibration,
    scale: Points,
    policy: Policy,
    sample: Sample,
    by_rules: NDArray[np.intp] | None = None,
    *,
    n_cutoffs: int | None,
) -> Cutoffs:
    """Return the table. Each line shows what `policy` would do with that line's `approve_below`."""
    probabilities, is_unusual = as_function(calibration)(sample.raw), sample.is_unusual
    items: list[Cutoff] = []
    for cutoff in (
        _round_cutoffs(probabilities, sample.weights, n_cutoffs) if n_cutoffs else [policy.approve_below]
    ):
        with_cutoff = policy.model_copy(update={"approve_below": cutoff, "decline_from": cutoff})
        approved = apply_policy(with_cutoff, probabilities, is_unusual, by_rules).final == APPROVE
        if approved.any():
            items.append(
                Cutoff(
                    approve_below=cutoff,
                    score=to_points(scale, cutoff),
                    approved=int(approved.sum()),
                    approval_rate=np.average(approved, weights=sample.weights),
                    bad_rate=_bad_rate(sample, approved),
                    bad_rate_of_others=None if approved.all() else _bad_rate(sample, ~approved),
                )
            )
    return Cutoffs(
        model_id=model_id,
        bad_class=bad_class,
        calibration=calibration,
        measured_on=sample.basis,
        rows=len(probabilities),
        on_unusual=policy.on_unusual,
        unusual_rows=None if is_unusual is None else int(is_unusual.sum()),
        stopped_rows=0 if by_rules is None else int(np.sum(by_rules != APPROVE)),
        notices=[_UNUSUAL_ROWS_UNKNOWN] if is_unusual is None and policy.on_unusual != "score" else [],
        items=items,
    )


def _bad_rate(sample: Sample, rows: BoolArray) -> float:
    return float(np.average(sample.is_bad[rows], weights=sample.weights[rows]))


def _round_cutoffs(probabilities: FloatArray, weights: FloatArray, n_cutoffs: int) -> list[float]:
    """Return cutoffs in equal steps of the rows, each the shortest decimal that approves that share.

    Rows that tie with the last approved one are approved too, even if rounding errors set them apart.
    """
    ordered, shares = np.sort(probabilities), np.arange(1, n_cutoffs + 1) / n_cutoffs
    quantiles = np.quantile(probabilities, shares, weights=weights, method="inverted_cdf")
    n_approved = np.unique(np.searchsorted(ordered, quantiles * (1 + _ROUNDING_ERROR), side="right"))
    last_approved, first_refused = ordered[n_approved - 1], np.append(ordered, 1.0)[n_approved]
    gaps = zip(last_approved.tolist(), first_refused.tolist(), strict=True)
    return [_shortest_between(low, high) for low, high in gaps if low < high]


def _shortest_between(low: float, high: float) -> float:
    """Return the number with the fewest decimals near the middle of the interval, or else `high`."""
    middles = (round((low + high) / 2, digits) for digits in range(1, 16))
    return next((middle for middle in middles if low < middle < high), high)
