"""Real `leafpath serve` processes for the tests."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile

import httpx
from sqlalchemy import text

from app.infra.db.database import Database
from app.settings import Settings
from tests.fork_server import ForkedProcess

ROOT = Path(__file__).parents[1]
ADMIN_KEY = "the-admin-key-of-the-tests"
LEAFPATH = [str(Path(sys.executable).with_name("leafpath"))]
# At its usual low priority, a worker would be starved by the tests that run beside it.
# And each server would put 32 MiB aside on the disk.
TEST_SETTINGS = {"worker_niceness": 0, "min_free_disk": "8MiB"}
QUICK_HEARTBEAT = {"heartbeat_seconds": 0.3}
"""The settings for tests that wait for a sweep, a retry or the recovery of a job."""

_PORTS = range(20_000, 32_000)  # the system hands out only higher ones
_port_claims = []


def free_port():
    """Return a TCP port that stays free while its server is down, even with tests running in parallel.

    Test processes claim a port by holding the UDP port of the same number until they exit.
    """
    for port in random.SystemRandom().sample(_PORTS, 100):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            _port_claims.append(claim)
            return port
    raise OSError("Found no free port on loopback")


def wait_until(condition, seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def wait_for_job(client, job_id, status="succeeded"):
    """Wait for the job to end, check that it has `status`, and return it."""
    job = client.get(f"/v1/jobs/{job_id}", params={"wait": 120}).raise_for_status().json()
    assert job["status"] == status, job
    return job


def environment(**settings):
    """Return this process's environment, with exactly these LEAFPATH_* settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LEAFPATH_")}
    ours = {f"LEAFPATH_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return inherited | ours


class Server:
    """A service that keeps its port, and its data in `folder`, from one start to the next.

    Given a `postgresql` server, it uses a database there in place of SQLite: one for each data folder.
    Given a `fork_server`, it has that start `leafpath` and `python -m MODULE`, which is much quicker.
    """

    def __init__(self, folder, *options, command=LEAFPATH, postgresql=None, fork_server=None, **settings):
        self.data_dir = folder / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = self.client_with(ADMIN_KEY)
        settings = {"data_dir": self.data_dir, "admin_key": ADMIN_KEY, **settings}
        if postgresql and "database_url" not in settings:
            settings["database_url"] = postgresql.database_for(settings["data_dir"])
        self.env = environment(**settings)
        self.process = None
        self._command = command
        self._fork_server = fork_server
        self._options = options
        self._log_path = folder / "server.log"

    @property
    def log(self):
        return self._log_path.read_text() if self._log_path.exists() else ""

    def database(self):
        return self._database

    @cached_property
    def _database(self):
        return Database(Settings(data_dir=self.data_dir, database_url=self.env.get("LEAFPATH_DATABASE_URL")))

    def query(self, sql):
        with self.database().read() as session:
            return session.execute(text(sql)).all()

    def client_with(self, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # It speaks no TLS, and loading the certificates would take 20 ms a client.
        return httpx.Client(base_url=self.url, headers=headers, timeout=180, trust_env=False, verify=False)

    def spawn(self, *arguments):
        """Start `leafpath ARGUMENTS` on this server's data, in a process group of its own."""
        command = [*self._command, *arguments]
        python_command = [sys.executable, *command] if self._command == LEAFPATH else command
        can_fork = self._command == LEAFPATH or command[:2] == [sys.executable, "-m"]
        with self._log_path.open("a") as log, Path(os.devnull).open() as no_input:
            if self._fork_server and can_fork:
                streams = [no_input.fileno(), log.fileno(), log.fileno()]
                return ForkedProcess(self._fork_server, python_command, self.env, streams, process_group=0)
            return subprocess.Popen(command, env=self.env, cwd=ROOT, stdout=log, stderr=log, process_group=0)

    def run(self, *arguments, fork_server=None):
        """Run `leafpath ARGUMENTS` on this server's data, to its end. A `fork_server` saves the imports."""
        command = [*self._command, *arguments]
        if not fork_server:
            return subprocess.run(
                command, env=self.env, cwd=ROOT, capture_output=True, text=True, timeout=120
            )
        with Path(os.devnull).open() as no_input, TemporaryFile("w+") as out, TemporaryFile("w+") as err:
            streams = [no_input.fileno(), out.fileno(), err.fileno()]
            process = ForkedProcess(
                fork_server, [sys.executable, *command], self.env, streams, process_group=0
            )
            try:
                status = process.wait(120)
            finally:
                process.kill()
            out.seek(0)
            err.seek(0)
            return subprocess.CompletedProcess(command, status, out.read(), err.read())

    def start(self):
        self.launch()
        return self.await_ready()

    def launch(self):
        self.process = self.spawn("serve", "--port", str(self.port), *self._options)

    def await_ready(self):
        wait_until(self._is_ready, seconds=300)  # the very first start compiles the kernels
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def signal_all(self, number):
        os.killpg(self.process.pid, number)

    def kill(self):
        """kill -9 the API and its worker, and fail if either ever waited for the compiler after its start.

        So every test of a feature also shows that `app.engine.warmup` covers it.
        """
        from app.cli.warm_up import LATE_KERNEL  # not at the top, since it loads numba

        if self.process:
            with suppress(ProcessLookupError):
                self.signal_all(signal.SIGKILL)
            self.process.wait()
            self.process = None
        if "_database" in vars(self):
            self._database.engine.dispose()
        late = [line for line in self.log.splitlines() if LATE_KERNEL in line]
        assert not late, late

    def restart(self):
        self.stop()
        return self.start()

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").is_success
