"""Running a reader in a child process, for a C library that some damaged files crash."""

import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from tempfile import TemporaryFile
from typing import Any, TypeVar

Result = TypeVar("Result")

_CPU_SECONDS = 1800  # far more than the largest file needs, so only an endless loop reaches it
_CRASHES = {-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT, -signal.SIGFPE, -signal.SIGXCPU}


class ReaderCrashed(Exception):
    """The child process died of a fault in its own code."""


def run_isolated(function: Callable[..., Result], *arguments: Any) -> Result:
    """Return what the function returns in a new process, or raise what it raises."""
    with TemporaryFile() as request, TemporaryFile() as response:
        pickle.dump((function, arguments), request, protocol=5)
        request.seek(0)
        child = subprocess.run(
            [sys.executable, "-P", "-W", "ignore", "-m", __name__],
            stdin=request,
            stdout=response,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        if child.returncode in _CRASHES:
            raise ReaderCrashed
        child.check_returncode()
        response.seek(0)
        outcome: Result | Exception = pickle.load(response)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the file's rows
    if resource.getrlimit(resource.RLIMIT_CPU)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, resource.RLIM_INFINITY))
    with os.fdopen(os.dup(1), "wb") as response:
        os.dup2(2, 1)  # what a library prints must not get into the response
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            outcome = function(*arguments)
        except Exception as error:
            outcome = error
        pickle.dump(outcome, response, protocol=5)


if __name__ == "__main__":
    _main()
