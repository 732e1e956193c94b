"""Reading a deployment's decisions as columns: from segments where there are any, and otherwise from rows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from app.infra.db.database import Database
from app.infra.db.records import first_id_at
from app.lending.decisions.service import Conditions, Stored, in_chunks
from app.lending.decisions.tables import ID_PREFIX, DecisionRecord
from app.lending.segments.columns import COLUMNS, Columns, select_columns, to_columns
from app.lending.segments.tables import FORMAT_VERSION, ArrayRecord, Decider, SegmentRecord
from app.schemas import Window

Totals = NDArray[np.int64]
Tally = Callable[[Decider, Sequence[Stored]], Totals]
"""A function that counts something in the decisions of one side of a version.

Each row ends with the decision's `raw_probability` and `features`. The counts of two sets of rows must add up
to those of their union, since a segment stores only the counts.
"""

_TOTALS_TYPE = "<i8"
_ROWS_PER_CHUNK = 2048
_N_DECISIONS = (
    select(func.count())
    .where(
        DecisionRecord.deployment == SegmentRecord.deployment,
        DecisionRecord.id > SegmentRecord.after_id,
        DecisionRecord.id <= SegmentRecord.last_id,
    )
    .scalar_subquery()
)
# A decision is stored a little after it gets its id, or much later from a machine whose clock is behind. So
# it may arrive in the range of a finished segment. Counting in the index finds that out, at no cost to it.
IS_USABLE: ColumnElement[bool] = (SegmentRecord.format == FORMAT_VERSION) & (
    SegmentRecord.rows == _N_DECISIONS
)


class Scan(NamedTuple):
    """What was read of some decisions."""

    columns: Columns
    totals: dict[Decider, Totals]
    """The tally's counts, for each decider that has decisions."""


class IdRange(NamedTuple):
    """The ids above `after_id`, up to and including `last_id`."""

    after_id: str
    last_id: str

    def matching(self, deployment: str) -> Conditions:
        """Return the conditions for a deployment's decisions in this range."""
        ids = DecisionRecord.id
        return [DecisionRecord.deployment == deployment, ids > self.after_id, ids <= self.last_id]


ALL_IDS = IdRange(f"{ID_PREFIX}_0", f"{ID_PREFIX}_{'f' * 24}")


def scan(
    db: Database,
    deployment: str,
    window: Window,
    names: Sequence[str],
    tally: Tally | None = None,
    deciders: Collection[Decider] = (),
) -> Scan:
    """Return the named columns of all decisions in the window, and the tally's totals for `deciders`."""
    # No id equals a `first_id_at`, so it makes no difference which end of the range is included.
    wanted = IdRange(
        first_id_at(ID_PREFIX, window.since) if window.since else ALL_IDS.after_id,
        first_id_at(ID_PREFIX, window.until) if window.until else ALL_IDS.last_id,
    )
    parts = _read_segments(db, deployment, wanted, names, deciders)
    for gap in list(find_gaps(wanted, list(parts))):
        parts[gap] = read_rows(db, gap.matching(deployment), names, tally, deciders)
    return _join([parts[each] for each in sorted(parts)], names)


def find_gaps(whole: IdRange, covered: Sequence[IdRange]) -> Iterator[IdRange]:
    """Yield the parts of `whole` that lie outside the `covered` ranges, which are within it and disjoint."""
    after_id = whole.after_id
    for each in (*sorted(covered), IdRange(whole.last_id, whole.last_id)):
        if after_id < each.after_id:
            yield IdRange(after_id, each.after_id)
        after_id = each.last_id


def read_rows(
    db: Database,
    conditions: Conditions,
    names: Sequence[str],
    tally: Tally | None,
    deciders: Collection[Decider] | None,
) -> Scan:
    """Read decisions from the log itself. With `deciders` None, all deciders are tallied."""
    selected, record, parts = (
        list(dict.fromkeys(["id", "version", "by_challenger", *names])),
        DecisionRecord,
        [],
    )
    query = select_columns(selected).add_columns(record.format)
    if tally:
        query = query.add_columns(record.raw_probability, record.features)
    for rows in in_chunks(db, query, conditions, _ROWS_PER_CHUNK):
        columns, totals = to_columns(selected, rows), {}
        keys = (
            list(map(Decider, columns["version"].tolist(), columns["by_challenger"].tolist()))
            if tally
            else []
        )
        for decider in set(keys):
            if tally and (deciders is None or decider in deciders):
                totals[decider] = tally(
                    decider, [row for row, key in zip(rows, keys, strict=True) if key == decider]
                )
        parts.append(Scan(columns, totals))
    return _join(parts, names)


def to_arrays(segment_id: str, decisions: Scan) -> list[ArrayRecord]:
    """Return the rows that store a segment's columns and totals."""
    totals = {decider.totals_name: each.astype(_TOTALS_TYPE) for decider, each in decisions.totals.items()}
    return [
        ArrayRecord(segment_id=segment_id, name=name, content=values.tobytes())
        for name, values in (decisions.columns | totals).items()
    ]


def read_arrays(
    session: Session, segment_ids: Collection[str], names: Collection[str]
) -> dict[str, dict[str, bytes]]:
    """Return the named arrays by segment. A segment that was deleted meanwhile is left out."""
    query = select(ArrayRecord.segment_id, ArrayRecord.name, ArrayRecord.content)
    arrays = defaultdict[str, dict[str, bytes]](dict)
    for segment_id, name, content in session.execute(
        query.where(ArrayRecord.segment_id.in_(segment_ids), ArrayRecord.name.in_(names))
    ):
        arrays[segment_id][name] = content
    return dict(arrays)


def _read_segments(
    db: Database, deployment: str, wanted: IdRange, names: Sequence[str], deciders: Collection[Decider]
) -> dict[IdRange, Scan]:
    """Return the content of the usable segments that lie wholly within the wanted range."""
    is_within = (SegmentRecord.after_id >= wanted.after_id) & (SegmentRecord.last_id <= wanted.last_id)
    query = select(SegmentRecord).filter_by(deployment=deployment).where(is_within, IS_USABLE)
    totals = {decider.totals_name: decider for decider in deciders}
    with db.read() as session:
        ranges = {each.id: IdRange(each.after_id, each.last_id) for each in session.scalars(query)}
        segments = read_arrays(session, ranges, [*names, *totals])
    return {
        ranges[segment_id]: Scan(
            {name: np.frombuffer(arrays[name], COLUMNS[name].dtype) for name in names},
            {totals[name]: np.frombuffer(arrays[name], _TOTALS_TYPE) for name in totals.keys() & arrays},
        )
        for segment_id, arrays in segments.items()
    }


def _join(parts: Sequence[Scan], names: Sequence[str]) -> Scan:
    columns = {
        name: np.concatenate([np.zeros(0, COLUMNS[name].dtype), *(part.columns[name] for part in parts)])
        for name in names
    }
    totals: dict[Decider, Totals] = {}
    for part in parts:
        for decider, counts in part.totals.items():
            totals[decider] = totals.get(decider, 0) + counts
    return Scan(columns, totals)
