"""Put together the report on a deployment's decisions in a time window."""

from concurrent.futures import ThreadPoolExecutor
from typing import get_args

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.decisions.schemas import Search
from app.decisions.service import Conditions, matching
from app.decisions.tables import DecisionRecord
from app.deployments.calibrating import load_sample
from app.deployments.schemas import Outcome, Version
from app.deployments.tables import VersionRecord
from app.deployments.terms import read_plan
from app.errors import Notice
from app.models.evidence import load_distributions, load_seen_rows, load_training_scores
from app.models.model import Model
from app.monitoring.blanks import with_blanks_restored
from app.monitoring.drift import drift_notices, measure_drift
from app.monitoring.performance import measure_performance, performance_notices
from app.monitoring.schemas import Day, Drift, Monitoring, MonitoringQuery
from app.monitoring.scores import ScoreReference
from app.resources import Resources


def monitor(resources: Resources, query: MonitoringQuery, version: Version, model: Model) -> Monitoring:
    window = matching(Search(deployment=version.name, since=query.since, until=query.until))
    # In this order, our connection is given back before we wait for a thread that needs its own.
    with ThreadPoolExecutor(1) as background, resources.db.read() as session:
        versions = _comparable_versions(session, version, alone=query.version is not None)
        covered = [*window, DecisionRecord.version_id.in_(versions)]
        # Drift is mostly our own work, and the rest is the database's.
        drifting = background.submit(_drift, resources, covered, version, model)
        days = _count_days(session, covered if query.version else window)
        performance = measure_performance(session, covered, model)
    drift, decisions = drifting.result(), sum(day.decisions for day in days)
    notices = drift_notices(drift) + (performance_notices(performance) if performance else [])
    if (others := decisions - drift.decisions) > 0:
        message = (
            f"{others:,} decisions of other models are counted, but not judged. Ask for their `version`."
        )
        notices.append(Notice("other_models", "version", message))
    return Monitoring(
        deployment=version.name,
        since=query.since,
        until=query.until,
        decisions=decisions,
        outcomes={outcome: sum(day.outcomes[outcome] for day in days) for outcome in get_args(Outcome)},
        days=days,
        model_id=version.model_id,
        versions=sorted(versions.values()),
        drift=drift,
        performance=performance,
        notices=notices,
    )


def _comparable_versions(session: Session, version: Version, alone: bool) -> dict[str, int]:
    """Numbers by id, of the versions whose raw probabilities mean the same as this one's."""
    records = session.scalars(
        select(VersionRecord).filter_by(deployment=version.name, model_id=version.model_id)
    )
    return {
        record.id: record.version
        for record in records
        if (record.version == version.version if alone else record.terms["bad_class"] == version.bad_class)
    }


def _count_days(session: Session, conditions: Conditions) -> list[Day]:
    day = func.date(DecisionRecord.created_at)
    counts = {
        outcome: func.count().filter(DecisionRecord.outcome == outcome) for outcome in get_args(Outcome)
    }
    query = select(day, *counts.values()).where(*conditions).group_by(day).order_by(day)
    return [
        Day(day=date, decisions=sum(numbers), outcomes=dict(zip(counts, numbers, strict=True)))
        for date, *numbers in session.execute(query)
    ]


def _drift(resources: Resources, conditions: Conditions, version: Version, model: Model) -> Drift:
    storage, (record, _) = resources.storage, read_plan(resources, version.model_id)
    features = model.encoder.features
    training = list(map(with_blanks_restored, load_distributions(storage, record).values(), features))
    scores = None
    if sample := load_sample(storage, record, version.bad_class):
        trained_on = load_training_scores(storage, record)[:, model.classes.index(version.bad_class)]
        scores = ScoreReference(
            sample.raw, trained_on, load_seen_rows(storage, record).training, len(model.classes)
        )
    return measure_drift(resources.db, conditions, features, training, scores)
