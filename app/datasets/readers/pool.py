"""The pool of reader processes. They are reused, since starting one takes half a second."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cache
from typing import IO, Any, TypeVar

import pyarrow as pa

from app.datasets.readers.process import MemoryContended, ReaderGone, ReaderProcess, Usage
from app.infra.memory import memory_capacity
from app.settings import Settings
from app.tabular.reading.options import Limits, ReadOptions

Result = TypeVar("Result")


class ReaderPool:
    """The reader processes of one API or worker process, which share one memory limit."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._max_memory = settings.max_read_memory or memory_capacity() // 2
        self._slots = threading.Semaphore(settings.concurrent_uploads)
        self._lock = threading.Lock()
        self._idle: list[ReaderProcess] = []
        self._readings: list[Usage] = []

    def start_spare(self) -> None:
        """Start a reader for the next file unless one is idle, without waiting for it."""
        with self._lock, suppress(OSError):  # the next file will try again, and report the cause
            if not self._idle:
                self._idle.append(ReaderProcess(self._settings.worker_niceness))

    def close(self) -> None:
        """Stop the idle readers."""
        with self._lock:
            while self._idle:
                self._idle.pop().stop()

    def read_typed(
        self, file: IO[bytes], options: ReadOptions, store: Callable[[Iterator[bytearray]], None]
    ) -> dict[str, Any]:
        """Give the typed table to `store` as Parquet, and return `rows`, `read_as`, `notices` and `columns`.

        If the reading fails, the blocks raise its error. `store` may then be called again.
        """

        def consume(summary: dict[str, Any], blocks: Iterator[bytearray]) -> dict[str, Any]:
            store(blocks)
            return summary

        return self._read(file, options, None, consume)

    def read_as_written(
        self, file: IO[bytes], options: ReadOptions, wanted: Collection[str]
    ) -> tuple[list[str], pa.Table]:
        """Return the names of all the file's columns, and the `wanted` columns with no type decided."""

        def consume(summary: dict[str, Any], blocks: Iterator[bytearray]) -> tuple[list[str], pa.Table]:
            (stream,) = blocks
            return summary["names"], pa.ipc.open_stream(pa.py_buffer(stream)).read_all()

        return self._read(file, options, list(wanted), consume)

    def _read(
        self,
        file: IO[bytes],
        options: ReadOptions,
        as_written: list[str] | None,
        consume: Callable[[Any, Iterator[bytearray]], Result],
    ) -> Result:
        """Send the file to a reader, and return what `consume` makes of its summary and blocks.

        The read is tried again if the reader had died while idle, or once earlier files have freed memory.
        """
        limits = {limit.name: getattr(self._settings, limit.name) for limit in fields(Limits)}
        request = {"options": options.model_dump(), "limits": limits, "as_written": as_written}
        file.flush()
        n_gone = 0
        with self._slots:
            while True:
                try:
                    with self._borrow() as (reader, usage):
                        return consume(*reader.read(file.fileno(), request, usage))
                except MemoryContended:
                    for earlier in usage.earlier:
                        earlier.ended.wait()
                except ReaderGone:
                    # Every idle reader may have been killed. Past those, new ones fail to start.
                    if (n_gone := n_gone + 1) > self._settings.concurrent_uploads + 1:
                        raise

    @contextmanager
    def _borrow(self) -> Iterator[tuple[ReaderProcess, Usage]]:
        """Yield an idle or new reader. Afterwards it returns to the pool if it is reusable, or is stopped."""
        with self._lock:
            reader = self._idle.pop() if self._idle else ReaderProcess(self._settings.worker_niceness)
            usage = Usage(self._max_memory, self._settings.max_read_seconds, tuple(self._readings))
            self._readings.append(usage)
        try:
            yield reader, usage
        finally:
            if not (is_reusable := reader.is_reusable):
                reader.stop()
            with self._lock:
                self._readings.remove(usage)
                if is_reusable:
                    self._idle.append(reader)
            usage.memory = 0
            usage.ended.set()
            self.start_spare()


@cache
def reader_pool(settings: Settings) -> ReaderPool:
    """Return this process's pool."""
    return ReaderPool(settings)
