"""Read the record: one decision, a page of them, or all that match."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Row, Select, select

from app.db import Database, find, first_id_at
from app.decisions.schemas import Search, SearchQuery
from app.decisions.tables import ID_PREFIX, BodyRecord, DecisionRecord, index_digest, join_codes
from app.deployments.tables import VersionRecord
from app.errors import NotFound
from app.predictions.scoring import Json

Conditions = Sequence[ColumnElement[bool]]
Stored = Row[*tuple[Any, ...]]
"""The columns of `WITH_BODIES`."""

WITH_BODIES = select(
    DecisionRecord.id, DecisionRecord.format, DecisionRecord.went_bad, BodyRecord.request, BodyRecord.answer
).join(BodyRecord)
# Numbers keep the digits that they were sent with. NaN, which is not JSON, was taken as missing.
_AS_SENT = json.JSONDecoder(
    parse_float=orjson.Fragment, parse_int=orjson.Fragment, parse_constant=lambda _: None
)


def matching(search: Search) -> list[ColumnElement[bool]]:
    conditions = []
    if search.reference is not None:
        conditions.append(DecisionRecord.reference_digest == index_digest(search.reference))
    for column, value in (
        (DecisionRecord.deployment, search.deployment),
        (DecisionRecord.outcome, search.outcome),
    ):
        if value is not None:
            # An expression keeps SQLite from taking this column's index over the reference's far better one.
            conditions.append((column if search.reference is None else column + "") == value)
    if search.notice:
        conditions.append(DecisionRecord.notice_codes.contains(join_codes([search.notice]), autoescape=True))
    if search.since:
        conditions.append(DecisionRecord.id >= first_id_at(ID_PREFIX, search.since))
    if search.until:
        conditions.append(DecisionRecord.id < first_id_at(ID_PREFIX, search.until))
    return conditions


def in_chunks(db: Database, query: Select[*tuple[Any, ...]], size: int) -> Iterator[Sequence[Stored]]:
    """Oldest first, each chunk by a short query of its own. `query` must select the decision's id."""
    rest = query = query.order_by(DecisionRecord.id).limit(size)
    while True:
        with db.connect() as connection:
            rows = connection.execute(rest).all()
        if rows:
            yield rows
        if len(rows) < size:
            return
        rest = query.where(DecisionRecord.id > rows[-1].id)


def get_decision(db: Database, decision_id: str, reader: str | None) -> Json:
    """`reader` is the digest of a key that may see only the decisions that it made."""
    query = WITH_BODIES.where(DecisionRecord.id == decision_id)
    with db.read() as session:
        stored = session.execute(query.where(BodyRecord.made_by == reader) if reader else query).first()
    if stored is None:
        whose = " that this key made" if reader else ""
        raise NotFound(
            f"There is no decision {decision_id[:80]!r}{whose}. Check the id; it may have been erased."
        )
    return describe(stored)


def search_decisions(db: Database, search: SearchQuery) -> Json:
    query = WITH_BODIES.where(*matching(search)).order_by(DecisionRecord.id.desc())
    if search.cursor:
        query = query.where(DecisionRecord.id < search.cursor)
    with db.read() as session:
        rows = session.execute(query.limit(search.limit + 1)).all()
    shown = rows[: search.limit]
    return {
        "items": list(map(describe, shown)),
        "next_cursor": shown[-1].id if len(rows) > len(shown) else None,
    }


def find_by_key(db: Database, key_digest: bytes) -> BodyRecord | None:
    with db.read() as session:
        return session.scalar(select(BodyRecord).join(DecisionRecord).filter_by(key_digest=key_digest))


def find_with_version(db: Database, decision_id: str) -> tuple[DecisionRecord, BodyRecord, VersionRecord]:
    with db.read() as session:
        decision, body = find(session, DecisionRecord, decision_id), session.get(BodyRecord, decision_id)
        if body is None:
            raise NotFound("The decision was erased just now.")
        return decision, body, find(session, VersionRecord, decision.version_id)


def describe(stored: Stored) -> Json:
    """The fields of a `RecordedDecision`, ready for orjson."""
    request = _AS_SENT.decode(stored.request.decode())
    return {**read_answer(stored.answer), "applicant": request["applicant"], "went_bad": stored.went_bad}


def read_answer(stored: bytes) -> Json:
    """The fields of a `Decision`. In format 1 the cutoffs alone gave the outcome."""
    answer: Json = orjson.loads(stored)
    answer.setdefault("model_outcome", answer["outcome"])
    return answer
