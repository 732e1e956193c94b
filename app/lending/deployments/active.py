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
    id: str
    deployment: str
    number: int
    assessor: Assessor


class ActiveVersions:
    """Use it from the event loop only. A version goes on deciding until the next one is loaded."""

    def __init__(self, db: Database, models: ModelCache) -> None:
        self._db, self._models = db, models
        self._active: dict[str, LoadedVersion] = {}
        self._reloading = asyncio.Lock()

    async def get(self, name: str) -> LoadedVersion:
        return self._active.get(name) or await self.reload(name)

    async def reload(self, name: str) -> LoadedVersion:
        """Follow the database to the version that is active now, or raise a 404."""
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
        """Any version, active or not."""
        model = await self._models.get(record.model_id)
        assessor = await asyncio.to_thread(Assessor, service.describe_version(record), model)
        return LoadedVersion(record.id, record.deployment, record.version, assessor)

    async def keep_fresh(self) -> None:
        await keep_refreshing(self._follow_switches, "the versions last read stay active")

    async def _follow_switches(self) -> None:
        if self._active:
            current = await run_refresh_query(partial(service.active_version_ids, self._db))
            for name in [name for name, version in self._active.items() if version.id != current.get(name)]:
                await self.follow(name)

    async def follow(self, name: str) -> None:
        """`reload`, for when the switch or the delete has happened whether or not this process can follow."""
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
