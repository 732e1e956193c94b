"""The API of jobs is tested here with jobs that do as they are told."""

import json
import os
import select
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.jobs.trials import COMMAND, get, open_gate, outputs, published, submit, worker_of
from tests.servers import wait_for_job, wait_until

pytestmark = pytest.mark.database


@pytest.fixture(scope="module")
def trial_server(start_module_server):
    return start_module_server(command=COMMAND, concurrent_jobs=1, worker_niceness=None)


@pytest.fixture
def server(trial_server):
    yield trial_server
    open_gate(trial_server)
    wait_for_job(trial_server.client, submit(trial_server, "succeed"))
    (trial_server.data_dir / "gate").unlink()


def test_a_job_reports_progress_then_publishes_once(server):
    job_id = submit(server, "wait")
    worker_of(server, job_id)
    running = get(server, job_id, wait=0.05)
    assert (running["status"], running["progress"], running["finished_at"]) == ("running", 0.5, None)

    open_gate(server)
    job = wait_for_job(server.client, job_id)
    assert (job["progress"], job["stage"], job["error"]) == (1, None, None)
    assert len(published(server, job_id)) == 1
    assert published(server, job_id) == outputs(server, job_id)


def test_by_default_the_worker_has_a_lower_priority_than_the_api(server):
    worker = worker_of(server, submit(server, "wait"))
    assert os.getpriority(os.PRIO_PROCESS, worker) > os.getpriority(os.PRIO_PROCESS, server.process.pid)


def test_a_job_is_queued_only_if_its_transaction_commits(server):
    before = server.client.get("/v1/jobs").json()
    assert server.client.post("/trials/succeed", params={"roll_back": True}).status_code == 422
    assert server.client.get("/v1/jobs").json() == before


def test_a_problem_becomes_the_jobs_error(server):
    job_id = submit(server, "refuse")
    assert wait_for_job(server.client, job_id, "failed")["error"] == "The target has one class."
    assert outputs(server, job_id) == []


@pytest.mark.parametrize("behaviour", ["raise", "raise-in-publish"])
def test_a_bug_fails_the_job_and_shows_no_data(server, behaviour):
    job_id = submit(server, behaviour)
    error = wait_for_job(server.client, job_id, "failed")["error"]
    assert "internal error (ValueError)" in error
    assert f"Job {job_id} failed" in server.log
    assert "applicant-4711" not in error + server.log
    assert outputs(server, job_id) == []


def test_cancel_stops_a_running_job_and_skips_a_queued_one(server):
    running, queued = submit(server, "wait"), submit(server, "succeed")
    worker_of(server, running)
    for job_id in (queued, running, running):
        assert server.client.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"

    wait_for_job(server.client, submit(server, "succeed"))  # so the only slot is free again
    assert get(server, queued)["started_at"] is None
    assert outputs(server, running) == outputs(server, queued) == []


def test_a_cancelled_job_that_finishes_anyway_publishes_nothing(server):
    job_id = submit(server, "ignore-cancel")
    worker_of(server, job_id)
    server.client.post(f"/v1/jobs/{job_id}/cancel")
    open_gate(server)
    wait_until(lambda: not outputs(server, job_id))
    assert get(server, job_id)["status"] == "cancelled"
    assert published(server, job_id) == []


def test_what_an_unfinished_job_uses_cannot_be_deleted(server):
    job_id = submit(server, "wait", uses="loans")
    refusal = server.client.delete("/trials/inputs/loans")
    assert refusal.status_code == 409
    assert job_id in refusal.json()["detail"]
    assert server.client.delete("/trials/inputs/other").is_success

    open_gate(server)
    wait_for_job(server.client, job_id)
    assert server.client.delete("/trials/inputs/loans").is_success


def test_only_a_job_that_made_nothing_can_be_deleted(server):
    succeeded, failed, unfinished = (submit(server, behaviour) for behaviour in ("succeed", "refuse", "wait"))
    wait_for_job(server.client, failed, "failed")
    statuses = [
        server.client.delete(f"/v1/jobs/{job}").status_code for job in (succeeded, failed, unfinished)
    ]
    assert statuses == [409, 204, 409]
    assert server.client.get(f"/v1/jobs/{failed}", params={"wait": 60}).status_code == 404
    assert server.client.post(f"/v1/jobs/{succeeded}/cancel").status_code == 409


def test_jobs_are_listed_by_status(server):
    running, queued = submit(server, "wait"), submit(server, "succeed")
    worker_of(server, running)
    listed = server.client.get("/v1/jobs", params={"status": "queued"}).json()
    assert [job["id"] for job in listed["items"]] == [queued]


def test_more_long_polls_than_threads_leave_the_server_free(server):
    job_id = submit(server, "wait")
    worker_of(server, job_id)
    key = {"Authorization": server.client.headers["authorization"]}
    with ExitStack() as connections:

        def send(wait):
            connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
            connections.enter_context(closing(connection))
            connection.request("GET", f"/v1/jobs/{job_id}?wait={wait}", headers=key)
            return connection

        def status(connection):
            return json.load(connection.getresponse())["status"]

        # Every poll is sent before the first probe connects, so the server takes them up before it.
        polls = [send(wait=600) for _ in range(60)]
        assert [status(send(wait=0)) for _ in range(3)] == ["running"] * 3
        answered, _, _ = select.select([poll.sock for poll in polls], [], [], 0)
        assert answered == []
        open_gate(server)
        assert {status(poll) for poll in polls} == {"succeeded"}
