"""The background task that copies decisions into segments, one at a time, each in a heavy request's turn."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from time import monotonic

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import delete, select

from app.errors import NotFound
from app.http.heavy_requests import HeavyQueue
from app.infra.db.database import Database
from app.infra.db.errors import DATABASE_UNAVAILABLE
from app.infra.db.records import first_id_at, new_id, now
from app.infra.refresh import keep_refreshing
from app.lending.decisions.tables import ID_PREFIX, DecisionRecord
from app.lending.deployments.tables import DeploymentRecord
from app.lending.segments.changes import next_revision
from app.lending.segments.columns import COLUMNS
from app.lending.segments.derived import Derivation, steps_to_fill
from app.lending.segments.scan import ALL_IDS, IS_USABLE, IdRange, Tally, find_gaps, read_rows, to_arrays
from app.lending.segments.tables import FORMAT_VERSION, SegmentRecord

SEGMENT_ROWS = 8192
# Younger decisions may have neighbours that are still being stored.
MIN_AGE = timedelta(seconds=2)
_PAUSE_SECONDS, _SECONDS_AFTER_FAILURE = 3, 600

log = logging.getLogger(__name__)


class SegmentBuilder:
    """The builder of one API process. Several processes may build at once, and only one's segment is kept."""

    def __init__(
        self,
        db: Database,
        queue: HeavyQueue,
        make_tally: Callable[[str], Tally],
        list_derivations: Callable[[str], Sequence[Derivation]],
    ) -> None:
        """The two functions take the name of a deployment."""
        self._db, self._queue = db, queue
        self._make_tally, self._list_derivations = make_tally, list_derivations
        self._retry_at: dict[tuple[str, str], float] = {}

    async def keep_fresh(self) -> None:
        """Build whatever segments are due, every few seconds, until cancelled."""
        await keep_refreshing(self._build_all, "reports read the newest decisions row by row")

    async def _build_all(self) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        for name in await run_in_threadpool(_find_unfinished, self._db):
            await self._try(name, "segments", partial(self._build, name))
        for name in await run_in_threadpool(_find_with_segments, self._db):
            with suppress(NotFound):
                for each in await run_in_threadpool(self._list_derivations, name):
                    await self._try(name, each.name, partial(self._fill, name, each))

    async def _try(self, name: str, what: str, work: Callable[[], Awaitable[None]]) -> None:
        """Do one piece of work. If it fails, the others go on, and it waits before it is tried again."""
        if monotonic() < self._retry_at.get((name, what), 0):
            return
        try:
            await work()
        except DATABASE_UNAVAILABLE:
            raise
        except Exception:  # such as an old version's model that can't be loaded
            self._retry_at[name, what] = monotonic() + _SECONDS_AFTER_FAILURE
            log.warning("The %s of %s can't be built, so its reports are slower", what, name, exc_info=True)

    async def _build(self, name: str) -> None:
        await self._run(build_segments(self._db, name, self._make_tally(name)))

    async def _fill(self, name: str, derivation: Derivation) -> None:
        for step in await run_in_threadpool(steps_to_fill, self._db, name, derivation):
            with closing(await self._queue.wait()):
                await run_in_threadpool(step)

    async def _run(self, steps: Iterator[IdRange]) -> None:
        while True:
            with closing(await self._queue.wait()):
                if await run_in_threadpool(next, steps, None) is None:
                    return


def build_segments(db: Database, deployment: str, tally: Tally) -> Iterator[IdRange]:
    """Replace unusable segments and fill the gaps between the others, yielding after each segment."""
    _drop_unusable(db, deployment)
    while db.has_room():
        revision, due = _find_due(db, deployment)
        if due is None:
            return
        decisions, segment_id = (
            read_rows(db, due.matching(deployment), list(COLUMNS), tally, None),
            new_id("segment"),
        )
        n_rows = len(decisions.columns["id"])
        with db.write() as session:
            if next_revision(session, deployment) != revision + 1 or not n_rows:
                session.rollback()
                return  # something changed meanwhile, so leave it to the next round
            session.add(
                SegmentRecord(
                    id=segment_id, deployment=deployment, format=FORMAT_VERSION, rows=n_rows, **due._asdict()
                )
            )
            session.flush()
            session.add_all(to_arrays(segment_id, decisions))
        yield due


def _find_unfinished(db: Database) -> list[str]:
    """Return the deployments for which a segment is due. Most are too small, which one query shows."""
    own = select(DecisionRecord.id).where(DecisionRecord.deployment == DeploymentRecord.name)
    is_large = own.offset(SEGMENT_ROWS - 1).limit(1).scalar_subquery().is_not(None)
    with db.read() as session:
        names = session.scalars(select(DeploymentRecord.name).where(is_large)).all()
    return [name for name in names if _find_due(db, name)[1]]


def _find_with_segments(db: Database) -> Sequence[str]:
    with db.read() as session:
        return session.scalars(select(SegmentRecord.deployment).distinct()).all()


def _drop_unusable(db: Database, deployment: str) -> None:
    with db.read() as session:
        unusable = session.scalars(
            select(SegmentRecord.id).filter_by(deployment=deployment).where(~IS_USABLE)
        ).all()
    if unusable:
        with db.write() as session:
            next_revision(session, deployment)
            session.execute(delete(SegmentRecord).where(SegmentRecord.id.in_(unusable)))


def _find_due(db: Database, deployment: str) -> tuple[int, IdRange | None]:
    """Return the revision of the deployment's log, and the first range that should become a segment."""
    segments = select(SegmentRecord.after_id, SegmentRecord.last_id).filter_by(
        deployment=deployment, format=FORMAT_VERSION
    )
    newest = first_id_at(ID_PREFIX, now() - MIN_AGE)
    with db.read() as session:
        revision = session.scalar(select(DeploymentRecord.log_revision).filter_by(name=deployment)) or 0
        for gap in find_gaps(ALL_IDS, [IdRange(*each) for each in session.execute(segments)]):
            ids = (
                select(DecisionRecord.id)
                .where(*gap.matching(deployment))
                .order_by(DecisionRecord.id)
                .limit(1)
            )
            if (last_id := session.scalar(ids.offset(SEGMENT_ROWS - 1))) and last_id < newest:
                return revision, gap._replace(last_id=last_id)
            if gap.last_id != ALL_IDS.last_id and session.scalar(
                ids
            ):  # it lies before a segment, so can't grow
                return revision, gap
    return revision, None
