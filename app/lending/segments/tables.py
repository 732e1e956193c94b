"""The tables of segments and of their arrays."""

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.infra.db.records import Base
from app.lending.deployments.tables import DeploymentRecord

FORMAT_VERSION = 1
"""Raise this when a column or the drift's bins change. Other formats are ignored, and then replaced."""


class SegmentRecord(Base):
    """A deployment's decisions whose ids are above `after_id`, up to and including `last_id`."""

    __tablename__ = "segments"
    __table_args__ = (Index(None, "deployment", "last_id"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    deployment: Mapped[str] = mapped_column(ForeignKey(DeploymentRecord.name, ondelete="CASCADE"))
    format: Mapped[int]
    after_id: Mapped[str]
    last_id: Mapped[str]
    rows: Mapped[int]


class ArrayRecord(Base):
    """One array of a segment: a column, or a version's totals. Each is a row, to be read or changed alone."""

    __tablename__ = "segment_arrays"

    segment_id: Mapped[str] = mapped_column(
        ForeignKey(SegmentRecord.id, ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


def totals_name(version: int) -> str:
    return f"totals of version {version}"
