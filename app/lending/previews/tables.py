"""The table of previews."""

from typing import Any

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.jobs.tables import JobSubject


class PreviewRecord(JobSubject):
    __tablename__ = "previews"
    noun = "preview"

    # No foreign keys: a preview may come before its deployment's first version.
    deployment: Mapped[str]
    dataset_id: Mapped[str | None]
    plan: Mapped[dict[str, Any]] = mapped_column(JSON)
    # These two are set together, when the job succeeds.
    report: Mapped[dict[str, Any] | None] = mapped_column(JSON)
    file_key: Mapped[str | None]
    pending_erasure: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))  # see erasure.py
