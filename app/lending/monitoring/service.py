"""The monitoring report on a deployment's decisions in a time window."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
from sqlalchemy import select

from app.errors import Notice, Problem
from app.infra.db.database import Database
from app.infra.resources import Resources
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import Conditions, matching
from app.lending.decisions.tables import DecisionRecord
from app.lending.deployments.schemas import Version
from app.lending.deployments.service import describe_version, find_version
from app.lending.deployments.tables import VersionRecord
from app.lending.monitoring.challenger import report_challenger, shadow_scores
from app.lending.monitoring.drift.measurement import read_drift, tally_bins
from app.lending.monitoring.drift.notices import drift_notices
from app.lending.monitoring.drift.reference import load_reference
from app.lending.monitoring.fairness import field_labels
from app.lending.monitoring.overrides import summarize_reviews
from app.lending.monitoring.performance import measure_performance, performance_notices
from app.lending.monitoring.schemas import Day, Monitoring, MonitoringQuery
from app.lending.monitoring.vintages import measure_vintages
from app.lending.policy.outcomes import OUTCOMES
from app.lending.segments.columns import COLUMNS, Columns, final_outcomes, take
from app.lending.segments.derived import Derivation
from app.lending.segments.scan import scan
from app.lending.segments.tables import Decider
from app.models.cache import ModelGetter
from app.models.reference_data import HOW_TO_GET_REFERENCE_DATA, NO_REFERENCE_DATA

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_DRIFT = Notice(
    NO_REFERENCE_DATA,
    "dataset_id",
    f"Without reference data, drift is not measured. {HOW_TO_GET_REFERENCE_DATA}",
)


def monitor(
    resources: Resources, query: MonitoringQuery, version: Version, get_model: ModelGetter
) -> Monitoring:
    """Return the volume, reviews, drift and realised performance of the decisions that `query` covers."""
    by_challenger, side = query.side == "challenger", version.of_side(query.side)
    db, model = resources.db, get_model(side.model_id)
    reference = load_reference(resources, side.model_id, model, side.bad_class)
    versions = _comparable_versions(db, side, by_challenger, alone=query.version is not None)
    numbers = sorted(versions.values())
    names = [name for name in COLUMNS if name != "id" or version.challenger]
    deciders = [Decider(number, by_challenger) for number in numbers]
    decisions, totals = scan(
        db, version.name, query, names, lambda _, rows: tally_bins(reference, rows), deciders
    )
    is_of_versions = np.isin(decisions["version"], numbers)
    judged = take(decisions, is_of_versions & (decisions["by_challenger"] == by_challenger))
    counted = take(decisions, is_of_versions) if query.version else decisions

    conditions = [
        *_in_days_of(judged, version.name, query),
        DecisionRecord.version_id.in_(versions),
        DecisionRecord.by_challenger == by_challenger,
    ]
    drift, notices = None, [_NO_DRIFT]
    if reference:
        drift = read_drift(db, conditions, reference, list(totals.values()), query.recent)
        notices = drift_notices(drift, reference.ignores_weights)
    performance = measure_performance(judged, model)
    notices += performance_notices(performance) if performance else []
    if others := len(counted["day"]) - len(judged["day"]):
        message = (
            f"{others:,} decisions of other models are counted, but not judged. "
            "Ask for their `version` and `side`."
        )
        notices.append(Notice("other_models", "version", message))
    challenger = None
    if version.challenger:
        with db.read() as session:
            record = find_version(session, version.name, version.version)
        try:
            challenger = report_challenger(db, record, decisions, get_model)
        except Problem as problem:  # its model may be damaged, which must not hide the champion's figures
            notices.append(Notice("challenger_failed", "challenger", f"It can't be scored. {problem.detail}"))
    days, final = _count_by_day(counted), final_outcomes(counted)
    return Monitoring(
        deployment=version.name,
        since=query.since,
        until=query.until,
        decisions=len(final),
        outcomes={outcome: sum(day.outcomes[outcome] for day in days) for outcome in OUTCOMES},
        final_outcomes={
            outcome: int(np.count_nonzero(final == position)) for position, outcome in enumerate(OUTCOMES)
        },
        days=days,
        reviews=summarize_reviews(counted),
        vintages=measure_vintages(counted),
        model_id=side.model_id,
        versions=numbers,
        drift=drift,
        performance=performance,
        challenger=challenger,
        notices=notices,
    )


def _comparable_versions(db: Database, side: Version, by_challenger: bool, alone: bool) -> dict[str, int]:
    """Return the numbers, by id, of the versions whose raw probabilities on that side mean the same."""
    model_id = VersionRecord.challenger_id if by_challenger else VersionRecord.model_id
    with db.read() as session:
        query = select(VersionRecord).filter_by(deployment=side.name).where(model_id == side.model_id)
        records = session.scalars(query).all()

    def is_comparable(record: VersionRecord) -> bool:
        settings = record.terms["challenger"] if by_challenger else record.terms
        return record.version == side.version if alone else bool(settings["bad_class"] == side.bad_class)

    return {record.id: record.version for record in records if is_comparable(record)}


def _in_days_of(decisions: Columns, deployment: str, query: MonitoringQuery) -> Conditions:
    """Return the query's window, cut to the days of these decisions so that a search skips other models'."""
    days = decisions["day"]
    first, last = (int(days[0]), int(days[-1])) if len(days) else (0, 0)
    in_days = Search(since=_EPOCH + timedelta(first), until=_EPOCH + timedelta(last + 1))
    since, until = (
        max(filter(None, [in_days.since, query.since])),
        min(filter(None, [in_days.until, query.until])),
    )
    return matching(Search.model_construct(deployment=deployment, since=since, until=until))


def _count_by_day(decisions: Columns) -> list[Day]:
    days = decisions["day"]
    cells = days.astype(np.intp) * len(OUTCOMES) + decisions["outcome"]
    counts = np.bincount(cells, minlength=(int(days.max(initial=0)) + 1) * len(OUTCOMES)).reshape(
        -1, len(OUTCOMES)
    )
    return [
        Day(
            day=date(1970, 1, 1) + timedelta(day),
            decisions=counts[day].sum(),
            outcomes=dict(zip(OUTCOMES, counts[day].tolist(), strict=True)),
        )
        for day in np.flatnonzero(counts.any(axis=1)).tolist()
    ]


def list_derivations(db: Database, get_model: ModelGetter, deployment: str) -> list[Derivation]:
    """Return what the reports on a deployment's active version derive from the stored requests."""
    with db.read() as session:
        record = find_version(session, deployment)
    fields = [field_labels(each) for each in describe_version(record).protected]
    return [*fields, shadow_scores(record, get_model)] if record.challenger_id else fields
