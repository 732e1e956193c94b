"""A missed bell shows only as a slow job, so it is tested alone."""

import os
from contextlib import suppress
from threading import Semaphore

import pytest

from app.jobs import notifications
from tests.api import Api, answer
from tests.lending.lending import book


def listen(server):
    rings = Semaphore(0)
    notifications.listen(server.database(), rings.release)
    assert rings.acquire(timeout=30)  # it has begun to listen
    return rings


@pytest.mark.database
def test_every_listener_hears_of_a_job_and_of_its_end_and_not_of_a_rollback(start_server):
    server = start_server("--no-worker")
    api, listeners = Api(server.client), [listen(server), listen(server)]
    with suppress(LookupError), server.database().write() as session:
        notifications.notify(session)
        raise LookupError
    dataset = api.upload(book(100))
    assert not any(rings.acquire(blocking=False) for rings in listeners)

    job_id = answer(api.post_model(dataset), 202)["job_id"]
    assert all(rings.acquire(timeout=30) for rings in listeners)
    answer(server.client.post(f"/v1/jobs/{job_id}/cancel"))
    assert all(rings.acquire(timeout=30) for rings in listeners)


def test_the_pipe_of_a_listener_that_died_is_removed(server, api):
    os.mkfifo(pipe := server.data_dir / "leafpath-listeners/dead.pipe")
    api.train(book(100))
    assert not pipe.exists()
