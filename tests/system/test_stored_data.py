"""What earlier releases stored, what later ones may store, and the steps of docs/backup.md."""

import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import numpy as np
import pyarrow.parquet as pq
import pytest

from app.demo.loans import later_loans
from app.demo.resources import DEPLOYMENT
from app.predictions.schemas import EXAMPLE_APPLICANT
from tests.api import Api, answer, notice_codes
from tests.fixtures.make import FOLDER, ask
from tests.lending.lending import Lender
from tests.servers import ROOT, TEST_SETTINGS, Server, environment, wait_until
from tests.web.visitor import send, signed_in_client, words

ARCHIVES = sorted(FOLDER.glob("*.zip"))


@pytest.fixture
def open_archive(tmp_path, fork_server):
    """Gives a server that is not yet started, on the archive's data, and the answers that it once gave."""
    server = Server(tmp_path, fork_server=fork_server, **TEST_SETTINGS)

    def unpack(archive):
        shutil.unpack_archive(archive, tmp_path)
        return server, json.loads((tmp_path / "answers.json").read_text())

    yield unpack
    server.kill()


def without_new_notices(now, then):
    """0.1.0 did not have these notices, so its answers may gain them."""
    new = {"unexpected_missing", "unusual_input"} - {each["code"] for each in then}
    return [each for each in now if each["code"] not in new]


def assert_holds(now, then, where):
    """An answer may gain fields, and another processor may round its last digits differently."""
    if isinstance(then, dict):
        for name, value in then.items():
            found = without_new_notices(now[name], value) if name == "notices" else now[name]
            assert_holds(found, value, f"{where}.{name}")
    elif isinstance(then, list):
        for position, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{position}]")
    else:
        assert now == (pytest.approx(then, rel=1e-9, abs=1e-11) if isinstance(then, float) else then), where


def assert_same_answers(client, answers):
    for each in answers:
        assert_holds(ask(client, each["request"]), each["answer"], each["request"]["url"])


def run_block(number, **variables):
    script = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/backup.md").read_text(), re.DOTALL)[number]
    subprocess.run(["sh", "-euc", script], env=environment() | variables, check=True)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.stem)
def test_an_earlier_data_folder_answers_the_same_and_takes_new_work(open_archive, archive):
    server, answers = open_archive(archive)
    client = server.start().client
    assert_same_answers(client, answers)
    answer(client.get(f"/v1/deployments/{DEPLOYMENT}/monitoring"))
    report = words(client.get(f"/v1/deployments/{DEPLOYMENT}/report"))
    assert ("The first versions are older than the audit log" in report) == (archive.stem == "0.1.0")
    with signed_in_client(server) as console:
        unedited = send(console, console.get("/console/deploy", params={"deployment": DEPLOYMENT}))
    assert "The draft has the same settings as version" in words(unedited)
    *_, dataset = answer(client.get("/v1/datasets"))["items"]
    Api(client).train(dataset["id"], target="outcome")


def test_a_deployment_of_0_1_0_refers_what_its_model_cannot_assess(open_archive):
    server, _ = open_archive(FOLDER / "0.1.0.zip")
    lender = Lender(server.start().client, DEPLOYMENT)
    noticed = [each["id"] for each in lender.search() if ("unseen_category", "purpose") in notice_codes(each)]
    assert len(noticed) == 1 and [each["id"] for each in lender.search(notice="unseen_category")] == noticed

    decisions = lender.decide_all(later_loans()[:300])
    approved = [each for each in decisions if each["model_outcome"] == "approve"]
    assert len(approved) > 100 and sum(each["outcome"] == "refer" for each in approved) <= 0.02 * len(
        approved
    )
    applicant = later_loans()[int(min(approved, key=lambda each: each["probability"])["reference"])]
    for change in ({"income": None}, {"housing": "castle"}, {"loan_amount": 5_000_000}):
        decision = lender.decide(applicant | change)
        assert decision["outcome"] != "approve" and ("unusual_input", *change) in notice_codes(decision)
        assert lender.replay(decision)["matches"]
    assert lender.decide(dict.fromkeys(applicant))["outcome"] != "approve"


def test_a_backup_taken_under_load_restores_all_that_came_before_it(open_archive, tmp_path):
    server, answers = open_archive(ARCHIVES[-1])
    lender, made, done = Lender(server.start().client, DEPLOYMENT), [], threading.Event()
    folders = {"DATA": str(server.data_dir), "BACKUP": str(tmp_path / "the backup")}

    def decide():
        for number in count():
            made.append(lender.decide(EXAMPLE_APPLICANT, f"live-{number}", reference=number))
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        deciding = pool.submit(decide)
        try:
            wait_until(lambda: len(made) > 5 or deciding.done())
            acknowledged = list(made)
            run_block(0, **folders)
        finally:
            done.set()
        deciding.result()
    later = lender.decide(EXAMPLE_APPLICANT, reference="after the backup")
    server.kill()
    run_block(1, **folders)

    assert_same_answers(server.start().client, answers)
    for decision in acknowledged:
        assert_holds(answer(server.client.get(f"/v1/decisions/{decision['id']}")), decision, decision["id"])
    answer(server.client.get(f"/v1/decisions/{later['id']}"), 404)


def rewrite_model(path, old, new):
    content = path.read_bytes()[:-32].replace(old, new, 1)
    path.write_bytes(content + hashlib.sha256(content).digest())


def rewrite_evidence(path):
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {"header": np.frombuffer(b'{"version": 99}', np.uint8)})


def execute(server, *statements):
    with closing(sqlite3.connect(server.data_dir / "leafpath.db")) as database, database:
        return [database.execute(statement).fetchall() for statement in statements]


def test_each_later_format_is_refused_by_name(open_archive):
    server, _ = open_archive(ARCHIVES[-1])
    models, [(dataset_id,)], [(decision_id,)], *_ = execute(
        server,
        "SELECT id, file_key FROM models ORDER BY id",
        "SELECT min(id) FROM datasets",
        "SELECT id FROM decisions LIMIT 1",
        "UPDATE decisions SET format = 99",
    )
    files = server.data_dir / "files"
    rewrite_model(files / models[1][1], b"leafpath model 2", b"leafpath model 99")
    rewrite_model(files / models[2][1], b'"version":1', b'"version":99')
    rewrite_evidence((files / models[3][1]).with_name("evidence.npz"))
    table = files / f"datasets/{dataset_id}/table.parquet"
    pq.write_table(pq.read_table(table).replace_schema_metadata({"leafpath.table": "99"}), table)

    def assert_refused(what, address):
        problem = answer(server.client.get(address), 503)
        assert f"A later release stored the {what}, in format 99" in problem["detail"]

    server.start()
    assert_refused("model", f"/v1/models/{models[1][0]}/trees/0")
    assert_refused("model's features", f"/v1/models/{models[2][0]}/trees/0")
    assert_refused("model's scores", f"/v1/models/{models[3][0]}/performance")
    assert_refused("dataset", f"/v1/datasets/{dataset_id}/rows")
    assert_refused("decision", f"/v1/decisions/{decision_id}")
    assert_refused("decision", f"/v1/deployments/{DEPLOYMENT}/monitoring")
    execute(server, "UPDATE deployment_versions SET terms = json_set(terms, '$.format', 99)")
    assert_refused("deployment's version", f"/v1/deployments/{DEPLOYMENT}")
