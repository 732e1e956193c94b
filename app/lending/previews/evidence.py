"""The repayments by which a preview judges a candidate, and the notices about how far they can be trusted."""

from contextlib import suppress
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import InvalidInput, Notice
from app.infra.resources import Resources
from app.lending.deployments.service import get_version
from app.lending.deployments.version_config import read_classifier
from app.lending.impact.rates import UNKNOWN
from app.lending.policy.schemas import VersionConfig
from app.lending.previews.schemas import PreviewPlan
from app.lending.previews.tables import PreviewRecord
from app.lending.retraining.schemas import TARGET
from app.lending.retraining.tables import ExtractRecord
from app.models.dataset_reader import DatasetReader
from app.models.service import read_signature
from app.models.tables import ModelRecord
from app.tabular.conditions import encode_column
from app.tabular.encoding.feature import Feature
from app.tabular.names import find_name
from app.tabular.values.labels import quoted

_SEEN_ROWS = "seen_rows"
_WENT_BAD = Feature(TARGET, "categorical", ("false", "true"))


def read_repayments(resources: Resources, dataset: DatasetReader, config: VersionConfig) -> NDArray[np.int8]:
    """Return whether each row went bad: by either side's target, or else by the `went_bad` of an extract."""
    for side in (config, config.of_challenger()) if config.challenger else (config,):
        _, signature = read_classifier(resources, side.model_id)
        with suppress(InvalidInput):
            target = signature.read_target(dataset)
            is_bad = target == signature.classes.index(side.bad_class)
            return np.where(np.isnan(target), UNKNOWN, is_bad).astype(np.int8)
    if TARGET not in dataset.columns:
        return np.full(dataset.n_rows, UNKNOWN, np.int8)
    codes = encode_column(_WENT_BAD, dataset.read([TARGET])[TARGET])
    return np.where(codes >= 0, codes, UNKNOWN).astype(np.int8)


def evidence_notices(resources: Resources, record: PreviewRecord, plan: PreviewPlan) -> list[Notice]:
    """Return notices if a model knows the outcomes that judge it, or if the rows have unequal weights."""
    model_ids = plan.candidate.model_ids
    if plan.active_version and record.dataset_id:  # on the log, the earlier answers are the stored ones
        model_ids += get_version(resources.db, record.deployment, plan.active_version).model_ids
    with resources.db.read() as session:
        models = session.scalars(select(ModelRecord).where(ModelRecord.id.in_(model_ids))).all()
        notices = _seen_rows_notices(session, record, plan, {each.dataset_id or "" for each in models})
        weights = {read_signature(each).weight_column or "" for each in models} - {""}
    columns = DatasetReader(resources, record.dataset_id).columns if record.dataset_id else {}
    for name in sorted(each for each in weights if find_name(each, columns)):
        message = (
            f"A preview counts each row once, whatever its weight in {quoted(name)}. So its rates are those "
            "of these rows, and not of the population that they stand for."
        )
        notices.append(Notice("weights_ignored", name, message))
    return notices


def _seen_rows_notices(
    session: Session, record: PreviewRecord, plan: PreviewPlan, fitted_to: set[str]
) -> list[Notice]:
    """Return a notice if the previewed rows are in one of the datasets `fitted_to`, or extracted into one."""
    if record.dataset_id in fitted_to:
        message = "A model was trained on this dataset or imported with it, so its figures may be too good."
        return [Notice(_SEEN_ROWS, "dataset_id", message)]
    period = record.deployment, plan.since, plan.until
    if record.dataset_id:
        if not (own := session.scalar(select(ExtractRecord).filter_by(dataset_id=record.dataset_id))):
            return []
        period = own.deployment, own.since, own.until
    extracts = session.scalars(select(ExtractRecord).where(ExtractRecord.dataset_id.in_(fitted_to)))
    if not (ends := [each.until for each in extracts if _overlaps(each, *period)]):
        return []
    message = (
        "A model was trained on some of these loans, so its AUC and its bad rates may be too good. Judge it "
        f"on the decisions `since` {max(ends):%Y-%m-%dT%H:%M:%S.%fZ}, which it has not seen."
    )
    return [Notice(_SEEN_ROWS, "dataset_id" if record.dataset_id else "since", message)]


def _overlaps(
    extract: ExtractRecord, deployment: str, since: datetime | None, until: datetime | None
) -> bool:
    is_apart = (since and since >= extract.until) or (until and extract.since and extract.since >= until)
    return extract.deployment == deployment and not is_apart
