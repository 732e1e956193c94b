"""Keeps one worker process running beside the API.

The two share a socket, which is the worker's standard input. The worker writes a byte to it when it is
ready, and stops when it closes. That also happens when the API is killed.

A worker counts as frozen only when the system says that it is stopped. Silence would prove nothing: a worker
at low priority may get no core for a long time.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Self

import psutil

from app.errors import CannotStart

RESTART_SECONDS = 0.5
STOP_SECONDS = 5.0
CHECK_SECONDS = 0.2
FROZEN_CHECKS = 5

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._restarting = threading.Lock()

    def __enter__(self) -> Self:
        self._spawn()
        return self

    def __exit__(self, *_: object) -> None:
        with self._restarting:
            self._stopping.set()
        self._socket.close()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def await_worker(self) -> None:
        """Wait until the worker is ready. From then on, replace it whenever it dies or freezes."""
        if not self._socket.recv(1):
            raise CannotStart("The worker stopped before it was ready. Its log is above.")
        threading.Thread(target=self._keep_running, daemon=True).start()

    def _keep_running(self) -> None:
        while True:
            status = self._process.wait()
            self._stopping.wait(RESTART_SECONDS)
            with self._restarting:
                if self._stopping.is_set():
                    return
                log.warning("The worker exited with status %d; starting another", status)
                self._socket.close()
                try:
                    self._spawn()
                except OSError as error:  # the lack of memory that killed the worker may not be over
                    log.warning("The worker can't be started (%s); trying again", error.strerror)

    def _spawn(self) -> None:
        this_program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
        self._socket, workers_end = socket.socketpair()
        with workers_end:
            command = [sys.executable, *this_program, "worker", "--supervised"]
            self._process = subprocess.Popen(command, stdin=workers_end.fileno())
        threading.Thread(target=kill_if_frozen, args=[self._process.pid], daemon=True).start()


def kill_if_frozen(pid: int) -> None:
    """Watch a process until it ends, and kill it if it stays stopped, since it may hold SQLite's write lock.

    This counts its own checks and not the time, so a pause of the whole service or machine is ignored.
    """
    with suppress(psutil.NoSuchProcess):
        process, checks, last_switches = psutil.Process(pid), 0, None
        while checks < FROZEN_CHECKS:
            time.sleep(CHECK_SECONDS)
            is_stopped = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            # Profilers and CPU limiters stop a process again and again, but it runs in between.
            switches = process.num_ctx_switches() if is_stopped else None
            checks = checks + 1 if is_stopped and switches == last_switches else 0
            last_switches = switches
        log.warning("The worker is frozen; killing it")
        process.kill()


def report_ready() -> None:
    os.write(sys.stdin.fileno(), b".")


def stop_with_supervisor() -> None:
    """Send this process SIGTERM once its supervisor is gone."""

    def watch() -> None:
        with suppress(ConnectionError):
            os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
