"""The storage as a job sees it, which waits through an outage."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from app.engine.control import Control
from app.infra.storage import Content, Storage, StorageUnavailable
from app.jobs.retries import Result, retry


class RetryingStorage(Storage):
    """Wraps a storage and retries its reads and writes, so that a job keeps the work that it has done."""

    def __init__(self, storage: Storage, control: Control, pause_seconds: float) -> None:
        self._storage, self._control, self._pause_seconds = storage, control, pause_seconds
        self.folder = storage.folder
        self.is_waiting = False

    def put(self, key: str, content: Content, *, urgent: bool = False) -> None:
        assert isinstance(content, bytes | Path), "a stream can't be sent a second time"
        self._retry(partial(self._storage.put, key, content, urgent=urgent))

    def get(self, key: str) -> bytes:
        return self._retry(partial(self._storage.get, key))

    def stream(self, key: str) -> Iterator[bytes]:
        return self._retry(partial(self._storage.stream, key))

    @contextmanager
    def local_path(self, key: str, on_chunk: Callable[[], None] | None = None) -> Iterator[Path]:
        on_chunk = on_chunk or self._control.check  # a download may take minutes
        with ExitStack() as files:
            yield self._retry(lambda: files.enter_context(self._storage.local_path(key, on_chunk)))

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        with self._storage.open(key) as file:
            yield file

    def delete_folder(self, prefix: str) -> bool:
        return self._storage.delete_folder(prefix)

    def _retry(self, call: Callable[[], Result]) -> Result:
        try:
            return call()
        except StorageUnavailable:
            self.is_waiting = True
        try:
            return retry(call, (StorageUnavailable,), self._control, self._pause_seconds)
        finally:
            self.is_waiting = False
