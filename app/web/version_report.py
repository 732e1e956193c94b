"""The content of a version's report for a validator. It has totals and settings, and no applicant's data."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from app.audit.differences import find_differences
from app.audit.schemas import Action, AuditEntry, AuditQuery
from app.audit.service import search_entries
from app.errors import Conflict, Notice
from app.evaluations.reports import make_report, resolve_options
from app.evaluations.schemas import DEFAULT_BANDS, Report
from app.infra.db.database import Database
from app.infra.resources import Resources
from app.lending.deployments.cutoffs import cutoffs_of_version
from app.lending.deployments.schemas import Cutoffs, Deployment, Version
from app.lending.deployments.service import get_deployment, get_version, list_versions
from app.lending.deployments.settings import chosen_settings
from app.lending.impact.fairness import MIN_GROUP_SIZE
from app.lending.impact.schemas import Fairness
from app.lending.monitoring.fairness import report_fairness
from app.lending.monitoring.schemas import FairnessQuery, Monitoring, MonitoringQuery
from app.lending.monitoring.service import monitor
from app.lending.policy.assessment import Assessor
from app.lending.policy.calibration import as_function
from app.models.cache import ModelGetter
from app.models.reference_data import EvaluationSet, load_scores
from app.models.scorecard.schemas import ScorecardQuery
from app.models.scorecard.service import get_scorecard
from app.models.service import find_ready
from app.pagination import PageQuery
from app.schemas import Json
from app.web.formatting import BASES, counted
from app.web.model_report import LEFT_OUT_FOR, ReportContent, gather_facts
from app.web.plots import curves, service
from app.web.plots.drawing.svg import Picture
from app.web.plots.lending import draw_cutoffs

_MAX_HISTORY = 100
# The notes of other actions, such as reviews and erasures, may describe an applicant.
_SWITCHES: list[Action] = ["version.created", "deployment.switched", "deployment.rolled_back"]


class HeldOut(NamedTuple):
    """What the version makes of the rows that its model never saw."""

    at_cutoff: Cutoffs
    """It has one line, or none if the version approves nobody."""
    table: Cutoffs
    curve: Picture | None
    calibrated: Report
    calibration_chart: Picture


class GroupReport(NamedTuple):
    """The fairness report on one field, without the groups so small that their rates describe a person."""

    report: Fairness
    n_left_out: int


@dataclass
class VersionReport:
    """All that the template shows about a version."""

    version: Version
    active: Deployment
    model: ReportContent
    monitoring: Monitoring
    fairness: list[GroupReport]
    versions: list[Version]
    """The latest `_MAX_HISTORY`."""
    changes: Json
    """How the version differs from the one that it replaced."""
    entries: list[AuditEntry] | None
    """The latest switches, or None if the key may not read the audit log."""
    names: dict[str, str]
    held_out: HeldOut | None = None
    why_no_held_out: str = ""
    roc: list[Picture] = field(default_factory=list)

    @property
    def is_history_cut(self) -> bool:
        return len(self.entries or ()) == _MAX_HISTORY

    @property
    def notices(self) -> list[Notice]:
        """The notices of the model and of the version, each once. A table has the columns left out."""
        of_model = (each for each in self.model.details.notices if each.code not in LEFT_OUT_FOR)
        return list(dict.fromkeys([*of_model, *self.version.notices]))


def gather_version_report(
    resources: Resources, name: str, number: int | None, load: ModelGetter, with_audit: bool
) -> VersionReport:
    """Collect the report on a version and its own decisions. By default it is the active one."""
    db, active = resources.db, get_deployment(resources.db, name)
    version = get_version(db, name, number or active.version)
    replaced = get_version(db, name, version.replaces) if version.replaces else version
    versions = list_versions(db, name, PageQuery(limit=_MAX_HISTORY)).items
    monitoring = monitor(
        resources, MonitoringQuery.model_validate({"version": version.version}), version, load
    )
    assessor = Assessor(version, load(version.model_id))
    report = VersionReport(
        version=version,
        active=active,
        model=_describe_model(resources, assessor),
        monitoring=monitoring,
        fairness=[_by_group(db, version, each, load) for each in version.protected if monitoring.decisions],
        versions=versions,
        changes=find_differences(chosen_settings(replaced), chosen_settings(version)),
        entries=_list_switches(db, name) if with_audit else None,
        names=service.model_names(
            db, (one for each in (version, replaced, *versions) for one in each.model_ids)
        ),
    )
    if performance := report.model.performance:
        with suppress(Conflict):  # its held-out rows are all of one class
            report.roc = [service.model_curves(curves.draw_roc, report.model.details, performance)]
    try:
        report.held_out = _try_on_held_out(resources, assessor, report.model.details.target)
    except Conflict as problem:
        report.why_no_held_out = problem.detail
    return report


def _describe_model(resources: Resources, assessor: Assessor) -> ReportContent:
    config, model = assessor.config, assessor.model
    content = gather_facts(resources, config.model_id, model, with_data=True, positive_class=config.bad_class)
    content.charts = service.main_mean_curves(resources, config.model_id, model, config.bad_class)
    scale = ScorecardQuery(bad_class=config.bad_class).model_copy(update=dict(config.points))
    with suppress(Conflict):  # only some models are scorecards
        content.scorecard = get_scorecard(resources, config.model_id, model, scale)
    return content


def _try_on_held_out(resources: Resources, assessor: Assessor, target: str | None) -> HeldOut:
    """Return the findings on the held-out rows, or raise a 409 if the model has none."""
    at_cutoff, table = cutoffs_of_version(resources, assessor, None), cutoffs_of_version(resources, assessor)
    raw, calibrated = _measure_calibration(resources, assessor, table.measured_on)
    named = [("The model's own", raw)]
    if assessor.config.calibration.method != "none":
        named.append(("Calibrated", calibrated))
    rows = counted(table.rows, f"{BASES[table.measured_on]} row")
    chart = curves.draw_calibration(named, target, assessor.config.bad_class, rows)
    curve = draw_cutoffs(table, at_cutoff.items) if table.items else None
    return HeldOut(at_cutoff, table, curve, calibrated, chart)


def _measure_calibration(
    resources: Resources, assessor: Assessor, basis: EvaluationSet
) -> tuple[Report, Report]:
    """Return the reports on the probability of the bad class, before and after its calibration."""
    config, model = assessor.config, assessor.model
    with resources.db.read() as session:
        record = find_ready(session, config.model_id)
    rows, bad = load_scores(resources.storage, record)[basis], model.classes.index(config.bad_class)
    scores = rows.scores.copy()
    scores[:, bad] = as_function(config.calibration)(scores[:, bad].copy())
    options = resolve_options(model, config.bad_class, None, DEFAULT_BANDS)
    return make_report(model, rows, options), make_report(model, rows._replace(scores=scores), options)


def _by_group(db: Database, version: Version, protected: str, load: ModelGetter) -> GroupReport:
    query = FairnessQuery.model_validate({"by": protected, "version": version.version})
    report = report_fairness(db, query, version, load)
    large = [group for group in report.groups if group.decisions >= MIN_GROUP_SIZE]
    return GroupReport(report.model_copy(update={"groups": large}), len(report.groups) - len(large))


def _list_switches(db: Database, name: str) -> list[AuditEntry]:
    """Return the latest switches, but none of a deleted deployment that had the same name."""

    def search(action: Action) -> list[AuditEntry]:
        query = AuditQuery.model_validate({"deployment": name, "action": action, "limit": _MAX_HISTORY})
        return search_entries(db, query).items

    deleted = max((each.id for each in search("deployment.deleted")), default="")
    entries = [each for action in _SWITCHES for each in search(action) if each.id > deleted]
    return sorted(entries, key=lambda each: each.id, reverse=True)[:_MAX_HISTORY]
