"""A decision is two rows: a narrow one for searches and monitoring to scan, and its two bodies.

A review is a third row.
"""

import hashlib
from collections.abc import Callable, Iterable
from datetime import date
from functools import cache

from sqlalchemy import (
    JSON,
    Dialect,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    TypeDecorator,
    false,
    func,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from app.errors import check_format
from app.infra.db.records import Base, Record
from app.lending.deployments.tables import VersionRecord
from app.schemas import Json

ID_PREFIX = "decision"
FORMAT_VERSION = 2
# As text, because a database uses a partial index only if the query has the same constants.
IS_PENDING = text("outcome = 'refer' AND reviewed_outcome IS NULL")


def index_digest(text: str) -> bytes:
    """Return the digest that an index holds in place of a caller's text.

    An index can keep old copies of its entries, which would outlive an erasure.
    """
    return hashlib.sha256(text.encode()).digest()[:16]


def join_codes(codes: Iterable[str]) -> str | None:
    """Return notice codes as they are stored: each between two spaces, so that a search is exact."""
    joined = " ".join(dict.fromkeys(codes))
    return f" {joined} " if joined else None


class _KnownFormat(TypeDecorator[int]):
    """The type of the format column. Selecting it refuses a decision that a later release wrote."""

    impl = Integer
    cache_ok = True

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[int | None], int | None]:
        return _checked_format


@cache  # monitoring asks once for every decision
def _checked_format(version: int | None) -> int | None:
    check_format("decision", version or FORMAT_VERSION, FORMAT_VERSION)
    return version


class DecisionRecord(Record):
    """The narrow row of a decision, which searches and monitoring scan."""

    __tablename__ = "decisions"
    # An id begins with its time, so each index serves a time window too.
    __table_args__ = (
        ForeignKeyConstraint(["deployment", "version_id"], [VersionRecord.deployment, VersionRecord.id]),
        Index(None, "deployment", "id"),
        Index(None, "deployment", "outcome", "id"),
        Index(None, "outcome", "id"),
        Index(None, "reference_digest", "id"),
        Index(
            "ix_decisions_pending",
            *("outcome", "reviewed_outcome", "id", "deployment"),
            sqlite_where=IS_PENDING,
            postgresql_where=IS_PENDING,
        ),
    )
    noun = "decision"

    format: Mapped[int] = mapped_column(_KnownFormat, default=FORMAT_VERSION)
    deployment: Mapped[str]
    version_id: Mapped[str]
    reference_digest: Mapped[bytes | None]
    key_digest: Mapped[bytes | None] = mapped_column(unique=True)
    outcome: Mapped[str]
    probability: Mapped[float] = mapped_column(Double)
    raw_probability: Mapped[float] = mapped_column(Double)
    by_challenger: Mapped[bool] = mapped_column(server_default=false())
    leaf: Mapped[int | None]  # if the applicant reached just one
    notice_codes: Mapped[str | None]  # see join_codes
    features: Mapped[bytes]  # see snapshots.py
    # Only these columns ever change: the first by a review, and the others by a report of the repayment.
    reviewed_outcome: Mapped[str | None]
    went_bad: Mapped[bool | None]
    originated_on: Mapped[date | None]
    settled_on: Mapped[date | None]


FINAL_OUTCOME = func.coalesce(DecisionRecord.reviewed_outcome, DecisionRecord.outcome)


class BodyRecord(Base):
    """A decision's request and answer."""

    __tablename__ = "decision_bodies"

    id: Mapped[str] = mapped_column(ForeignKey(DecisionRecord.id, ondelete="CASCADE"), primary_key=True)
    made_by: Mapped[str | None]  # the digest of the `score` or `review` key that asked for it
    # Byte for byte as they were sent.
    request: Mapped[bytes]
    answer: Mapped[bytes]


class ReviewRecord(Record):
    """A review, under the id of its decision. Its outcome is the decision's `reviewed_outcome`."""

    __tablename__ = "reviews"
    noun = "review"

    id: Mapped[str] = mapped_column(ForeignKey(DecisionRecord.id, ondelete="CASCADE"), primary_key=True)
    key_id: Mapped[str | None]
    reviewer: Mapped[str]
    reasons: Mapped[list[Json]] = mapped_column(JSON)
    note: Mapped[str]
