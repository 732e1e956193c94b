"""The disk fills. Files are refused first, then decisions, and deleting works to the end."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from app.errors import OutOfSpace
from app.infra.storage import Storage
from app.settings import Settings
from tests.api import Api, answer, to_csv
from tests.backends import find_program
from tests.fork_server import run_fork_server
from tests.jobs.trials import COMMAND, get, submit, worker_of
from tests.lending.lending import RISKY, Lender, book
from tests.servers import QUICK_HEARTBEAT, ROOT, TEST_SETTINGS, Server, environment, wait_for_job, wait_until

MIB = 2**20


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """This server keeps its data and temporary files on a small disk, which only its processes mount."""
    private = [find_program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this system lets no process mount a disk of its own")
    folder = tmp_path_factory.mktemp("cramped")
    (folder / "data").mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=96m tmpfs "$0" && exec "$@"', folder / "data"]
    with run_fork_server(*private, *mount, env=environment(), cwd=ROOT) as address:
        settings = TEST_SETTINGS | QUICK_HEARTBEAT | {"min_free_disk": 32 * MIB}
        server = Server(folder, command=COMMAND, fork_server=address, **settings)
        server.env["TMPDIR"] = str(server.data_dir)
        try:
            server.start()
            # This reaches the disk from outside, even while the server is down.
            inside = os.open(f"/proc/{server.process.pid}/root{server.data_dir}", os.O_RDONLY)
            server.data_dir = Path(f"/proc/self/fd/{inside}")
            yield server
            os.close(inside)
        finally:
            server.kill()


@pytest.fixture(scope="module")
def model(cramped):
    return Api(cramped.client).train(book())


@pytest.fixture
def server(cramped, model):
    yield cramped
    free(cramped)
    cramped.client.get("/readyz").raise_for_status()


def fill(server, leaving=0):
    with suppress(OSError), (server.data_dir / "ballast").open("ab", buffering=0) as ballast:
        ballast.write(bytes(shutil.disk_usage(server.data_dir).free - leaving))


def free(server):
    (server.data_dir / "ballast").unlink(missing_ok=True)


def post_file(client, content=None):
    return client.post("/v1/datasets", files={"file": ("loans.csv", content or to_csv(book(500)))})


def test_the_disk_fills_and_is_freed(server, model):
    client, api = server.client, Api(server.client)
    scores, lender = api.predict(model, [RISKY]), Lender(client).deploy(model)
    first = lender.decide(RISKY, "first")
    fill(server)

    assert "disk is full" in answer(post_file(client), 507)["detail"]
    assert "not given" in answer(lender.post(RISKY), 503)["detail"]
    assert "disk is full" in answer(client.get("/readyz"), 503)["detail"]
    assert lender.decide(RISKY, "first") == first
    while (response := client.post("/v1/keys", json={"name": "new"})).is_success:
        fill(server)  # SQLite's log may have some room left
    assert "disk is full" in answer(response, 507)["detail"]
    assert api.predict(model, [RISKY]) == scores
    answer(client.get("/v2/health/ready"))

    free(server)
    answer(client.get("/readyz"))
    given = [first["id"], lender.decide(RISKY)["id"]]
    assert sorted(decision["id"] for decision in lender.search()) == given
    assert len(answer(client.get("/v1/datasets"))["items"]) == 1
    api.train(answer(post_file(client), 201)["id"])


def test_uploads_and_jobs_are_refused_while_decisions_go_on(server, model):
    client, lender = server.client, Lender(server.client).deploy(model)
    job_id = submit(server, "wait")
    worker_of(server, job_id)
    fill(server, leaving=34 * MIB)
    assert "kept for decisions" in answer(post_file(client, bytes(40 * MIB)), 507)["detail"]
    assert get(server, job_id)["status"] == "running"

    fill(server, leaving=12 * MIB)
    assert "kept for decisions" in wait_for_job(client, job_id, "failed")["error"]
    assert "kept for decisions" in answer(Api(client).post_model(model["dataset_id"]), 507)["detail"]
    lender.decide(RISKY)
    answer(client.get("/readyz"))


def test_erasing_old_decisions_makes_room_for_new_ones(server, model):
    client, lender = server.client, Lender(server.client).deploy(model)
    bulky = {**RISKY, "note": "x" * 20_000}
    answer(client.post("/v1/decisions/erase", json={"reference": "nobody"}))  # this empties SQLite's log
    fill(server, leaving=3 * MIB)
    while (response := lender.post(bulky, reference="old")).is_success:
        pass
    assert "disk is full" in answer(response, 503)["detail"]
    answer(client.get("/readyz"), 503)
    assert answer(client.post("/v1/decisions/erase", json={"reference": "old"}))["erased"] > 1
    answer(client.get("/readyz"))
    lender.decide(RISKY)


@pytest.mark.parametrize("action", ["delete", "cancel", "erase"])
def test_what_frees_space_works_on_a_full_disk(server, model, action):
    client, api = server.client, Api(server.client)
    if action == "delete":
        request = "DELETE", f"/v1/datasets/{api.upload(book(50))}"
    elif action == "cancel":
        request = "POST", f"/v1/jobs/{(job_id := submit(server, 'ignore-cancel'))}/cancel"
        worker_of(server, job_id)
    else:
        request = "DELETE", f"/v1/decisions/{Lender(client).deploy(model).decide(RISKY)['id']}"
    answer(client.post("/v1/decisions/erase", json={"reference": "nobody"}))  # this empties SQLite's log
    fill(server)
    while client.post("/v1/keys", json={"name": "new"}).is_success:
        fill(server)
    client.request(*request).raise_for_status()


def test_a_start_on_a_full_disk_works_or_says_why_not(server):
    server.kill()
    fill(server)
    server.launch()
    wait_until(lambda: server.log.count("Leafpath is ready") == 2)
    assert answer(server.client.get("/v1/models"))["items"]
    answer(server.client.get("/readyz"), 503)

    server.kill()
    (server.data_dir / "leafpath.reserve").unlink()
    fill(server)
    logged = len(server.log)
    server.launch()
    assert server.process.wait(60) == 1
    [line] = server.log[logged:].splitlines()
    assert "is full" in line

    free(server)
    server.start()
    assert (server.data_dir / "leafpath.reserve").stat().st_size == 4 * MIB


def test_only_an_urgent_file_takes_the_room_that_is_kept_for_decisions(tmp_path):
    storage = Storage(Settings(data_dir=tmp_path, storage_url=None, min_free_disk=2**60))
    (path := tmp_path / "result").write_bytes(b"rows")
    for content in (b"rows", path, iter([b"rows"])):
        with pytest.raises(OutOfSpace):
            storage.put("file", content)
    assert not list(storage.folder.iterdir())
    storage.put("file", path, urgent=True)
    assert storage.get("file") == b"rows"
