"""The active API keys, kept in memory so that checking one needs no query."""

import asyncio
from functools import partial
from time import monotonic
from typing import NamedTuple

from app.audit.schemas import Actor
from app.audit.service import current_actor
from app.auth.rate_limit import RateLimit
from app.auth.scopes import Scope
from app.auth.service import active_keys, digest
from app.errors import Forbidden, Unauthorized
from app.infra.refresh import keep_refreshing, run_refresh_query
from app.infra.resources import Resources
from app.settings import PREFIX


class Caller(NamedTuple):
    """The key that a request was made with."""

    digest: str
    scope: Scope


class Keyring:
    """The scope and the holder of each active key, by digest. Use it from the event loop only."""

    def __init__(self, resources: Resources) -> None:
        admin_key = resources.settings.admin_key
        self._db = resources.db
        admin = Scope.ADMIN, Actor(key_id=None, name=f"{PREFIX}ADMIN_KEY")
        self._from_settings = {digest(admin_key.get_secret_value()): admin} if admin_key else {}
        self._keys = self._from_settings
        self._reloading = asyncio.Lock()
        self._read_at = 0.0
        self.rate_limit = RateLimit(resources.settings.max_request_rate)

    async def authorize(self, header: str, needed: Scope, or_scope: str | None = None) -> Caller:
        """Return the caller for an `Authorization` header, or raise a 401, 403 or 429."""
        scheme, _, key = header.partition(" ")
        if scheme.lower() != "bearer" or not key:
            raise Unauthorized("Send an API key in the header `Authorization: Bearer KEY`.")
        caller = await self.admit(digest(key.strip()), needed, or_scope)
        self.rate_limit.spend(caller.digest)
        return caller

    async def admit(self, key_digest: str, needed: Scope, or_scope: str | None = None) -> Caller:
        """Return the caller for a key's digest. Raise a 401 if it is unknown, or a 403 for its scope.

        The audit log credits the rest of the current request to this key.
        """
        if key_digest not in self._keys:
            await self.reload()  # another process may just have made it
        if (known := self._keys.get(key_digest)) is None:
            raise Unauthorized("The key is unknown or revoked. `leafpath keys create` makes a new one.")
        scope, actor = known
        if not (scope.covers(needed) or scope == or_scope):
            raise Forbidden(f"This key has the scope '{scope}'. Use one with the scope '{needed}'.")
        current_actor.set(actor)
        return Caller(key_digest, scope)

    async def reload(self) -> None:
        """Read the active keys from the database again.

        Concurrent callers share one query, so a flood of unknown keys can't delay a revocation.
        """
        asked_at = monotonic()
        async with self._reloading:  # or a slow reload could bring back a key that a later one dropped
            if self._read_at <= asked_at:
                started = monotonic()
                self._keys = await run_refresh_query(partial(active_keys, self._db)) | self._from_settings
                self._read_at = started

    async def keep_fresh(self) -> None:
        """Reload the keys periodically, until cancelled."""
        await keep_refreshing(self.reload, "the keys last read stay in force")
