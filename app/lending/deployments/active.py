"""Each deployment's active version, kept in memory so that a decision costs no query."""

import asyncio
import logging
from functools import partial
from typing import NamedTuple

from app.errors import NotFound, Problem
from app.infra.db.database import Database
from app.infra.refresh import keep_refreshing, run_refresh_query
from app.lending.deployments import service
from app.lending.deployments.protected_checks import sensitive_features
from app.lending.deployments.tables import VersionRecord
from app.lending.policy.assessment import Assessor
from app.lending.policy.sides import Sides
from app.models.cache import ModelCache

log = logging.getLogger(__name__)


class LoadedVersion(NamedTuple):
    """A version with its model in memory."""

    id: str
    deployment: str
    number: int
    sides: Sides
    """Its challenger is loaded only if it decides, so that a shadow's failure can't harm a decision."""

    @property
    def assessor(self) -> Assessor:
        """The champion."""
        return self.sides.champion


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

    async def load(self, record: VersionRecord, *, by_challenger: bool = False) -> LoadedVersion:
        """Load any version, active or not, without caching it. With `by_challenger`, load that side alone."""
        config = service.describe_version(record)
        config = config.of_challenger() if by_challenger else config
        deciding = config.model_ids if config.challenger and config.challenger.share else [config.model_id]
        models = {each: await self._models.get(each) for each in deciding}
        sides = await asyncio.to_thread(Sides.load, config, models.__getitem__, shadow=False)
        return LoadedVersion(record.id, record.deployment, record.version, sides)

    async def fields_in_use(self, name: str) -> list[str]:
        """Return the fields that a deployment's active version may decide by, or none if it can't be read."""
        try:
            champion = (await self.reload(name)).assessor
        except Problem:
            return []
        tested = [field for rule in champion.config.rules for field in rule.fields]
        return [*champion.model.encoder.names, *tested, *sensitive_features(champion.config)]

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
