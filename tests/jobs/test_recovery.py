"""A job outlives the death, the freezing and the restart of its worker, and is published once."""

import os
import signal
import socket
from contextlib import contextmanager

import psutil
import pytest
from sqlalchemy import text, update

from app.jobs.tables import JobRecord
from tests.jobs.trials import COMMAND, get, open_gate, outputs, published, submit, worker_of
from tests.servers import QUICK_HEARTBEAT, wait_for_job, wait_until


@pytest.fixture(scope="module")
def trial_server(start_module_server):
    return start_module_server(command=COMMAND, **QUICK_HEARTBEAT)


@pytest.fixture
def server(trial_server):
    """These tests take turns to kill one server. Each leaves it running."""
    (trial_server.data_dir / "gate").unlink(missing_ok=True)
    return trial_server


@contextmanager
def separate_worker(server):
    process = server.spawn("worker")
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def assert_finishes_once(server, job_id, crashes):
    open_gate(server)
    assert wait_for_job(server.client, job_id)["crashes"] == crashes
    assert len(published(server, job_id)) == 1
    wait_until(lambda: outputs(server, job_id) == published(server, job_id))


def has_workers(server, count):
    return f"leafpath_workers {count}.0" in server.client.get("/metrics").text


@pytest.mark.database
def test_a_job_runs_again_after_the_whole_service_is_killed(server):
    job_id = submit(server, "wait")
    worker_of(server, job_id)
    server.kill()
    assert_finishes_once(server.start(), job_id, crashes=1)


@pytest.mark.database
def test_sigterm_answers_long_polls_and_hands_jobs_back(server):
    job_id = submit(server, "wait")
    key = server.client.headers["authorization"]
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as poll:
        poll.sendall(
            f"GET /v1/jobs/{job_id}?wait=600 HTTP/1.1\r\nHost: x\r\nAuthorization: {key}\r\n\r\n".encode()
        )
        worker = worker_of(server, job_id)
        server.stop()
        assert poll.recv(100).startswith(b"HTTP/1.1 200")
    assert server.process.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
    assert_finishes_once(server.start(), job_id, crashes=0)


def test_the_worker_hands_back_and_leaves_when_only_the_api_is_killed(server):
    job_id = submit(server, "wait")
    worker_of(server, job_id)
    server.process.kill()
    wait_until(lambda: not any((server.data_dir / "workers").iterdir()))
    assert_finishes_once(server.start(), job_id, crashes=0)


@pytest.mark.database
def test_a_job_that_keeps_killing_its_worker_fails_and_its_neighbour_does_not(server):
    neighbour, culprit = submit(server, "wait"), submit(server, "crash")
    wait_until(lambda: get(server, culprit)["crashes"] >= 2)
    open_gate(server)
    job = wait_for_job(server.client, culprit, "failed")
    assert job["crashes"] == 3
    assert "died on each of 3 tries" in job["error"]
    wait_until(lambda: not outputs(server, culprit))
    assert_finishes_once(server, neighbour, crashes=2)


@pytest.mark.database
def test_a_worker_that_freezes_in_a_transaction_is_replaced(server):
    job_id = submit(server, "freeze")
    assert wait_for_job(server.client, job_id)["crashes"] == 1
    assert "The worker is frozen" in server.log and len(published(server, job_id)) == 1


@pytest.mark.database
def test_a_job_that_is_taken_from_a_live_worker_is_not_lost(server):
    """This is a recovery that stopped halfway: the row was released, but DBOS was never told."""
    job_id = submit(server, "wait")
    worker_of(server, job_id)
    with server.database().write() as session:
        session.execute(update(JobRecord).filter_by(id=job_id).values(status="queued", attempt_id=None))
    wait_until(lambda: (server.data_dir / "begun").read_text().count(job_id) == 2)
    assert_finishes_once(server, job_id, crashes=0)


def test_a_job_outlives_a_database_error_that_dbos_does_not_retry(server):
    """A missing table stands in for a full disk or an I/O error, which SQLite reports in the same way."""

    def rename(old, new):
        with server.database().write() as session:
            session.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))

    log_start = len(server.log)
    rename("operation_outputs", "hidden")
    try:
        job_id = submit(server, "wait")
        wait_until(lambda: "The database is unavailable" in server.log[log_start:], seconds=10)
    finally:
        rename("hidden", "operation_outputs")
    assert_finishes_once(server, job_id, crashes=0)


@pytest.mark.database
def test_a_silent_worker_loses_its_job_and_publishes_nothing_when_it_wakes(start_server):
    server = start_server("--no-worker", command=COMMAND, **QUICK_HEARTBEAT)
    job_id = submit(server, "ignore-cancel")
    assert get(server, job_id, wait=0.2)["status"] == "queued"
    assert get(server, job_id)["stage"] == "no live worker" and has_workers(server, 0)
    with separate_worker(server) as first:
        assert worker_of(server, job_id) == first.pid
        wait_until(lambda: has_workers(server, 1))
        with server.database().write() as session:
            session.connection()  # so that it isn't frozen while it holds SQLite's one write lock
            first.send_signal(signal.SIGSTOP)
            wait_until(lambda: psutil.Process(first.pid).status() == psutil.STATUS_STOPPED)
        wait_until(lambda: has_workers(server, 0))
        [job] = server.client.get("/v1/jobs").json()["items"]
        assert (job["status"], job["stage"]) == ("running", "no live worker")
        with separate_worker(server) as second:
            wait_until(lambda: get(server, job_id)["crashes"] == 1)
            assert worker_of(server, job_id) == second.pid
            first.send_signal(signal.SIGCONT)
            assert_finishes_once(server, job_id, crashes=1)
