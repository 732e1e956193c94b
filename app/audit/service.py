"""Writing and searching the audit log."""

from contextvars import ContextVar

from pydantic_core import to_jsonable_python
from sqlalchemy import column, select, table
from sqlalchemy.orm import Session

from app.audit.schemas import Action, Actor, AuditEntry, AuditQuery
from app.audit.tables import ID_PREFIX, AuditRecord
from app.infra.db.database import Database
from app.infra.db.records import first_id_at, new_id, time_of_id
from app.pagination import Page, paginate
from app.schemas import Json

ALL_DEPLOYMENTS = "all deployments"
"""The subject of an export or an erasure that names no deployment."""

_COMMAND_LINE = Actor(key_id=None, name="command line")
current_actor = ContextVar("current_actor", default=_COMMAND_LINE)
"""Whoever the current code acts for. Checking a request's key sets it, in the API and the console alike."""

# A reviewer's note may describe the applicant. So it is stored only with the review, which erasure removes.
_REVIEWS = table("reviews", column("id"), column("note"))


def record(
    session: Session,
    action: Action,
    subject: str,
    *,
    deployment: str | None = None,
    note: str | None = None,
    changes: Json | None = None,
    **details: object,
) -> None:
    """Add an entry, if the caller's transaction commits. Pass no applicant's data, and no reference."""
    actor, entry_id = current_actor.get(), new_id(ID_PREFIX)
    entry = AuditRecord(
        id=entry_id,
        created_at=time_of_id(entry_id),
        key_id=actor.key_id,
        actor_name=actor.name,
        action=action,
        subject=subject,
        deployment=deployment,
        note=note,
        changes=changes or {},
        changed="".join(map(_searchable, changes or ())),
        details=to_jsonable_python({name: value for name, value in details.items() if value is not None}),
    )
    session.add(entry)


def search_entries(db: Database, search: AuditQuery) -> Page[AuditEntry]:
    """Return a page of the matching entries, newest first."""
    filters = search.model_dump(include={"deployment", "action", "subject", "key_id"}, exclude_none=True)
    query = select(AuditRecord).filter_by(**filters)
    if search.changed:
        query = query.where(AuditRecord.changed.contains(_searchable(search.changed), autoescape=True))
    if search.since:
        query = query.where(AuditRecord.id >= first_id_at(ID_PREFIX, search.since))
    if search.until:
        query = query.where(AuditRecord.id < first_id_at(ID_PREFIX, search.until))
    with db.read() as session:
        page = paginate(session, query, search, _describe)
        reviews = {each.subject: each for each in page.items if each.action == "decision.reviewed"}
        for decision_id, note in session.execute(select(_REVIEWS).where(_REVIEWS.c.id.in_(reviews))):
            reviews[decision_id].note = note
    return page


def _searchable(setting: str) -> str:
    """Return a name as it is stored. The form of a group then starts that of each of its settings."""
    return f"\n{setting}."


def _describe(entry: AuditRecord) -> AuditEntry:
    actor = Actor(key_id=entry.key_id, name=entry.actor_name)
    return AuditEntry.model_validate({**vars(entry), "at": entry.created_at, "actor": actor})
