"""A decision log of any size, which SQLite makes by copying a server's few real decisions."""

import time
from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import Table, func, select

from app.infra.db.records import Base, now
from app.lending.decisions.tables import DecisionRecord, index_digest
from app.lending.segments.builder import SEGMENT_ROWS
from app.lending.segments.columns import COLUMNS
from app.lending.segments.tables import ArrayRecord, SegmentRecord
from tests.servers import Server

_YEAR = timedelta(days=365)
_ROWS_PER_TRANSACTION = 50_000
_UNIFORM = "(abs(random() % 1000000) / 1e6)"
_COPY_ID = "printf('decision_%014x%010x', :start + n * :step, n)"
# Every referral is reviewed but one in a thousand, and so is one other decision in a hundred.
_REVIEWED = "CASE WHEN outcome = 'refer' THEN n % 1000 > 0 ELSE n % 100 = 0 END"
_REVIEWED_OUTCOME = f"CASE WHEN {_REVIEWED} THEN iif(n % 3, 'approve', 'decline') END"
_IS_GRANTED = f"coalesce({_REVIEWED_OUTCOME}, outcome) = 'approve'"
_TIME = "(:start + n * :step) / 1000000, 'unixepoch'"
_DECISION = {
    "id": _COPY_ID,
    "created_at": f"datetime({_TIME})",
    "reference_digest": "index_digest('copy-' || n)",
    "key_digest": "NULL",
    "probability": f"probability * (1 - {_UNIFORM} / 100)",
    "reviewed_outcome": _REVIEWED_OUTCOME,
    "went_bad": f"iif({_IS_GRANTED}, {_UNIFORM} < probability, NULL)",
    "settled_on": f"iif({_IS_GRANTED}, min(date({_TIME}, (n % 200) || ' days'), date()), NULL)",
}
# Paths would fill the disk once copied.
_BODY = {"id": _COPY_ID, "answer": "short_answer"}
_SAMPLES = """
    CREATE TEMP TABLE samples AS
    SELECT *, CAST(json_set(CAST(answer AS TEXT), '$.paths', json('[]')) AS BLOB) AS short_answer
    FROM decisions JOIN decision_bodies USING (id) WHERE id > printf('decision_%014x', :end)
"""
_REVIEWS = """
    INSERT INTO reviews (id, created_at, reviewer, reasons, note)
    SELECT id, created_at, 'benchmark', '[]', 'Checked' FROM decisions
    WHERE reviewed_outcome IS NOT NULL AND id NOT IN (SELECT id FROM reviews)
"""


def add_copies(server: Server, numbers: range) -> None:
    """Store a copy for each number, with the reference `copy-NUMBER`. A million fill the year to yesterday.

    Most referrals get a review, and every loan a repayment.
    """
    end = int((now() - timedelta(days=1)).replace(hour=0, minute=0, second=0).timestamp()) * 10**6
    step = int(_YEAR.total_seconds())  # in microseconds, of which a year has a million times as many
    times = {"start": end - step * 10**6, "step": step, "end": end}
    tables = Base.metadata.tables
    inserts = [_copy_into(tables["decisions"], _DECISION), _copy_into(tables["decision_bodies"], _BODY)]
    with server.database().engine.connect() as pooled:
        connection = pooled.connection.driver_connection
        assert connection is not None
        pooled.detach()  # it will have settings of its own
        connection.create_function("index_digest", 1, index_digest)
        connection.executescript(
            "PRAGMA synchronous=OFF; PRAGMA secure_delete=OFF; PRAGMA cache_size=-500000"
        )
        connection.execute(_SAMPLES, times)
        for first in numbers[::_ROWS_PER_TRANSACTION]:
            span = {"first": first, "stop": min(first + _ROWS_PER_TRANSACTION, numbers.stop)}
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                for statement in inserts:
                    connection.execute(statement, times | span)
        with connection:
            connection.execute(_REVIEWS)


def wait_for_segments(server: Server, n_derived: int = 0) -> None:
    """Wait until the server has caught up with the copies, as it would have if they had come one by one.

    Each segment must have `n_derived` arrays beside its columns and its one version's totals.
    """
    n_arrays = select(func.count()).where(ArrayRecord.segment_id == SegmentRecord.id).scalar_subquery()
    finished = select(func.coalesce(func.sum(SegmentRecord.rows), 0)).where(
        n_arrays > len(COLUMNS) + n_derived
    )
    while True:
        with server.database().read() as session:
            if (
                session.execute(
                    select(func.count(DecisionRecord.id) - finished.scalar_subquery())
                ).scalar_one()
                < SEGMENT_ROWS
            ):
                return
        time.sleep(1)


def _copy_into(table: Table, changed: Mapping[str, str]) -> str:
    """Return the statement that copies samples into the table. `changed` has SQL for some columns."""
    names = table.columns.keys()
    return f"""
        WITH RECURSIVE numbers(n) AS (SELECT :first UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :stop)
        INSERT INTO {table.name} ({", ".join(names)})
        SELECT {", ".join(changed.get(name, name) for name in names)}
        FROM numbers CROSS JOIN samples ON samples.rowid = 1 + n % (SELECT count(*) FROM samples)
    """
