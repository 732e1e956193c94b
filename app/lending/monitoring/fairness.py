"""The fairness report on a deployment's live decisions."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from app.errors import InvalidInput, suggest
from app.infra.db.database import Database
from app.lending.deployments.schemas import Version
from app.lending.impact.fairness import measure_fairness
from app.lending.impact.groups import find_value, make_groups, to_labels
from app.lending.impact.proxies import SAMPLE_ROWS, FeatureSample
from app.lending.impact.rates import Verdicts
from app.lending.monitoring.schemas import DeploymentFairness, FairnessQuery
from app.lending.policy.assessment import Assessor
from app.lending.policy.protected import field_key
from app.lending.policy.sides import assess_readable
from app.lending.segments.columns import final_outcomes, take
from app.lending.segments.derived import Derivation, derive, read_applicants
from app.lending.segments.scan import scan
from app.models.cache import ModelGetter
from app.tabular.values.labels import quoted

_COLUMNS = ["id", "version", "by_challenger", "outcome", "reviewed_outcome", "probability", "went_bad"]


def field_labels(field: str) -> Derivation:
    """Return the derivation of each applicant's value for a field."""
    return Derivation(
        f"labels of {field_key(field)}",
        lambda applicants, days: pa.table(
            {"label": to_labels((find_value(each, field) for each in applicants), days)}
        ),
    )


def report_fairness(
    db: Database, query: FairnessQuery, version: Version, get_model: ModelGetter
) -> DeploymentFairness:
    """Return the report on the decisions that `query` covers. The proxies are among `version`'s features."""
    field = next((each for each in version.protected if field_key(each) == field_key(query.by)), query.by)
    config = version.of_side(query.side or "champion")
    decisions = scan(db, version.name, query, _COLUMNS).columns
    if query.version:
        decisions = take(decisions, decisions["version"] == query.version)
    if query.side:
        decisions = take(decisions, decisions["by_challenger"] == (query.side == "challenger"))
    ids = decisions["id"]
    drawn = np.sort(np.random.default_rng(0).choice(len(ids), min(len(ids), SAMPLE_ROWS), replace=False))
    applicants = read_applicants(db, ids[drawn])
    if applicants and field not in version.protected:
        _check_is_sent(field, {name for each in applicants.values() for name in each}, version.protected)
    batch, rows = assess_readable(Assessor(config, get_model(config.model_id)), list(applicants.values()))
    readable = [position for position, row in zip(applicants, rows, strict=True) if isinstance(row, int)]
    report = measure_fairness(
        field,
        make_groups(derive(db, version.name, field_labels(field), ids)["label"], field, query.bands),
        Verdicts(decisions["outcome"], decisions["probability"]),
        final_outcomes(decisions) if query.outcomes == "final" else decisions["outcome"],
        decisions["went_bad"],
        FeatureSample(batch.applicants.features, batch.applicants.matrix, drawn[readable]),
        query.reference,
    )
    versions = np.flatnonzero(np.bincount(decisions["version"])).tolist()
    return DeploymentFairness(
        **dict(report),
        since=query.since,
        until=query.until,
        outcomes=query.outcomes,
        deployment=version.name,
        versions=versions,
    )


def _check_is_sent(field: str, sent: set[str], protected: Iterable[str]) -> None:
    """Raise a 422 for what is probably a typing error, before the whole log is read for it."""
    if field_key(field) not in map(field_key, sent):
        message = f"{quoted(field)} is not protected, and the applications have no such field."
        raise InvalidInput.at("by", f"{message} {suggest(field, sorted({*protected, *sent}))}")
