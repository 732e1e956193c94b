"""The tables of segments and of their arrays."""

from typing import NamedTuple

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.infra.db.records import Base
from app.lending.deployments.tables import DeploymentRecord

FORMAT_VERSION = 2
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
    """One array of a segment: a column, totals or a derived table. Each is read or changed alone."""

    __tablename__ = "segment_arrays"

    segment_id: Mapped[str] = mapped_column(
        ForeignKey(SegmentRecord.id, ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Decider(NamedTuple):
    """One side of one version. Its decisions are counted in the bins of its own model."""

    version: int
    by_challenger: bool

    @property
    def totals_name(self) -> str:
        return f"totals of version {self.version}{', challenger' if self.by_challenger else ''}"
