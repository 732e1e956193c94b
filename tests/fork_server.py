"""A process that loads Leafpath once, and forks each private server and worker of the tests.

Most of a start goes to imports, routes and kernels, and the tests make over a hundred. A forked process runs
the real command, with an id, environment and signals of its own. Forked processes share one hash seed.

Workers come from a second process, which has the learners' kernels too. An API that had them would not notice
that its own warm-up lacks one.
"""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

_REAP_SECONDS = 0.05
_ROLES = ("api", "worker")
_MODULES = [
    "app.cli.serve",
    "app.cli.worker",
    "app.datasets.readers.handler",
    "app.demo.startup",
    "pandas",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "uvloop",
]


@contextmanager
def run_fork_server(*launcher, **options):
    """Start the fork server with these options of `Popen`, and yield the folder of its sockets.

    `launcher` is a command to run it through, such as `unshare`.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as listeners:
        descriptors = [listeners.enter_context(_listen(Path(folder, role))).fileno() for role in _ROLES]
        command = [*launcher, sys.executable, "-m", __name__, *map(str, descriptors)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=descriptors, **options):
            listeners.close()
            yield folder


def _listen(path):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    return listener


class ForkedProcess:
    """This is the part of `subprocess.Popen` that the tests use, for a child of the fork server.

    `command` is `[python, SCRIPT, ...]` or `[python, "-m", MODULE, ...]`. `streams` has the descriptors of
    standard input, output and error.
    """

    def __init__(self, address, command, env, streams, process_group):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(Path(address, "worker" if "worker" in command else "api")))
            socket.send_fds(connection, [b"."], streams)
            _send(connection, command=list(map(str, command)), env=env, process_group=process_group)
            self._replies = connection.makefile()
        self.args, self.returncode = command, None
        self.pid = json.loads(self._replies.readline())["pid"]
        self._watcher = threading.Thread(target=self._read_returncode, daemon=True)
        self._watcher.start()

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._watcher.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _read_returncode(self):
        with self._replies:
            self.returncode = json.loads(self._replies.readline())["returncode"]


def _send(connection, **message):
    connection.sendall(f"{json.dumps(message)}\n".encode())


def _preload():
    """Do what a start would do alike under any settings. Load only the kernels that both roles warm up."""
    import chardet
    from sqlalchemy.orm import configure_mappers

    from app.cli.warm_up import warm_serving
    from app.engine.warmup import warm_forests

    for module in _MODULES:
        importlib.import_module(module)
    configure_mappers()
    chardet.detect(b"Its models load on first use: \xe9")
    _build_routes_once()
    warm_serving()
    warm_forests()


def _build_routes_once():
    """Build the application as it is, and as `tests.jobs` extends it. Any other is built when it starts."""
    from app import main
    from tests.jobs.trial_kind import router

    create_api, built = main.create_api, {}

    def create_api_once():
        if (routers := tuple(map(id, main.ROUTERS))) not in built:
            built[routers] = create_api()
        return built[routers]

    main.create_api = create_api_once
    main.ROUTERS.append(router)
    create_api_once()
    main.ROUTERS.pop()
    create_api_once()


def _fork_for_each_connection(listener):
    """Return in each child, with its connection. The parent reports exits, until its standard input ends."""
    children = {}
    while True:
        readable, _, _ = select.select([listener, sys.stdin], [], [], _REAP_SECONDS if children else None)
        if sys.stdin in readable:
            os._exit(0)
        if listener in readable:
            connection, _ = listener.accept()
            if (pid := os.fork()) == 0:
                for inherited in (listener, *children.values()):
                    inherited.close()
                return connection
            children[pid] = connection
        while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = ended
            assert pid in children, "The process that forks the workers has died"
            with children.pop(pid) as connection, suppress(ConnectionError):  # its starter may be dead too
                _send(connection, returncode=os.waitstatus_to_exitcode(status))


def _apply_request(connection):
    """Give this process the streams, environment and group that were asked for, and return the command."""
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection, connection.makefile() as lines:
        request = json.loads(lines.readline())
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.environ.clear()
        os.environ.update(request["env"])
        os.setpgid(0, request["process_group"])
        _send(connection, pid=os.getpid())
    return request["command"]


def _fork_children_too(address):
    """Have the servers start their workers and their readers here as well."""
    from app.datasets.readers import process
    from app.jobs.worker import supervisor

    def start(command, stdin, stdout=1, env=os.environ, process_group=None):
        group = os.getpgrp() if process_group is None else process_group
        return ForkedProcess(address, command, dict(env), [stdin, stdout, 2], group)

    for module in supervisor, process:
        module.subprocess = SimpleNamespace(Popen=start, TimeoutExpired=subprocess.TimeoutExpired)


def _run(command):
    sys.orig_argv = command
    if command[1] == "-m":
        sys.argv = command[2:]
        runpy.run_module(command[2], run_name="__main__")
    else:
        sys.argv = command[1:]
        runpy.run_path(command[1], run_name="__main__")


def _main():
    listener, for_workers = (socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start by ignoring it
    gc.disable()
    _preload()
    _fork_children_too(Path(listener.getsockname()).parent)
    if os.fork() == 0:
        from app.cli.warm_up import compile_all

        listener, for_workers = for_workers, listener
        compile_all()
    for_workers.close()
    gc.freeze()
    gc.enable()
    _run(_apply_request(_fork_for_each_connection(listener)))


if __name__ == "__main__":
    _main()
