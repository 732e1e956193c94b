"""The database or the storage is away, or the disk is full. The service recovers with no restart."""

import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.api import Api, answer, to_csv
from tests.backends import PostgreSQL, find_program
from tests.decisions.lending import RISKY, Lender, book
from tests.jobs.trials import COMMAND, await_stage, open_gate, published, submit, worker_of
from tests.servers import LEAFPATH, QUICK_HEARTBEAT, TEST_SETTINGS, Server, wait_for_job, wait_until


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


def test_the_storage_goes_away_and_comes_back(start_server, s3, monkeypatch):
    for name, value in s3.variables.items():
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

    with s3.away():
        for refused in (post_file(client), api.post_rows(cold, [RISKY]), client.get(rows)):
            assert "storage" in answer(refused, 503)["detail"]
        assert api.predict(loaded, [RISKY]) == scores and lender.decide(RISKY)["outcome"] == "decline"
        assert client.delete(f"/v1/datasets/{unwanted}").status_code == 204
        batch = answer(api.post_batch(loaded, dataset), 202)
        open_gate(server)
        for job_id in (batch["job_id"], half_done):
            await_stage(server, job_id, "waiting for storage")

    for job_id in (batch["job_id"], half_done):
        wait_for_job(client, job_id)
    assert (server.data_dir / "begun").read_text().count(half_done) == 1
    assert api.predict(cold, [RISKY])
    answer(post_file(client), 201)
    wait_until(lambda: not any(unwanted in key for key in s3.keys(storage_url)))


@pytest.fixture
def cramped(tmp_path):
    """A server whose data folder is a small disk, which only its own processes have mounted."""
    private = [find_program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this system lets no process mount a disk of its own")
    script = 'mount -t tmpfs -o size=32m tmpfs "$LEAFPATH_DATA_DIR" && exec "$@"'
    server = Server(tmp_path, command=[*private, "sh", "-c", script, "sh", *LEAFPATH], **TEST_SETTINGS)
    server.data_dir.mkdir()
    try:
        yield server.start()
    finally:
        server.kill()


def test_the_disk_fills_and_is_freed(cramped):
    client, api = cramped.client, Api(cramped.client)
    dataset = api.upload(book())
    model = api.train(dataset)
    scores, lender = api.predict(model, [RISKY]), Lender(client).deploy(model)
    ballast = Path(f"/proc/{cramped.process.pid}/root{cramped.data_dir}/ballast")
    with suppress(OSError):
        ballast.write_bytes(bytes(32 * 2**20))

    assert "disk is full" in answer(post_file(client), 507)["detail"]
    given = []
    while (response := lender.post(RISKY)).is_success:  # SQLite's log may have some room left
        given.append(response.json()["id"])
    assert "not given" in answer(response, 503)["detail"]
    assert "disk is full" in answer(client.post("/v1/keys", json={"name": "new"}), 507)["detail"]
    assert api.predict(model, [RISKY]) == scores

    ballast.unlink()
    given.append(lender.decide(RISKY)["id"])
    assert sorted(decision["id"] for decision in lender.search()) == given
    assert len(answer(client.get("/v1/datasets"))["items"]) == 1
    api.train(answer(post_file(client), 201)["id"])


def test_a_bucket_that_refuses_the_service_is_named_as_the_cause(start_server, s3, monkeypatch):
    for name, value in {**s3.variables, "AWS_SECRET_ACCESS_KEY": "mistyped"}.items():
        monkeypatch.setenv(name, value)
    server = start_server("--no-worker", storage_url=s3.new_url())
    detail = answer(post_file(server.client), 503)["detail"]
    assert "credentials are wrong" in detail and "AWS_*" in detail
    assert "mistyped" not in server.log
