"""Reads of the decision log: one decision, a page of them, or all that match."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Row, Select, and_, func, select

from app.errors import NotFound
from app.infra.db.database import Database
from app.infra.db.records import find, first_id_at
from app.lending.decisions.schemas import Search, SearchQuery
from app.lending.decisions.tables import (
    FINAL_OUTCOME,
    ID_PREFIX,
    IS_PENDING,
    BodyRecord,
    DecisionRecord,
    ReviewRecord,
    index_digest,
    join_codes,
)
from app.lending.deployments.tables import VersionRecord
from app.schemas import Json

Conditions = Sequence[ColumnElement[bool]]
Stored = Row[*tuple[Any, ...]]
"""A row that starts with the columns of `WITH_BODIES`, or of a similar query."""

WITH_BODIES = select(
    DecisionRecord.id, DecisionRecord.format, DecisionRecord.went_bad, BodyRecord.request, BodyRecord.answer
).join(BodyRecord)
_WITH_REVIEWS = WITH_BODIES.outerjoin(ReviewRecord, ReviewRecord.id == DecisionRecord.id).add_columns(
    DecisionRecord.originated_on,
    DecisionRecord.settled_on,
    DecisionRecord.reviewed_outcome,
    ReviewRecord.created_at.label("reviewed_at"),
    ReviewRecord.key_id,
    ReviewRecord.reviewer,
    ReviewRecord.reasons,
    ReviewRecord.note,
)
PAGE_BYTES = 16 << 20
_MAX_SPELLINGS = 256
_ROWS_PER_CHUNK, _BYTES_PER_CHUNK = 250, 4 << 20
# Both databases know a body's length without reading it.
_SIZES = select(DecisionRecord.id, func.length(BodyRecord.request) + func.length(BodyRecord.answer)).join(
    BodyRecord
)
# Numbers keep the digits that they were sent with. NaN, which is not JSON, was taken as missing.
_AS_SENT = json.JSONDecoder(
    parse_float=orjson.Fragment, parse_int=orjson.Fragment, parse_constant=lambda _: None
)


class DecisionPage(NamedTuple):
    items: Iterator[Json]
    """The decisions. Keep only what you need of each: parsing can multiply its size by twenty."""
    next_cursor: str | None


def matching(search: Search, *, any_case: bool = False) -> list[ColumnElement[bool]]:
    """Return the SQL conditions for a search. With `any_case`, the reference may be in another case."""
    conditions: list[ColumnElement[bool]] = []
    if search.reference is not None:
        spellings = _in_other_cases(search.reference) if any_case else [search.reference]
        conditions.append(DecisionRecord.reference_digest.in_(list(map(index_digest, spellings))))
    is_pending = search.pending or search.final_outcome == "refer"
    if is_pending:
        conditions.append(and_(IS_PENDING))
    if search.pending is False:
        conditions.append(FINAL_OUTCOME != "refer")
    if search.final_outcome:
        conditions.append(FINAL_OUTCOME.in_([search.final_outcome]))
    has_better_index = search.reference is not None or is_pending
    for column, value in (
        (DecisionRecord.deployment, search.deployment),
        (DecisionRecord.outcome, search.outcome),
    ):
        if value is not None:
            # An expression keeps SQLite from taking this column's index over a far better one.
            conditions.append((column + "" if has_better_index else column) == value)
    if search.notice:
        conditions.append(DecisionRecord.notice_codes.contains(join_codes([search.notice]), autoescape=True))
    if search.since:
        conditions.append(DecisionRecord.id >= first_id_at(ID_PREFIX, search.since))
    if search.until:
        conditions.append(DecisionRecord.id < first_id_at(ID_PREFIX, search.until))
    return conditions


def _in_other_cases(reference: str) -> set[str]:
    """Return the spellings to look up, since the index holds only digests.

    They are all the spellings of a reference with few letters, or else those with each word in one case.
    """
    spellings = {reference, reference.lower(), reference.upper(), reference.title(), reference.capitalize()}
    for parts in reference, re.split(r"([\W\d_]+)", reference):
        cases = [{part, part.lower(), part.upper(), part.title()} for part in parts]
        if math.prod(map(len, cases)) <= _MAX_SPELLINGS:
            return spellings | set(map("".join, product(*cases)))
    return spellings


def in_chunks(
    db: Database, query: Select[*tuple[Any, ...]], conditions: Conditions, size: int
) -> Iterator[Sequence[Stored]]:
    """Yield the matching rows, oldest first, a short query at a time. `query` must select the id."""
    query = query.order_by(DecisionRecord.id).limit(size)
    rest = query.where(*conditions)
    while True:
        with db.connect() as connection:
            rows = connection.execute(rest).all()
        if rows:
            yield rows
        if len(rows) < size:
            return
        # Of two lower bounds SQLite seeks to the first, so this one must come before the period's start.
        rest = query.where(DecisionRecord.id > rows[-1].id, *conditions)


def get_decision(db: Database, decision_id: str, reader: str | None) -> Json:
    """Return a decision, or raise a 404. `reader` is the digest of an API key that sees only its own."""
    query = _WITH_REVIEWS.where(DecisionRecord.id == decision_id)
    with db.read() as session:
        stored = session.execute(query.where(BodyRecord.made_by == reader) if reader else query).first()
    if stored is None:
        raise _not_found(decision_id, reader)
    return describe(stored)


def search_decisions(
    db: Database, search: SearchQuery, *, any_case: bool = False, oldest_first: bool = False
) -> DecisionPage:
    """Return a page of matches, by default newest first. It ends early once it reaches `PAGE_BYTES`."""
    ids_column = DecisionRecord.id
    query = _SIZES.where(*matching(search, any_case=any_case))
    query = query.order_by(ids_column if oldest_first else ids_column.desc())
    if search.cursor:
        query = query.where(ids_column > search.cursor if oldest_first else ids_column < search.cursor)
    with db.read() as session:
        sizes = session.execute(query.limit(search.limit + 1)).all()
    ids = next(_split_by_bytes(sizes[: search.limit], PAGE_BYTES), [])
    return DecisionPage(_read_decisions(db, ids), ids[-1] if len(sizes) > len(ids) else None)


def all_matching(db: Database, search: Search) -> Iterator[Iterator[Json]]:
    """Yield the matches, oldest first, in chunks that are bounded in rows and in bytes."""
    for sizes in in_chunks(db, _SIZES, matching(search), _ROWS_PER_CHUNK):
        for ids in _split_by_bytes(sizes, _BYTES_PER_CHUNK):
            yield _read_decisions(db, ids)


def _split_by_bytes(sizes: Sequence[Stored], max_bytes: int) -> Iterator[list[str]]:
    """Yield the ids in groups of at most `max_bytes`. A larger decision is a group of its own."""
    ids, total = list[str](), 0
    for decision_id, size in sizes:
        if ids and total + size > max_bytes:
            yield ids
            ids, total = [], 0
        ids.append(decision_id)
        total += size
    if ids:
        yield ids


def _read_decisions(db: Database, ids: list[str]) -> Iterator[Json]:
    """Return the decisions in the order of `ids`, parsed lazily, without any erased meanwhile."""
    with db.connect() as connection:
        found = {row.id: row for row in connection.execute(_WITH_REVIEWS.where(DecisionRecord.id.in_(ids)))}
    return (describe(found.pop(decision_id)) for decision_id in ids if decision_id in found)


def find_by_key(db: Database, key_digest: bytes) -> BodyRecord | None:
    """Return the bodies of the decision that was made with this Idempotency-Key, if any."""
    with db.read() as session:
        return session.scalar(select(BodyRecord).join(DecisionRecord).filter_by(key_digest=key_digest))


def find_with_version(
    db: Database, decision_id: str, reader: str | None = None
) -> tuple[DecisionRecord, BodyRecord, VersionRecord]:
    """Return a decision's rows and its version, or raise a 404. `reader` is as for `get_decision`."""
    with db.read() as session:
        decision, body = session.get(DecisionRecord, decision_id), session.get(BodyRecord, decision_id)
        if decision is None or body is None or (reader and body.made_by != reader):
            raise _not_found(decision_id, reader)
        return decision, body, find(session, VersionRecord, decision.version_id)


