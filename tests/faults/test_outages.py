"""Tests that the service recovers with no restart after the database or the storage was unavailable."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from tests.api import Api, answer, to_csv
from tests.backends import PostgreSQL
from tests.faults.relay import Relay
from tests.jobs.trials import COMMAND, await_stage, open_gate, published, submit, worker_of
from tests.lending.lending import RISKY, Lender, book
from tests.servers import QUICK_HEARTBEAT, wait_for_job, wait_until


def post_file(client):
    return client.post("/v1/datasets", files={"file": ("loans.csv", to_csv(book(500)))})


@pytest.fixture
def own_postgresql():
    with PostgreSQL() as postgresql:
        yield postgresql


def test_the_database_crashes_and_comes_back(own_postgresql, start_server):
    server = start_server(
        command=COMMAND, database_url=own_postgresql.database_for("outage"), **QUICK_HEARTBEAT
    )
    api = Api(server.client)
    model = api.train(book())
    scores, lender = api.predict(model, [RISKY]), Lender(server.client).deploy(model)
    first, job_id = lender.decide(RISKY, "first"), submit(server, "wait")
    worker_of(server, job_id)

    with own_postgresql.away():
        for refused in (server.client.get("/readyz"), post_file(server.client)):
            assert "database" in answer(refused, 503)["detail"]
        assert "not given" in answer(lender.post(RISKY, "second"), 503)["detail"]
        wait_until(lambda: "loaded models keep scoring" in server.log)
        assert api.predict(model, [RISKY]) == scores
        open_gate(server)

    assert wait_for_job(server.client, job_id)["crashes"] == 0 and len(published(server, job_id)) == 1
    assert [decision["id"] for decision in lender.search()] == [first["id"]]
    lender.decide(RISKY, "second")
    api.train(book())


@pytest.mark.database
def test_readiness_follows_a_database_that_can_be_read_but_takes_no_decisions(server, api):
    """A missing table stands for what Leafpath can't see coming, such as a quota or PostgreSQL's own disk."""

    def rename(old, new):
        with server.database().write() as session:
            session.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))

    lender = Lender(server.client).deploy(api.train(book(200)))
    bodies = server.query("SELECT count(*) FROM decision_bodies")
    rename("decision_bodies", "elsewhere")
    try:
        answer(lender.post(RISKY, "first"), 503)
        for _ in range(2):
            assert "can't store decisions" in answer(server.client.get("/readyz"), 503)["detail"]
    finally:
        rename("elsewhere", "decision_bodies")
    answer(server.client.get("/readyz"))
    assert lender.search() == [] and server.query("SELECT count(*) FROM decision_bodies") == bodies
    lender.decide(RISKY, "first")


@pytest.fixture
def relay(s3):
    with Relay(s3.port) as relay:
        yield relay


def test_the_storage_goes_away_and_comes_back(start_server, s3, relay, monkeypatch):
    for name, value in {**s3.variables, "AWS_ENDPOINT_URL": relay.url}.items():
        monkeypatch.setenv(name, value)
    storage_url = s3.new_url()
    server = start_server(command=COMMAND, storage_url=storage_url, **QUICK_HEARTBEAT)
    client, api = server.client, Api(server.client)
    dataset, unwanted = api.upload(book()), api.upload(book(50))
    loaded, cold = api.train(dataset), api.train(dataset)
    scores, lender = api.predict(loaded, [RISKY]), Lender(client).deploy(loaded)
    rows = f"/v1/datasets/{dataset}/rows"
    assert len(answer(client.get(rows))["items"]) > 1
    half_done = submit(server, "wait")
    await_stage(server, half_done, "working")

    with relay.away(), ThreadPoolExecutor(4) as pool:
        # Each of these takes seconds to give up on the storage, so they run together.
        batch = answer(api.post_batch(loaded, dataset), 202)
        open_gate(server)
        deletion = pool.submit(client.delete, f"/v1/datasets/{unwanted}")
        calls = [(post_file, client), (api.post_rows, cold, [RISKY]), (client.get, rows)]
        for refused in [pool.submit(*call) for call in calls]:
            assert "storage" in answer(refused.result(), 503)["detail"]
        assert api.predict(loaded, [RISKY]) == scores and lender.decide(RISKY)["outcome"] == "decline"
        assert deletion.result().status_code == 204
        for job_id in (batch["job_id"], half_done):
            await_stage(server, job_id, "waiting for storage")

    for job_id in (batch["job_id"], half_done):
        wait_for_job(client, job_id)
    assert (server.data_dir / "begun").read_text().count(half_done) == 1
    assert api.predict(cold, [RISKY])
    answer(post_file(client), 201)
    wait_until(lambda: not any(unwanted in key for key in s3.keys(storage_url)))


def test_a_bucket_that_refuses_the_service_is_named_as_the_cause(start_server, s3, monkeypatch):
    for name, value in {**s3.variables, "AWS_SECRET_ACCESS_KEY": "mistyped"}.items():
        monkeypatch.setenv(name, value)
    server = start_server("--no-worker", storage_url=s3.new_url())
    detail = answer(post_file(server.client), 503)["detail"]
    assert "credentials are wrong" in detail and "AWS_*" in detail
    assert "mistyped" not in server.log
