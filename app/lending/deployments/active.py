"""Each deployment's active version, kept in memory so that a decision costs no query."""

import asyncio
import logging
from functools import partial
from typing import NamedTuple

from app.errors import NotFound
from app.infra.db.database import Database
from app.infra.refresh import keep_refreshing, run_refresh_query
from app.lending.deployments import service
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.assessment import Assessor
from app.models.cache import ModelCache

log = logging.getLogger(__name__)


class LoadedVersion(NamedTuple):
    """A version with its model in memory."""

    id: str
    deployment: str
    number: int
    assessor: Assessor


class ActiveVersions:
    """A cache of the active versions, for use from the event loop only.

    A version goes on deciding until its successor is loaded.
    """

    def __init__(self, db: Database, models: ModelCache) -> None:
        self._db, self._models = db, models
        self._active: dict[str, LoadedVersion] = {}
        self._reloading = asyncio.Lock()

    async def get(self, name: str) -> LoadedVersion:
        """Return a deployment's active version, from memory if it is there."""
        return self._active.get(name) or await self.reload(name)

    async def reload(self, name: str) -> LoadedVersion:
        """Return the version that the database now says is active, or raise a 404."""
        async with self._reloading:  # or a slow reload could bring back a version that a later one replaced
            try:
                record = await run_refresh_query(partial(self._read, name))
            except NotFound:
                self._active.pop(name, None)
                raise
            if name not in self._active or self._active[name].id != record.id:
                self._active[name] = await self.load(record)
            return self._active[name]

    async def load(self, record: VersionRecord) -> LoadedVersion:
        """Load any version, active or not, without caching it."""
        model = await self._models.get(record.model_id)
        assessor = await asyncio.to_thread(Assessor, service.describe_version(record), model)
        return LoadedVersion(record.id, record.deployment, record.version, assessor)

    async def keep_fresh(self) -> None:
        """Pick up the switches that other processes make, until cancelled."""
        await keep_refreshing(self._refresh_all, "the versions last read stay active")

    async def _refresh_all(self) -> None:
        if self._active:
            current = await run_refresh_query(partial(service.active_version_ids, self._db))
            for name in [name for name, version in self._active.items() if version.id != current.get(name)]:
                await self.refresh(name)

    async def refresh(self, name: str) -> None:
        """Reload after a switch or a delete. Errors are only logged, since the change is committed."""
        try:
            await self.reload(name)
        except NotFound:
            pass
        except Exception:
            log.exception(
                "The active version of %s can't be loaded, so the one before goes on deciding", name
            )

    def _read(self, name: str) -> VersionRecord:
        with self._db.read() as session:
            return service.find_version(session, name)
