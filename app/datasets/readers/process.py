"""The server's handle on one reader process: starting it, talking to it, and enforcing its limits."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

from app.datasets.readers.protocol import MessageKind, receive, send_json
from app.errors import Fault, InvalidInput, TooLarge

# The child imports what this process does, and nothing from the working folder.
_ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1", "OPENBLAS_NUM_THREADS": "1"}
_START_SECONDS = 120
_POLL_SECONDS = 0.02
_SEND_BUFFER_BYTES = 2**22
# The time limit is multiplied by 1 + (the file's size + the memory that its reading has filled) / this.
_BYTES_PER_TIME_LIMIT = 10 * 2**20
# A reader that gets no CPU at all may be waiting for a slow disk, so it is given longer.
_STALL_FACTOR = 6


class ReaderGone(Exception):
    """The process ended before it accepted the request, so the file is not to blame."""


class MemoryContended(Exception):
    """The file was stopped because it does not fit in memory beside those that came before it."""


@dataclass(slots=True, eq=False)
class Usage:
    """What the reading of one file may use, and what it has used so far."""

    max_memory: int
    max_seconds: float
    earlier: Sequence["Usage"]
    """The readings that were under way when this one began. They share `max_memory` with it."""
    memory: int = 0
    ended: threading.Event = field(default_factory=threading.Event)


class ReaderProcess:
    """A child process that reads one file at a time."""

    def __init__(self, niceness: int) -> None:
        self._connection, child_connection = socket.socketpair()
        # With room for a row group, the reader encodes the next one while the server stores it.
        child_connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        child_pipe, self._pipe = os.pipe()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __package__, str(niceness)],
                stdin=child_pipe,
                stdout=child_connection.fileno(),
                env=os.environ | _ENVIRONMENT,
                # Or Ctrl-C would reach it while it still imports. A new session would also do that, but Linux
                # gives each session an equal share of the CPU, whatever its niceness.
                process_group=0,
            )
        except OSError:
            self._connection.close()
            os.close(self._pipe)
            raise
        finally:
            child_connection.close()
            os.close(child_pipe)
        self.is_reusable = True

    def read(self, descriptor: int, request: object, usage: Usage) -> tuple[Any, Iterator[bytearray]]:
        """Return the summary of the file, and the blocks of its table as they come."""
        self.is_reusable = False
        try:
            self._connection.settimeout(_START_SECONDS)
            socket.send_fds(self._connection, [b"."], [descriptor])
            send_json(self._connection, MessageKind.REQUEST, request)
            receive(self._connection.recv_into)
            self._monitor = _ResourceMonitor(self._process.pid, os.fstat(descriptor).st_size, usage)
        except (EOFError, ConnectionError, TimeoutError, psutil.NoSuchProcess) as error:
            raise ReaderGone from error
        self._connection.settimeout(_POLL_SECONDS)
        return json.loads(self._receive() or b""), iter(self._receive, None)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        os.close(self._pipe)

    def _receive(self) -> bytearray | None:
        """Return the next payload, or None after the last."""
        try:
            kind, payload = receive(self._read_into)
            while kind == MessageKind.PROGRESS:
                self._monitor.restart_clock()
                kind, payload = receive(self._read_into)
        except (EOFError, ConnectionError):
            raise self._cause_of_death() from None
        if kind not in (MessageKind.END, MessageKind.FAILURE):
            return payload
        outcome = json.loads(payload)
        self.is_reusable = outcome["is_reusable"] and (kind == MessageKind.END or "status" in outcome)
        if kind == MessageKind.FAILURE:
            raise _as_error(outcome)
        return None

    def _read_into(self, buffer: memoryview) -> int:
        while True:
            self._monitor.check()
            with suppress(TimeoutError):
                return self._connection.recv_into(buffer)

    def _cause_of_death(self) -> Exception:
        """Return the error to give the caller for a reader that died while it read their file."""
        status = self._process.wait()
        if status == -signal.SIGKILL:  # this is how the system ends a process when memory runs out
            return _system_out_of_memory()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return InvalidInput(
            f"The file crashed the program that reads it ({cause}), so it is probably damaged. "
            "Export it again, or save the table as CSV."
        )


class _ResourceMonitor:
    """Checks a reader's memory and CPU time from outside, where no endless loop can prevent it."""

    def __init__(self, pid: int, file_size: int, usage: Usage) -> None:
        self._process, self._file_size, self._usage = psutil.Process(pid), file_size, usage
        self._first_rss = self._peak_rss = self._process.memory_info().rss
        self._first_seconds = self._seconds = self._cpu_seconds()
        self._stalled_seconds = 0.0
        self._due = time.monotonic() + _POLL_SECONDS

    def restart_clock(self) -> None:
        """Count CPU time from now on, since the reader has shown progress."""
        self._first_seconds = self._seconds

    def check(self) -> None:
        """Raise if the process is past a limit."""
        if (now := time.monotonic()) >= self._due:
            self._due = now + _POLL_SECONDS
            with suppress(psutil.NoSuchProcess):  # the closed connection will show that
                self._check_memory()
                self._check_time()

    def _check_memory(self) -> None:
        usage, memory = self._usage, self._process.memory_info()
        self._peak_rss = max(self._peak_rss, memory.rss)
        # The system can drop the pages of a mapped file at any time. Only Linux counts them apart.
        usage.memory = memory.rss - getattr(memory, "shared", 0)
        if usage.memory > usage.max_memory:
            raise TooLarge(
                f"Reading the file takes over {usage.max_memory // 2**20:,} MiB of memory. "
                "Send less, or raise LEAFPATH_MAX_READ_MEMORY."
            )
        if usage.memory + sum(other.memory for other in usage.earlier) > usage.max_memory:
            raise MemoryContended

    def _check_time(self) -> None:
        seconds, limit = self._cpu_seconds(), self._usage.max_seconds
        self._stalled_seconds = self._stalled_seconds + _POLL_SECONDS if seconds == self._seconds else 0
        self._seconds = seconds
        size = self._file_size + self._peak_rss - self._first_rss
        allowed = limit * (1 + size / _BYTES_PER_TIME_LIMIT)
        if seconds - self._first_seconds > allowed or self._stalled_seconds > _STALL_FACTOR * limit:
            raise TooLarge(
                "Reading the file takes far longer than its size explains, so it is probably damaged. "
                "Export it again, or raise LEAFPATH_MAX_READ_SECONDS."
            )

    def _cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return float(times.user + times.system)


def _as_error(failure: dict[str, Any]) -> Exception:
    """Rebuild the exception that a FAILURE message describes."""
    for problem in InvalidInput, TooLarge:
        if failure.get("status") == problem.status:
            return problem(failure["detail"], [Fault(**fault) for fault in failure["errors"]])
    if failure.get("is_out_of_memory"):
        return _system_out_of_memory()
    if number := failure.get("errno"):
        return OSError(number, os.strerror(number))
    return RuntimeError("The reader process failed, and has logged where.")


def _system_out_of_memory() -> TooLarge:
    return TooLarge(
        "The server ran out of memory while it read the file, before reaching LEAFPATH_MAX_READ_MEMORY. "
        "Send less, or give the server more memory."
    )
