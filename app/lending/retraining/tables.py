"""The table of extracts."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from app.jobs.tables import JobSubject


class ExtractRecord(JobSubject):
    """An extract. It outlives its dataset, so that an erasure can still name the models trained on that."""

    __tablename__ = "extracts"
    noun = "extract"

    deployment: Mapped[str]
    name: Mapped[str]
    since: Mapped[datetime | None]
    until: Mapped[datetime]
    erased: Mapped[int] = mapped_column(default=0)
    # These three are set together, when the job succeeds.
    dataset_id: Mapped[str | None]
    rows: Mapped[int | None]
    ids_key: Mapped[str | None]  # the file with the packed ids of the rows' decisions
