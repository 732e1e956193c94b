"""Starts and watches the jobs of `python -m tests.jobs`."""

import sys

from tests.servers import wait_until

COMMAND = [sys.executable, "-m", "tests.jobs"]


def submit(server, behaviour, **params):
    return server.client.post(f"/trials/{behaviour}", params=params).raise_for_status().json()["id"]


def get(server, job_id, **params):
    return server.client.get(f"/v1/jobs/{job_id}", params=params).raise_for_status().json()


def outputs(server, job_id):
    return list(server.data_dir.glob(f"files/jobs/{job_id}/*/output"))


def await_stage(server, job_id, stage):
    wait_until(lambda: get(server, job_id)["stage"] == stage)


def worker_of(server, job_id):
    """Return the id of the process that runs the job, once it does."""
    await_stage(server, job_id, "working")
    return int(max(outputs(server, job_id)).read_text())


def open_gate(server):
    """Let the waiting jobs finish."""
    (server.data_dir / "gate").touch()


def published(server, job_id):
    """Return the output of each attempt at the job that was published."""
    marker = server.data_dir / "published"
    folders = marker.read_text().split() if marker.exists() else []
    return [server.data_dir / "files" / folder / "output" for folder in folders if job_id in folder]
