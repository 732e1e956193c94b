"""Real work meets kill -9, SIGTERM and a cancel. tests/jobs has the rules of recovery."""

import socket
import time

import pytest
from sqlalchemy import update

from app.infra.db.records import now
from app.jobs.tables import OrphanRecord
from tests.api import answer, to_csv
from tests.faults.crashing import Customers
from tests.lending.lending import book
from tests.servers import QUICK_HEARTBEAT, wait_until


@pytest.mark.database
def test_all_that_was_acknowledged_outlives_kills_and_what_was_not_is_swept(start_server):
    server = start_server(**QUICK_HEARTBEAT)
    customers = Customers(server)
    for seconds in (0.05, 0.2, 0.45):
        customers.crash(seconds)
    customers.check()

    with server.database().write() as session:  # as if an hour had passed
        session.execute(update(OrphanRecord).values(due_at=now()))
    wait_until(lambda: not server.query("SELECT 1 FROM orphans"))
    files = server.data_dir / "files"
    named = {f"datasets/{dataset_id}" for (dataset_id,) in server.query("SELECT id FROM datasets")}
    named |= {key.rpartition("/")[0] for (key,) in server.query("SELECT file_key FROM models")}
    assert {str(path.parent.relative_to(files)) for path in files.rglob("*") if path.is_file()} == named


def test_sigterm_lets_an_upload_in_flight_finish(start_server):
    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    server = start_server("--no-worker")
    upload = server.client.build_request("POST", "/v1/datasets", files={"file": ("a.csv", to_csv(book(50)))})
    head = "".join(f"{name}: {value}\r\n" for name, value in upload.headers.items())
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(f"POST /v1/datasets HTTP/1.1\r\n{head}Expect: 100-continue\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        wait_until(is_closed)
        connection.sendall(upload.read())
        assert connection.recv(100).startswith(b"HTTP/1.1 201")
    assert server.process.wait(60) == 0
    assert len(server.query("SELECT id FROM datasets")) == 1


def test_a_cancel_frees_the_worker_in_mid_forest(server, api):
    def progress():
        return answer(server.client.get(f"/v1/jobs/{job_id}"))["progress"]

    params = {"n_trees": 5000, "min_samples_split": 200, "max_features": "all"}
    started = api.post_model(book(200_000), algorithm="random_forest", params=params)
    job_id = answer(started, 202)["job_id"]
    wait_until(lambda: progress() > 0.035)
    start, first = time.monotonic(), progress()
    wait_until(lambda: progress() > first + 0.02)
    last = progress()
    seconds_left = (time.monotonic() - start) / (last - first) * (1 - last)
    answer(server.client.post(f"/v1/jobs/{job_id}/cancel"))
    # The worker lets go of the job once its threads have stopped.
    held = f"SELECT 1 FROM jobs WHERE id = '{job_id}' AND worker_id IS NOT NULL"
    wait_until(lambda: not server.query(held), seconds_left / 4)