def _not_found(decision_id: str, reader: str | None) -> NotFound:
    whose = " that this key made" if reader else ""
    return NotFound(
        f"There is no decision {decision_id[:80]!r}{whose}. Check the id; it may have been erased."
    )


def describe(stored: Stored) -> Json:
    """Return the fields of a `RecordedDecision`, ready for orjson."""
    request = _AS_SENT.decode(stored.request.decode())
    answer = read_answer(stored.answer)
    return answer | {
        "review": _describe_review(stored) if stored.reviewed_outcome else None,
        "final_outcome": stored.reviewed_outcome or answer["outcome"],
        "applicant": request["applicant"],
        "went_bad": stored.went_bad,
        "originated_on": stored.originated_on and stored.originated_on.isoformat(),
        "settled_on": stored.settled_on and stored.settled_on.isoformat(),
    }


def _describe_review(stored: Stored) -> Json:
    return {
        "outcome": stored.reviewed_outcome,
        "reasons": stored.reasons,
        "note": stored.note,
        "reviewer": {"key_id": stored.key_id, "name": stored.reviewer},
        "created_at": stored.reviewed_at.isoformat().replace("+00:00", "Z"),
    }


def read_answer(stored: bytes) -> Json:
    """Return the fields of a stored `Decision`. In format 1 the cutoffs alone gave the outcome."""
    answer: Json = orjson.loads(stored)
    answer.setdefault("model_outcome", answer["outcome"])
    answer.setdefault("decided_by", "champion")
    if "rules" not in answer:
        answer |= {"grade": None, "terms": None, "rules": []}
    return answer
