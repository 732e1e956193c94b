"""The entry point of a reader process. Its argument is its niceness, and its standard output is its socket.

Its standard input is a pipe that the server holds open and never writes to.
"""

import ctypes
import fcntl
import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from app.infra.logs import configure_logging


def _exit_with_server() -> None:
    """Exit when the server's end of the pipe closes, even while a parser holds the interpreter's lock."""
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGIO, libc["_exit"])  # a handler in Python would wait for that lock
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    for number in signal.SIGINT, signal.SIGTERM:  # a server that is stopping still finishes its uploads
        signal.signal(number, signal.SIG_IGN)


def _yield_to_server(niceness: int) -> None:
    """Give the server the cores first, and have Linux end this process first if memory runs out."""
    os.nice(max(0, niceness - os.nice(0)))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _keep_cells_private() -> None:
    """Discard core dumps and what native libraries print, since both may hold applicants' data."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.stderr = os.fdopen(os.dup(2), "w")
    configure_logging()
    with Path(os.devnull).open("w") as nowhere:
        for stream in 1, 2:
            os.dup2(nowhere.fileno(), stream)


def _main() -> None:
    _exit_with_server()
    _yield_to_server(int(sys.argv[1]))
    connection = socket.socket(fileno=os.dup(1))
    _keep_cells_private()
    from app.datasets.readers.handler import serve  # slow, so it comes after the priority is lowered

    with suppress(EOFError, ConnectionError):
        serve(connection)
    os._exit(0)


if __name__ == "__main__":
    _main()
