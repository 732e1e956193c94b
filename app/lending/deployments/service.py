"""The creation, switching, lookup and deletion of deployments in the database."""

from contextlib import suppress

from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.audit import service as audit
from app.audit.differences import find_differences
from app.audit.schemas import Action
from app.errors import Conflict, NotFound, check_format
from app.infra.db.database import Database
from app.infra.db.records import find, new_id, now
from app.lending.deployments.schemas import (
    Deployment,
    DeploymentQuery,
    Version,
)
from app.lending.deployments.settings import chosen_settings
from app.lending.deployments.tables import DeploymentRecord, VersionRecord
from app.lending.policy.schemas import VersionConfig
from app.models.service import find_ready
from app.pagination import Page, PageQuery, paginate
from app.schemas import Json

FORMAT_VERSION = 2
HAS_DECISIONS = (
    "The deployment has decisions on record, which need its versions to be replayed. "
    "Keep it, or first erase them with POST /v1/decisions/erase."
)

_IS_ACTIVE = (DeploymentRecord.name == VersionRecord.deployment) & (
    DeploymentRecord.version == VersionRecord.version
)


def add_version(db: Database, name: str, config: VersionConfig, expected: int | None = None) -> Deployment:
    """Store the next version, and make it the active one.

    If `expected` is given, raise a 409 unless that version is the active one. A new deployment has version 0.
    """
    with db.write() as session:
        for model_id in sorted(config.model_ids):
            find_ready(session, model_id, lock=True)
        with suppress(IntegrityError), session.begin_nested():  # it exists, or is being made just now
            session.add(DeploymentRecord(id=new_id("deployment"), name=name, version=0))
        deployment = _find(session, name, lock=True)
        if expected not in (None, deployment.version):
            raise switched_meanwhile(deployment.version)
        latest = session.scalar(select(func.max(VersionRecord.version)).filter_by(deployment=name))
        version = VersionRecord(
            id=new_id("version"),
            deployment=name,
            version=(latest or 0) + 1,
            replaces=deployment.version or None,
            model_id=config.model_id,
            challenger_id=config.challenger and config.challenger.model_id,
            terms={"format": FORMAT_VERSION, **config.model_dump(mode="json")},
        )
        session.add(version)
        _activate(session, deployment, version.version, "version.created", version.terms.get("note"))
        return _describe(session, deployment)


def find_rollback(db: Database, name: str, number: int | None) -> tuple[int, VersionRecord]:
    """Return the number of the active version, and the version that a rollback would activate."""
    with db.read() as session:
        active = find_version(session, name)
        if (number := number or active.replaces) is None:
            raise Conflict("Version 1 is active, and it replaced none. Name the `version` to switch to.")
        return active.version, find_version(session, name, number)


def switch(db: Database, name: str, expected: int, number: int, note: str | None = None) -> Deployment:
    """Activate version `number`. Raise a 409 if another version than `expected` became active meanwhile."""
    with db.write() as session:
        deployment = _find(session, name, lock=True)
        if deployment.version not in (expected, number):
            raise switched_meanwhile(deployment.version)
        action: Action = "deployment.rolled_back" if number < deployment.version else "deployment.switched"
        if number != deployment.version:
            _activate(session, deployment, number, action, note)
        return _describe(session, deployment)


def switched_meanwhile(active: int) -> Conflict:
    return Conflict(f"Someone switched to version {active} meanwhile. Look, and try again.")


def delete_deployment(db: Database, name: str) -> None:
    try:
        with db.write() as session:
            session.delete(_find(session, name, lock=True))
            audit.record(session, "deployment.deleted", name, deployment=name)
    except IntegrityError:
        raise Conflict(HAS_DECISIONS) from None


def get_deployment(db: Database, name: str) -> Deployment:
    with db.read() as session:
        return _describe(session, _find(session, name))


def get_as_made(db: Database, version_id: str) -> Deployment:
    """Return the deployment as it was when this version was made."""
    with db.read() as session:
        version = describe_version(find(session, VersionRecord, version_id))
    return Deployment(**dict(version), switched_at=version.created_at)


def list_deployments(db: Database, page: DeploymentQuery) -> Page[Deployment]:
    query = select(DeploymentRecord)
    if page.model_id:
        is_used = (VersionRecord.model_id == page.model_id) | (VersionRecord.challenger_id == page.model_id)
        users = select(VersionRecord.deployment).where(is_used)
        query = query.where(DeploymentRecord.name.in_(users))
    with db.read() as session:
        return paginate(session, query, page, lambda record: _describe(session, record))


def get_version(db: Database, name: str, number: int | None) -> Version:
    with db.read() as session:
        return describe_version(find_version(session, name, number))


def list_versions(db: Database, name: str, page: PageQuery) -> Page[Version]:
    with db.read() as session:
        _find(session, name)
        return paginate(session, select(VersionRecord).filter_by(deployment=name), page, describe_version)


def find_version(session: Session, name: str, number: int | None = None) -> VersionRecord:
    """Return a deployment's version, by default the active one, or raise a 404."""
    active = _find(session, name).version
    record = session.scalar(select(VersionRecord).filter_by(deployment=name, version=number or active))
    if record is None:
        raise NotFound(f"{name!r} has no version {number}. GET /v1/deployments/{name}/versions lists them.")
    return record


def active_version_ids(db: Database) -> dict[str, str]:
    """Return the id of each deployment's active version, by the deployment's name."""
    with db.read() as session:
        query = select(VersionRecord.deployment, VersionRecord.id).join(DeploymentRecord, _IS_ACTIVE)
        return dict(session.execute(query).all())


def describe_version(record: VersionRecord) -> Version:
    check_format("deployment's version", record.terms["format"], FORMAT_VERSION)
    own = {"version": record.version, "replaces": record.replaces, "created_at": record.created_at}
    return Version.model_validate({**record.terms, **own, "name": record.deployment})


def _find(session: Session, name: str, *, lock: bool = False) -> DeploymentRecord:
    query = select(DeploymentRecord).filter_by(name=name)
    # This lock leaves the row's key free, so decisions that refer to it can still be stored.
    record = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if record is None:
        raise NotFound(f"There is no deployment {name[:100]!r}. GET /v1/deployments lists them.")
    return record


def _activate(
    session: Session, deployment: DeploymentRecord, number: int, action: Action, note: str | None
) -> None:
    """Switch to a version, and write to the audit log how its settings differ from those in force."""
    name = deployment.name
    before = _settings(find_version(session, name)) if deployment.version else {}
    changes = find_differences(before, _settings(find_version(session, name, number)))
    audit.record(session, action, name, deployment=name, note=note, changes=changes)
    deployment.version, deployment.switched_at = number, now()


def _settings(record: VersionRecord) -> Json:
    return {"version": record.version, **chosen_settings(describe_version(record))}


def _describe(session: Session, deployment: DeploymentRecord) -> Deployment:
    version = describe_version(find_version(session, deployment.name, deployment.version))
    return Deployment(**dict(version), switched_at=deployment.switched_at)
