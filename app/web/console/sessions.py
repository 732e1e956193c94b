"""Console sessions. A session stands for an API key, but its token opens only the console."""

import secrets
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Mapped, mapped_column

from app.auth.service import digest
from app.infra.db.database import Database
from app.infra.db.records import Base, now

COOKIE = "leafpath_session"
LIFETIME = timedelta(hours=12)


class SessionRecord(Base):
    __tablename__ = "sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_digest: Mapped[str]
    expires_at: Mapped[datetime]


def open_session(db: Database, key_digest: str) -> str:
    """Start a session and return its token. Only the token's digest is stored."""
    token = secrets.token_urlsafe(32)
    with db.write() as session:
        session.execute(delete(SessionRecord).where(SessionRecord.expires_at <= now()))
        session.add(SessionRecord(digest=digest(token), key_digest=key_digest, expires_at=now() + LIFETIME))
    return token


def find_key_digest(db: Database, token: str) -> str | None:
    """Return the digest of the session's API key, or None if the session has ended."""
    query = select(SessionRecord.key_digest).filter_by(digest=digest(token))
    with db.read() as session:
        return session.scalar(query.where(SessionRecord.expires_at > now()))


def close_session(db: Database, token: str) -> None:
    with db.write() as session:
        session.execute(delete(SessionRecord).filter_by(digest=digest(token)))
