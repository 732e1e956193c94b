"""Extracts that hold erased applicants. A dataset never changes, so an erasure marks and names them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.datasets.tables import DatasetRecord
from app.errors import Notice, Unavailable
from app.infra.db.database import Database
from app.infra.resources import Resources
from app.jobs.tables import UNFINISHED, JobRecord, Status
from app.lending.decisions.service import Conditions, Stored, in_chunks
from app.lending.decisions.tables import DecisionRecord
from app.lending.retraining.tables import ExtractRecord
from app.lending.segments.columns import COLUMNS, pack_ids

DECISION_COLUMNS = (
    DecisionRecord.id,
    DecisionRecord.deployment,
    DecisionRecord.created_at,
    DecisionRecord.went_bad,
)
"""What `HeldDecisions` must know of a decision."""

_ROWS_PER_CHUNK = 5000
LIVE_STATUSES = (*UNFINISHED, Status.SUCCEEDED)
_NOTICE = Notice(
    "erased_applicants",
    None,
    "The dataset holds applicants whose decisions were erased. Delete it, and make another from the log.",
)


class HeldDecisions:
    """The decisions that each extract holds. They are read first, so that no transaction waits on a file."""

    def __init__(self, resources: Resources, deployment: str | None) -> None:
        self._ids: dict[str, NDArray[np.bytes_]] = {}
        with resources.db.read() as session:
            self._extracts = _find_live(session, [deployment] if deployment else None)
        for extract in self._extracts:
            with suppress(Unavailable):  # an erasure must not wait for the storage
                if extract.ids_key:
                    self._ids[extract.id] = np.frombuffer(
                        resources.storage.get(extract.ids_key), COLUMNS["id"].dtype
                    )

    def find_holders(self, db: Database, conditions: Conditions) -> set[str]:
        """Return the ids of the extracts that hold any of the decisions that meet `conditions`."""
        unheld = list(self._extracts)
        for chunk in in_chunks(db, select(*DECISION_COLUMNS), conditions, _ROWS_PER_CHUNK):
            if not (unheld := [extract for extract in unheld if not self._count(extract, chunk)]):
                break
        return {extract.id for extract in self._extracts if extract not in unheld}

    def mark(self, session: Session, erased: Sequence[Stored]) -> None:
        """Mark the extracts that hold these decisions, in the transaction that deletes them."""
        for extract in _find_live(session, {each.deployment for each in erased}, lock=True):
            if n_held := self._count(extract, erased):
                if (
                    not extract.erased
                    and extract.dataset_id
                    and (dataset := session.get(DatasetRecord, extract.dataset_id, with_for_update=True))
                ):
                    add_notice(dataset)
                extract.erased += n_held

    def _count(self, extract: ExtractRecord, decisions: Sequence[Stored]) -> int:
        """Return how many of the decisions it holds. Without its ids, that is all which it may have read."""
        own = [
            each
            for each in decisions
            if each.deployment == extract.deployment
            and (extract.since or each.created_at) <= each.created_at < extract.until
        ]
        if (held := self._ids.get(extract.id)) is None:
            return sum(each.went_bad is not None for each in own)
        ids = pack_ids(each.id for each in own)
        return int(np.count_nonzero(held.take(held.searchsorted(ids), mode="clip") == ids))


def add_notice(dataset: DatasetRecord, notice: Notice = _NOTICE) -> None:
    dataset.reading = dataset.reading | {"notices": [*dataset.reading["notices"], asdict(notice)]}


def find_marked(session: Session, deployment: str | None, also: Collection[str]) -> list[ExtractRecord]:
    """Return the extracts that hold erased applicants, and those whose ids are in `also`."""
    extracts = _find_live(session, [deployment] if deployment else None)
    return [each for each in extracts if each.erased or each.id in also]


def _find_live(
    session: Session, deployments: Collection[str] | None, *, lock: bool = False
) -> Sequence[ExtractRecord]:
    query = (
        select(ExtractRecord)
        .where(ExtractRecord.job.has(JobRecord.status.in_(LIVE_STATUSES)))
        .order_by(ExtractRecord.id)
    )
    if deployments is not None:
        query = query.where(ExtractRecord.deployment.in_(deployments))
    return session.scalars(query.with_for_update(of=ExtractRecord) if lock else query).all()
