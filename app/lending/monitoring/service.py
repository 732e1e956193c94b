"""The monitoring report on a deployment's decisions in a time window."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.errors import Notice
from app.infra.resources import Resources
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import Conditions, matching
from app.lending.decisions.tables import DecisionRecord
from app.lending.deployments.schemas import Version
from app.lending.deployments.tables import VersionRecord
from app.lending.monitoring.drift import read_drift
from app.lending.monitoring.notices import drift_notices
from app.lending.monitoring.performance import measure_performance, performance_notices
from app.lending.monitoring.reference import load_reference
from app.lending.monitoring.schemas import Day, Drift, Monitoring, MonitoringQuery
from app.lending.policy.outcomes import OUTCOMES
from app.models.model import Model


class _Counts(NamedTuple):
    days: list[Day]
    approved: int
    """The number of approvals by the versions that the report covers."""
    uncovered: int
    """The number of decisions by other versions."""


def monitor(resources: Resources, query: MonitoringQuery, version: Version, model: Model) -> Monitoring:
    """Return the volume, the drift and the realised performance of the decisions that `query` covers."""
    window = matching(Search(deployment=version.name, since=query.since, until=query.until))
    # In this order, our connection is given back before we wait for a thread that needs its own.
    with ThreadPoolExecutor(1) as background, resources.db.read() as session:
        versions = _comparable_versions(session, version, alone=query.version is not None)
        covered = [*window, DecisionRecord.version_id.in_(versions)]
        # Drift is mostly our own work, and the rest is the database's.
        drifting = background.submit(_drift, resources, covered, query.recent, version, model)
        days, n_approved, others = _count_decisions(session, covered if query.version else window, versions)
        performance = measure_performance(session, covered, model, n_approved)
    drift, notices = drifting.result()
    notices += performance_notices(performance) if performance else []
    if others:
        message = (
            f"{others:,} decisions of other models are counted, but not judged. Ask for their `version`."
        )
        notices.append(Notice("other_models", "version", message))
    return Monitoring(
        deployment=version.name,
        since=query.since,
        until=query.until,
        decisions=sum(day.decisions for day in days),
        outcomes={outcome: sum(day.outcomes[outcome] for day in days) for outcome in OUTCOMES},
        days=days,
        model_id=version.model_id,
        versions=sorted(versions.values()),
        drift=drift,
        performance=performance,
        notices=notices,
    )


def _comparable_versions(session: Session, version: Version, alone: bool) -> dict[str, int]:
    """Return the numbers, by id, of the versions whose raw probabilities mean the same as this one's."""
    records = session.scalars(
        select(VersionRecord).filter_by(deployment=version.name, model_id=version.model_id)
    )
    return {
        record.id: record.version
        for record in records
        if (record.version == version.version if alone else record.terms["bad_class"] == version.bad_class)
    }


def _count_decisions(session: Session, conditions: Conditions, version_ids: Collection[str]) -> _Counts:
    """Count the decisions that meet `conditions` in one scan, so that the counts agree under live traffic."""
    day, is_covered = func.date(DecisionRecord.created_at), DecisionRecord.version_id.in_(version_ids)
    by_outcome = [func.count().filter(DecisionRecord.outcome == outcome) for outcome in OUTCOMES]
    approved = func.count().filter(DecisionRecord.outcome == "approve", is_covered).label("approved")
    uncovered = func.count().filter(~is_covered).label("uncovered")
    query = select(day, approved, uncovered, *by_outcome).where(*conditions).group_by(day).order_by(day)
    rows = session.execute(query).all()
    days = [
        Day(day=date, decisions=sum(numbers), outcomes=dict(zip(OUTCOMES, numbers, strict=True)))
        for date, _, _, *numbers in rows
    ]
    return _Counts(days, sum(row.approved for row in rows), sum(row.uncovered for row in rows))


def _drift(
    resources: Resources, conditions: Conditions, n_recent: int, version: Version, model: Model
) -> tuple[Drift, list[Notice]]:
    reference = load_reference(resources, version.model_id, model, version.bad_class)
    drift = read_drift(resources.db, conditions, reference, n_recent)
    return drift, drift_notices(drift, reference.ignores_weights)
