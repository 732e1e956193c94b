"""The jobs that release 0.1.0 left queued or running are finished after an upgrade."""

import shutil
import sqlite3
from contextlib import closing

from dbos import DBOSClient, DBOSPortableJSONSerializer

from tests.api import answer
from tests.fixtures.make import FOLDER
from tests.servers import QUICK_HEARTBEAT, TEST_SETTINGS, Server, wait_for_job, wait_until

DEAD = "worker_dead"


def enqueue_as_released(path, job_ids):
    """Queue workflows as 0.1.0 did, under random ids, and return those."""
    client = DBOSClient(
        system_database_url=f"sqlite:///{path}",
        application_name="leafpath",
        serializer=DBOSPortableJSONSerializer(),
    )
    options = {"queue_name": "jobs", "workflow_name": "run_job", "app_version": "1"}
    workflow_ids = [client.enqueue(options, job_id).get_workflow_id() for job_id in job_ids]
    client.destroy()
    return workflow_ids


def reopen_three_jobs(data_dir):
    """Make one finished job queued, one handed back at a clean stop, and one killed among its tasks."""
    path = data_dir / "leafpath.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        jobs = "SELECT id FROM jobs WHERE kind = 'training' ORDER BY id LIMIT 3"
        killed, handed_back, queued = job_ids = [job_id for (job_id,) in db.execute(jobs)]
        taken = enqueue_as_released(path, [killed, handed_back, handed_back, queued])[:2]
        pending = (
            "UPDATE workflow_status SET status = 'PENDING', executor_id = ? WHERE workflow_uuid IN (?, ?)"
        )
        db.execute(pending, [DEAD, *taken])
        db.execute(f"UPDATE models SET file_key = NULL, findings = NULL WHERE job_id IN ({jobs})")
        db.execute(
            f"UPDATE jobs SET status = 'queued', attempt_id = NULL, finished_at = NULL WHERE id IN ({jobs})"
        )
        db.execute(
            "UPDATE jobs SET status = 'running', attempt_id = 'a', worker_id = ? WHERE id = ?", [DEAD, killed]
        )
        db.execute("INSERT INTO tasks VALUES (?, 0, 5, '{}', 1, NULL, 'b', TRUE)", [killed])
    for job_id in job_ids:
        shutil.rmtree(data_dir / "files/jobs" / job_id)
    for leftover in ("a/model.leafpath", "tasks/b/result"):
        (file := data_dir / "files/jobs" / killed / leftover).parent.mkdir(parents=True)
        file.touch()
    return job_ids


def test_jobs_that_the_last_release_left_unfinished_run_once_and_leave_nothing(tmp_path, fork_server):
    shutil.unpack_archive(FOLDER / "0.1.0.zip", tmp_path)
    server = Server(tmp_path, fork_server=fork_server, **TEST_SETTINGS | QUICK_HEARTBEAT)
    job_ids = reopen_three_jobs(server.data_dir)
    try:
        server.start()
        jobs = [wait_for_job(server.client, job_id) for job_id in job_ids]
        assert [job["crashes"] for job in jobs] == [1, 0, 0]
        wait_until(lambda: not server.query("SELECT 1 FROM workflow_status UNION SELECT 1 FROM orphans"))
        for job in jobs:
            assert answer(server.client.get(f"/v1/models/{job['subject_id']}"))["checksum"]
            assert len(list((server.data_dir / "files/jobs" / job["id"]).iterdir())) == 1
    finally:
        server.kill()
