"""The table of API keys."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from app.infra.db.records import Record


class KeyRecord(Record):
    __tablename__ = "keys"
    noun = "key"

    name: Mapped[str]
    scope: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    revoked_at: Mapped[datetime | None]
