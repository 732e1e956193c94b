"""The Idempotency-Keys of requests that created something, each stored in the transaction that created it."""

from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, event, insert
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.infra.db.records import Base, Record, now

RETENTION = timedelta(hours=24)


class IdempotencyRecord(Base):
    """A key that was used, and the id of what its request created. It holds nothing of the content."""

    __tablename__ = "idempotency_keys"

    key_digest: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[str]
    record_id: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class KeyedRequest(NamedTuple):
    """A request with an Idempotency-Key, and the table in which it will create a record."""

    key_digest: str
    request_digest: str
    table: type[Record]


current_request = ContextVar[KeyedRequest | None]("current_request", default=None)


@event.listens_for(Record, "after_insert", propagate=True)
def _store_key(_: Any, connection: Connection, record: Record) -> None:
    """Store the key with its record. If another request has stored it, this transaction fails."""
    if (request := current_request.get()) and isinstance(record, request.table):
        digests = {"key_digest": request.key_digest, "request_digest": request.request_digest}
        connection.execute(insert(IdempotencyRecord).values(record_id=record.id, **digests))


def delete_expired_keys(session: Session) -> None:
    session.execute(delete(IdempotencyRecord).where(IdempotencyRecord.created_at < now() - RETENTION))
