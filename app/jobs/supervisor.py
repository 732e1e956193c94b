"""Keeps one worker process running beside the API.

The two share a socket, which is the worker's standard input. The worker writes a byte to it when it is
ready, and stops when it closes. That also happens when the API is killed.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Self

from app.errors import CannotStart

RESTART_SECONDS = 0.5
STOP_SECONDS = 5.0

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
        self._line.close()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def await_worker(self) -> None:
        """Wait until the worker is ready. From then on, replace it whenever it dies."""
        if not self._line.recv(1):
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
                self._line.close()
                self._spawn()

    def _spawn(self) -> None:
        this_program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
        self._line, workers_end = socket.socketpair()
        with workers_end:
            command = [sys.executable, *this_program, "worker", "--supervised"]
            self._process = subprocess.Popen(command, stdin=workers_end.fileno())


def report_ready() -> None:
    os.write(sys.stdin.fileno(), b".")


def stop_with_supervisor() -> None:
    """Send this process SIGTERM once its supervisor is gone."""

    def watch() -> None:
        with suppress(ConnectionError):
            os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
