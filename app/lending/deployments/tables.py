"""The tables of deployments and their versions."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.infra.db.records import Record, now
from app.models.tables import ModelRecord


class DeploymentRecord(Record):
    __tablename__ = "deployments"
    noun = "deployment"

    name: Mapped[str] = mapped_column(unique=True)
    version: Mapped[int]
    switched_at: Mapped[datetime] = mapped_column(default=now)
    log_revision: Mapped[int] = mapped_column(BigInteger, server_default="0")  # see segments/changes.py


class VersionRecord(Record):
    """An immutable version. Its id is never reused, though its name and number may be after a delete."""

    __tablename__ = "deployment_versions"
    __table_args__ = (UniqueConstraint("deployment", "version"), UniqueConstraint("deployment", "id"))
    noun = "version"

    deployment: Mapped[str] = mapped_column(ForeignKey(DeploymentRecord.name, ondelete="CASCADE"))
    version: Mapped[int]
    replaces: Mapped[int | None]
    model_id: Mapped[str] = mapped_column(ForeignKey(ModelRecord.id), index=True)
    challenger_id: Mapped[str | None] = mapped_column(ForeignKey(ModelRecord.id), index=True)
    terms: Mapped[dict[str, Any]] = mapped_column(JSON)  # a `VersionConfig` and its format number
