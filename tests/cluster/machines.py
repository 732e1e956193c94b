"""Starts processes that share a database and a bucket, and no disk."""

import sys
import time
from contextlib import ExitStack

from app.jobs.kinds import JobKind
from tests.api import Api
from tests.servers import TEST_SETTINGS, Server, wait_until

COMMAND = [sys.executable, "-m", "tests.cluster"]


def sleep_until_cancelled(context, _):
    while True:
        context.control.check()
        time.sleep(0.02)


SLEEP = JobKind("sleep", sleep_until_cancelled, publish=None)


class Worker(Server):
    def launch(self):
        self._greetings = self.log.count("ready for jobs")
        self.process = self.spawn("worker")

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        return self.log.count("ready for jobs") > self._greetings

    def hold_after(self, n_subtasks):
        (self.data_dir / "hold").write_text(str(n_subtasks))

    def release(self):
        (self.data_dir / "hold").unlink(missing_ok=True)

    def taken(self):
        """Return the first item of each subtask that it has begun."""
        path = self.data_dir / "taken"
        return path.read_text().split() if path.exists() else []

    def await_subtasks(self, n_subtasks):
        wait_until(lambda: len(self.taken()) >= n_subtasks)

    def reset(self):
        for name in ("hold", "fail", "taken", "stopped", "put_back"):
            (self.data_dir / name).unlink(missing_ok=True)
        if self.process is None or self.process.poll() is not None:
            self.start()


class Cluster:
    """A cluster has two API processes and two workers, each with a data folder of its own."""

    def __init__(self, folders, postgresql, s3, fork_server):
        self.s3, self.storage_url = s3, s3.new_url()
        settings = {
            "database_url": postgresql.database_for(self.storage_url),
            "storage_url": self.storage_url,
            "task_seconds": 0.002,
            "heartbeat_seconds": 0.5,
            "fork_server": fork_server,
            **TEST_SETTINGS,
        }
        self.servers = [Server(folders.mktemp("api"), "--no-worker", **settings) for _ in range(2)]
        self.workers = [
            Worker(folders.mktemp("worker"), command=COMMAND, threads=threads, **settings)
            for threads in (1, 2)
        ]
        self.api, self.other_api = (Api(server.client) for server in self.servers)
        self.query, self.database = self.servers[0].query, self.servers[0].database
        self._machines = self.servers + self.workers

    def start(self):
        """Start every process at once, on an empty database."""
        for machine in self._machines:
            machine.env |= self.s3.variables
            machine.launch()
        for machine in self._machines:
            machine.await_ready()
        return self

    def kill(self):
        with ExitStack() as cleanup:  # it kills them all, even if one fails its check
            for machine in self._machines:
                cleanup.callback(machine.kill)

    def roles(self, job_id):
        """Return the worker that runs the job, and the other."""
        [(worker_id,)] = wait_until(
            lambda: self.query(f"SELECT worker_id FROM jobs WHERE id = '{job_id}' AND worker_id > ''")
        )
        return sorted(self.workers, key=lambda worker: not (worker.data_dir / "workers" / worker_id).exists())

    def files_of(self, job_id):
        return sorted(key.rpartition("/")[2] for key in self.s3.keys(self.storage_url) if job_id in key)
