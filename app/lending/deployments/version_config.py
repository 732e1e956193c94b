"""The checks that turn a request into a version's configuration, and the notices that go with it."""

from collections.abc import Sequence

import numpy as np

from app.errors import InvalidInput, Notice
from app.infra.resources import Resources
from app.lending.deployments.held_out import HeldOutRows, NoHeldOutRows, find_held_out, open_if_kept
from app.lending.deployments.protected_checks import check_protected, resolve_protected
from app.lending.deployments.reason_report import MAX_ASSESSED_ROWS, find_baseline_group, report_reasons
from app.lending.deployments.rule_checks import resolve_rules
from app.lending.deployments.schemas import VersionRequest
from app.lending.policy.assessment import Assessor
from app.lending.policy.calibration import calibrate, load_sample
from app.lending.policy.outcomes import APPROVE, apply_policy
from app.lending.policy.reasons import resolve_codes, wording_notices
from app.lending.policy.schemas import Materiality, Points, ReasonScale, VersionConfig
from app.models.model import Model
from app.models.planning.target import find_class
from app.models.reference_data import (
    HOW_TO_GET_REFERENCE_DATA,
    NO_REFERENCE_DATA,
    load_scores,
    provenance_notices,
)
from app.models.service import find_ready, get_model, read_signature
from app.models.signature import ModelSignature
from app.models.tables import ModelRecord
from app.models.training.leakage import LEAKAGE, suspect_metric_notices
from app.tabular.encoding.feature import Feature
from app.tabular.values.labels import quoted

# With fewer training rows, a leaf's bad rate is mostly chance.
_MIN_LEAF_ROWS = 30
_SUSPECT_BAD_RATE = 0.6


def draft_version(
    resources: Resources, request: VersionRequest, model: Model, given_fields: Sequence[Feature] = ()
) -> Assessor:
    """Return an assessor for the requested version, storing nothing. Raise a 422 if it could not decide.

    The inputs and rules read `given_fields` as those say, and not as the model or its dataset would.
    """
    record, signature = read_classifier(resources, request.model_id)
    if model.ensemble.is_rule_set:
        message = "A rule set has no exact Shapley values, so its declines could give no reasons."
        raise InvalidInput.at("model_id", f"{message} Train the model without `rules`.")
    bad_class = find_class(request.bad_class, signature.classes, "bad_class")
    codes = resolve_codes(request.reasons or [], model.encoder.features)
    dataset = open_if_kept(resources, record.dataset_id) if request.inputs or request.rules else None
    known_fields = [*model.encoder.features, *given_fields]
    inputs, rules, other_fields, field_notices = resolve_rules(
        request.inputs or {}, request.rules or [], known_fields, dataset, signature.target.name
    )
    sample = load_sample(resources.storage, record, signature, bad_class)
    calibration, notices = calibrate(
        signature, model.ensemble, bad_class, request.calibration or "auto", sample
    )
    leaks = _leakage_notices(resources, record)
    scale: ReasonScale = "log_odds" if model.scale == "log_odds" else "probability"
    config = VersionConfig(
        model_id=request.model_id,
        bad_class=bad_class,
        policy=request.policy,
        calibration=calibration,
        points=request.points or Points.model_validate({}),
        reasons=codes,
        reason_scale=scale,
        materiality=(request.materiality or Materiality.model_validate({})).on_scale(scale),
        reason_baseline=request.reason_baseline or "average",
        inputs=inputs,
        rules=rules,
        other_fields=[*other_fields, *given_fields],
        grades=request.grades or [],
        counter_offers=request.counter_offers,
        protected=resolve_protected(request.protected or []),
        note=request.note,
        accept=sorted(set(request.accept or [])),
        class_weight=signature.class_weight,
        notices=[*leaks, *provenance_notices(record), *notices, *field_notices, *_leaf_notices(model)],
    )
    config.notices += check_protected(config, model.encoder.names)
    config.notices += wording_notices(codes, _used_features(model))
    assessor = Assessor(config, model)
    try:
        assessor = _with_held_out_findings(assessor, find_held_out(resources, record, signature, sample))
    except NoHeldOutRows as why:
        if config.reason_baseline == "near_cutoff":
            message = f'{why} `near_cutoff` needs those rows. Train the model again, or use "average".'
            raise InvalidInput.at("reason_baseline", message) from None
        if codes or rules or inputs:
            message = f"{why} So the wording, rules and inputs were not tried on them. Preview the version."
            config.notices.append(Notice("no_reason_report", None, message))
    config.notices += _average_notices(assessor)
    return assessor


