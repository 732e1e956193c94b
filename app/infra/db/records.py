"""What all tables share: their base classes, ids that sort by time, and times in UTC."""

import secrets
import time
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, TypeVar

from sqlalchemy import DateTime, Dialect, MetaData, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from app.errors import NotFound

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def now() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    """Return a new opaque id. Later ids sort after earlier ones, which pagination relies on."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def time_of_id(record_id: str) -> datetime:
    """Return the time at which an id was created."""
    return _EPOCH + int(record_id.rpartition("_")[2][:14], 16) * _MICROSECOND


def first_id_at(prefix: str, moment: datetime) -> str:
    """Return a string that sorts after every id created before `moment`, and before all others."""
    return f"{prefix}_{min(max((moment - _EPOCH) // _MICROSECOND, 0), 16**14 - 1):014x}"


class UtcDateTime(TypeDecorator[datetime]):
    """A timestamp column that returns UTC on both databases. SQLite stores no time zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    """The base class of all tables."""

    type_annotation_map: ClassVar[dict[Any, Any]] = {datetime: UtcDateTime}
    # SQLite can alter only the constraints that have a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )


class Record(Base):
    """The base class of tables whose rows callers fetch by id. `noun` names a row in error messages."""

    __abstract__ = True
    noun: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-2)
    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)


RecordT = TypeVar("RecordT", bound=Record)


def find(session: Session, table: type[RecordT], record_id: str, *, lock: bool = False) -> RecordT:
    """Return the record, or raise a 404. With `lock`, it is locked until the transaction ends."""
    record = session.get(table, record_id, with_for_update={"of": table} if lock else None)
    if record is None:
        raise NotFound(
            f"There is no {table.noun} {record_id[:80]!r}. Check the id; it may have been deleted."
        )
    return record
