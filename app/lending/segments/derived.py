"""Values that follow from each decision's stored request, such as a protected field or a shadow score.

They are computed when they are first needed, and kept with the segment, so that erasure takes them too. A
live decision does nothing for them, and no crash can lose one: what is not kept is computed again.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic_core import from_json
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from app.infra.db.database import Database
from app.infra.db.records import time_of_id
from app.lending.decisions.service import Conditions, in_chunks
from app.lending.decisions.tables import ID_PREFIX, BodyRecord, DecisionRecord
from app.lending.deployments.tables import VersionRecord
from app.lending.segments.columns import COLUMNS, pack_ids
from app.lending.segments.scan import ALL_IDS, IdRange, find_gaps, read_arrays
from app.lending.segments.tables import ArrayRecord, SegmentRecord
from app.schemas import Json

Ids = NDArray[np.bytes_]
"""Decisions' ids in rising order, as `pack_ids` gives them."""

_ROWS_PER_CHUNK = 500
_REQUESTS = select(DecisionRecord.id, DecisionRecord.format, BodyRecord.request).join(BodyRecord)
_ID_BYTES = np.dtype(COLUMNS["id"].dtype).itemsize


class Derivation(NamedTuple):
    name: str
    """The name under which it is kept. The same name must always stand for the same function."""
    compute: Callable[[Sequence[Json], Sequence[date]], pa.Table]
    """The function that gives a row for each applicant, from the applicants and the days of the decisions."""
    version: VersionRecord | None = None
    """The only version whose decisions it is for, or None if it is for all."""


def derive(db: Database, deployment: str, derivation: Derivation, ids: Ids) -> pa.Table:
    """Return a row for each of these decisions. One that was erased meanwhile has nulls."""
    with db.read() as session:
        query = select(SegmentRecord).filter_by(deployment=deployment)
        segments = {IdRange(each.after_id, each.last_id): each.id for each in session.scalars(query)}
        wanted = {
            each: _ids_in(each, ids) for each in sorted([*segments, *find_gaps(ALL_IDS, list(segments))])
        }
        needed = [segment_id for each, segment_id in segments.items() if len(wanted[each])]
        kept = read_arrays(session, needed, [derivation.name])
    parts = [derivation.compute([], [])]
    for id_range, own in wanted.items():
        if not len(own):
            continue
        content = kept.get(segment_id := segments.get(id_range, ""), {}).get(derivation.name)
        part = _select(pa.ipc.open_stream(content).read_all(), own) if content else None
        if part is None or part["id"].null_count:  # the latter if a decision was stored late
            if segment_id and not content:
                computed = _compute_and_keep(db, deployment, derivation, id_range, segment_id)
            else:
                first, last = unpack_ids(own[[0, -1]])
                within = [DecisionRecord.deployment == deployment, DecisionRecord.id.between(first, last)]
                computed = _compute(db, within, derivation)
            part = _select(computed, own)
        parts.append(part.drop_columns("id"))
    return pa.concat_tables(parts)


def steps_to_fill(db: Database, deployment: str, derivation: Derivation) -> list[Callable[[], object]]:
    """Return a step for each segment that lacks the derivation."""
    own = (
        select(ArrayRecord.name)
        .filter_by(name=derivation.name)
        .where(ArrayRecord.segment_id == SegmentRecord.id)
    )
    query = select(SegmentRecord).filter_by(deployment=deployment).where(~own.exists())
    with db.read() as session:
        return [
            partial(
                _compute_and_keep, db, deployment, derivation, IdRange(each.after_id, each.last_id), each.id
            )
            for each in (session.scalars(query) if db.has_room() else ())
        ]


def read_applicants(db: Database, ids: Ids) -> dict[int, Json]:
    """Return the applicants of these decisions by their position in `ids`, without any erased meanwhile."""
    positions = {decision_id: position for position, decision_id in enumerate(unpack_ids(ids))}
    with db.connect() as connection:
        rows = connection.execute(
            _REQUESTS.where(DecisionRecord.id.in_(positions)).order_by(DecisionRecord.id)
        )
        return {positions[each.id]: from_json(each.request)["applicant"] for each in rows}


def unpack_ids(ids: Ids) -> list[str]:
    return [f"{ID_PREFIX}_{each}" for each in ids.tobytes().hex(" ", _ID_BYTES).split()]


def _ids_in(id_range: IdRange, ids: Ids) -> Ids:
    ends = pack_ids(each.removeprefix(f"{ID_PREFIX}_").ljust(2 * _ID_BYTES, "0") for each in id_range)
    start, end = ids.searchsorted(ends, "right")
    return ids[start:end]


def _compute_and_keep(
    db: Database, deployment: str, derivation: Derivation, id_range: IdRange, segment_id: str
) -> pa.Table:
    table, sink = _compute(db, id_range.matching(deployment), derivation), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table.combine_chunks())
    if db.has_room():
        # An erasure may have dropped the segment meanwhile, or another process may have been quicker.
        with suppress(IntegrityError), db.write() as session:
            content = sink.getvalue().to_pybytes()
            session.add(ArrayRecord(segment_id=segment_id, name=derivation.name, content=content))
    return table


def _compute(db: Database, conditions: Conditions, derivation: Derivation) -> pa.Table:
    """Return the derivation's rows for the matching decisions, with their packed ids as the column `id`."""
    if derivation.version:
        conditions = [*conditions, DecisionRecord.version_id == derivation.version.id]
    parts, ids = [derivation.compute([], [])], list[str]()
    for rows in in_chunks(db, _REQUESTS, conditions, _ROWS_PER_CHUNK):
        applicants = [from_json(each.request)["applicant"] for each in rows]
        parts.append(derivation.compute(applicants, [time_of_id(each.id).date() for each in rows]))
        ids += (each.id for each in rows)
    packed = pa.Array.from_buffers(
        pa.binary(_ID_BYTES), len(ids), [None, pa.py_buffer(pack_ids(ids).tobytes())]
    )
    return pa.concat_tables(parts).append_column("id", packed)


def _select(table: pa.Table, ids: Ids) -> pa.Table:
    """Return the table's rows for these ids, with nulls for any that it lacks."""
    if not table.num_rows:
        return table.take(pa.nulls(len(ids), pa.int64()))
    held = np.frombuffer(table["id"].combine_chunks().buffers()[1], ids.dtype, table.num_rows)
    if held.tobytes() == ids.tobytes():
        return table
    positions = np.minimum(held.searchsorted(ids), len(held) - 1)
    return table.take(pa.array(positions, mask=held[positions] != ids))