def _with_held_out_findings(assessor: Assessor, held_out: HeldOutRows) -> Assessor:
    """Add the baseline group and the reason report to the config, and return an assessor that has them."""
    config, rows = assessor.config, held_out.draw(MAX_ASSESSED_ROWS)
    batch = assessor.assess(held_out.applications(assessor, rows))
    if config.reason_baseline == "near_cutoff":
        config.baseline_group = find_baseline_group(batch, held_out.sample.weights[rows])
        batch = batch._replace(assessor=Assessor(config, assessor.model))
    config.reason_report, notices = report_reasons(batch, held_out)
    config.notices += notices
    return batch.assessor


def refuse_unaccepted_notices(config: VersionConfig) -> None:
    """Raise a 422 if the model can't be guarded or seems to leak, and the request did not accept that."""
    if NO_REFERENCE_DATA in {notice.code for notice in config.notices} - set(config.accept):
        raise InvalidInput.at(
            "accept",
            "The model has no reference data, so the deployment can't refer an applicant whose values "
            "are far out "
            "of range or unexpectedly missing, can't calibrate, and can't measure drift. "
            f"{HOW_TO_GET_REFERENCE_DATA} To decide without these guards, "
            f'add `"accept": ["no_reference_data"]`.',
        )
    leaks = [notice for notice in config.notices if notice.code == LEAKAGE]
    if leaks and LEAKAGE not in config.accept:
        names = ", ".join(quoted(notice.field) for notice in leaks)
        raise InvalidInput.at(
            "accept",
            f"The model has the notice `leakage`: its figures are too good to be true, and rest on {names}. "
            "Train it again with whatever is known only after the loan was granted in `exclude`. If all of "
            'these are known when the application comes, add `"accept": ["leakage"]`.',
        )


def read_classifier(resources: Resources, model_id: str) -> tuple[ModelRecord, ModelSignature]:
    """Return the record and the signature of a ready model, or a 422 if it predicts no classes."""
    with resources.db.read() as session:
        record = find_ready(session, model_id)
        signature = read_signature(record)
        if signature.weight_column:
            session.refresh(record, ["findings"])  # they tell whether the scores have their weights
    if not signature.classes:
        message = "The model predicts a number, and a decision needs the probability of a class."
        raise InvalidInput.at("model_id", f"{message} Train it on a target such as good or bad.")
    return record, signature


def _leakage_notices(resources: Resources, record: ModelRecord) -> list[Notice]:
    """Return the model's leakage notices. A model of format 1 was never checked, so check it now."""
    details = get_model(resources.db, record.id)
    if notices := [notice for notice in details.notices if notice.code == LEAKAGE]:
        return notices
    assert details.importance and details.classes
    scores = load_scores(resources.storage, record)
    return suspect_metric_notices(list(scores.values()), details.classes, details.importance)


def _used_features(model: Model) -> list[str]:
    splits = model.trees.feature[model.trees.n_children > 0]
    return [model.encoder.names[position] for position in np.unique(splits).tolist()]


def _leaf_notices(model: Model) -> list[Notice]:
    """Return notices of a model with no split, or of a single tree with tiny leaves.

    A forest averages its leaves, so their sizes don't matter.
    """
    trees = model.trees
    if trees.n_nodes == trees.n_trees:
        message = "The model has no split, so every applicant gets the same outcome, and no reasons."
        return [Notice("no_split", "model_id", f"{message} Train it with less pruning or other features.")]
    sizes = trees.samples[trees.n_children == 0]
    if trees.n_trees > 1 or not 0 <= sizes.min() < _MIN_LEAF_ROWS:  # an import may have no row counts
        return []
    message = (
        f"{np.count_nonzero(sizes < _MIN_LEAF_ROWS):,} of the tree's {len(sizes):,} leaves hold fewer than "
        f"{_MIN_LEAF_ROWS} training rows, the smallest {sizes.min()}. Their bad rates are uncertain. "
        "Train with a larger `min_samples_leaf` or `min_cases`."
    )
    return [Notice("tiny_leaves", "model_id", message)]


def _average_notices(assessor: Assessor) -> list[Notice]:
    """Return a notice if the average applicant is probably bad, or would not be approved."""
    average = assessor.average_probability
    notices = []
    if average > _SUSPECT_BAD_RATE:
        message = f"The average applicant is {average:.0%} likely to be of the bad class. Is it the good one?"
        notices.append(Notice("bad_class_is_common", "bad_class", message))
    is_approved = apply_policy(assessor.config.policy, np.array([average])).by_cutoffs.item() == APPROVE
    if assessor.config.reason_baseline == "average" and not is_approved:
        message = (
            f"The average applicant, with a probability of {average:.3g}, is not approved. Someone who is "
            "below average on no factor may therefore be referred or declined, with no reasons. "
            'With the `reason_baseline` "near_cutoff", everyone has a reason.'
        )
        notices.append(Notice("average_not_approved", "policy", message))
    return notices
