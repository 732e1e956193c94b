"""Real `leafpath serve` processes for the tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx
from sqlalchemy import text

from app.db import Database
from app.settings import Settings

ROOT = Path(__file__).parents[1]
ADMIN_KEY = "the-admin-key-of-the-tests"
LEAFPATH = [str(Path(sys.executable).with_name("leafpath"))]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def wait_for_job(client, job_id, status="succeeded"):
    """The job once it has ended, which it must do with `status`."""
    job = client.get(f"/v1/jobs/{job_id}", params={"wait": 120}).raise_for_status().json()
    assert job["status"] == status, job
    return job


def environment(**settings):
    """This process's environment, with exactly these LEAFPATH_* settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LEAFPATH_")}
    ours = {f"LEAFPATH_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return inherited | ours


class Server:
    """Keeps its port and its data in `folder` from one start to the next."""

    postgresql = None
    """If set, the server whose databases take the place of SQLite: one for each data folder."""

    def __init__(self, folder, *options, command=LEAFPATH, **settings):
        self.data_dir = folder / "data"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = self.client_with(ADMIN_KEY)
        settings = {"data_dir": self.data_dir, "admin_key": ADMIN_KEY, **settings}
        if self.postgresql and "database_url" not in settings:
            settings["database_url"] = self.postgresql.database_for(settings["data_dir"])
        self.env = environment(**settings)
        self.process = None
        self._command = command
        self._options = options
        self._log_path = folder / "server.log"

    @property
    def log(self):
        return self._log_path.read_text()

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
        return httpx.Client(base_url=self.url, headers=headers, timeout=180, trust_env=False)

    def spawn(self, *arguments):
        """Start `leafpath ARGUMENTS` on this server's data, in a process group of its own."""
        with self._log_path.open("a") as log:
            command = [*self._command, *arguments]
            return subprocess.Popen(command, env=self.env, cwd=ROOT, stdout=log, stderr=log, process_group=0)

    def run(self, *arguments):
        """Run `leafpath ARGUMENTS` on this server's data, to its end."""
        command = [*self._command, *arguments]
        return subprocess.run(command, env=self.env, cwd=ROOT, capture_output=True, text=True, timeout=120)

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
        """kill -9 the API and its worker."""
        if self.process:
            with suppress(ProcessLookupError):
                self.signal_all(signal.SIGKILL)
            self.process.wait()
            self.process = None
        if "_database" in vars(self):
            self._database.engine.dispose()

    def restart(self):
        self.stop()
        return self.start()

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").is_success
