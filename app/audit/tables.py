"""The table of audit entries. Its rows are never changed or deleted."""

from typing import Any

from sqlalchemy import JSON, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.infra.db.records import Record

ID_PREFIX = "audit"


class AuditRecord(Record):
    """One entry. It has no foreign keys, since it outlives whatever it names."""

    __tablename__ = "audit_log"
    __table_args__ = (
        Index(None, "deployment", "id"),
        Index(None, "action", "id"),
        Index(None, "subject", "id"),
    )
    noun = "audit entry"

    key_id: Mapped[str | None]
    actor_name: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    deployment: Mapped[str | None]
    note: Mapped[str | None]
    changes: Mapped[dict[str, Any]] = mapped_column(JSON)
    changed: Mapped[str]  # the names in `changes`, to search by
    details: Mapped[dict[str, Any]] = mapped_column(JSON)
