"""Loaded models, kept in memory so that scoring costs no query."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from app.infra.refresh import keep_refreshing, run_refresh_query
from app.infra.resources import Resources
from app.models import service
from app.models.model import Model

ModelGetter = Callable[[str], Model]


class _CachedModel(NamedTuple):
    model: Model
    n_bytes: int


class ModelCache:
    """The loaded models, of which the least recently used are evicted first.

    The last model stays even if it exceeds the cache's size. Use the cache only from the event loop.
    """

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._entries: OrderedDict[str, _CachedModel] = OrderedDict()
        self._loading: dict[str, asyncio.Task[Model]] = {}
        # Loads have their own threads, so that one that waits for the storage delays no decision.
        self._loaders = ThreadPoolExecutor(thread_name_prefix="loader")
        self.n_loads = 0

    async def get(self, model_id: str) -> Model:
        """Return a ready model, loading it if necessary. Concurrent requests share one load."""
        if entry := self._entries.get(model_id):
            self._entries.move_to_end(model_id)
            return entry.model
        if model_id not in self._loading:
            self._loading[model_id] = asyncio.create_task(self._load(model_id))
        return await asyncio.shield(self._loading[model_id])  # others may be waiting for the same load

    def for_threads(self) -> ModelGetter:
        """Return a function like `get`, which other threads than the event loop's can call."""
        loop = asyncio.get_running_loop()
        return lambda model_id: asyncio.run_coroutine_threadsafe(self.get(model_id), loop).result()

    def sizes(self) -> list[int]:
        """Return the bytes of memory that each loaded model can take."""
        return [entry.n_bytes for entry in self._entries.values()]

    def forget(self, model_id: str) -> None:
        """Evict a model, if it is loaded."""
        self._entries.pop(model_id, None)

    async def keep_fresh(self) -> None:
        """Keep evicting the models that other processes delete, until cancelled."""
        await keep_refreshing(self._forget_deleted, "the loaded models keep scoring")

    async def _forget_deleted(self) -> None:
        if loaded := set(self._entries):
            existing = await run_refresh_query(partial(service.existing_ids, self._resources.db, loaded))
            for model_id in loaded - existing:
                self.forget(model_id)

    async def _load(self, model_id: str) -> Model:
        try:
            entry = await asyncio.get_running_loop().run_in_executor(self._loaders, self._read, model_id)
        finally:
            del self._loading[model_id]
        self._entries[model_id] = entry
        self.n_loads += 1
        limit = self._resources.settings.model_cache_size
        while len(self._entries) > 1 and sum(self.sizes()) > limit:
            self._entries.popitem(last=False)
        return entry.model

    def _read(self, model_id: str) -> _CachedModel:
        model = service.load_model(self._resources, model_id)
        return _CachedModel(model, model.warm_up())
