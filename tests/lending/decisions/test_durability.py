"""What must hold across restarts, crashes and processes."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest
from sqlalchemy import text

from tests.api import Api, answer
from tests.lending.lending import RISKY, SAFE, Lender, at_once, book, moment
from tests.servers import ADMIN_KEY, ROOT, environment, wait_until


@pytest.fixture(scope="module")
def private(start_module_server):
    return start_module_server()


@pytest.fixture(scope="module")
def model(private):
    return Api(private.client).train(book())


def test_decisions_on_hmeq_replay_after_a_restart_and_a_switch(private, shared, hmeq_rows):
    api = Api(private.client)
    dataset = api.upload((shared / "data/hmeq.csv").read_bytes())
    forest = api.train(dataset, target="BAD", algorithm="random_forest", params={"n_trees": 20})
    lender, rows = Lender(private.client).deploy(forest, calibration="isotonic"), hmeq_rows[:5000:20]
    decisions = at_once(lambda n: lender.decide(rows[n], f"k{n}"), range(len(rows)))
    assert {decision["outcome"] for decision in decisions} == {"approve", "refer", "decline"}
    lender.deploy(api.train(dataset, target="BAD"), calibration="platt")
    private.restart()
    assert lender.decide(rows[0])["version"] == 2 and lender.decide(rows[0], "k0") == decisions[0]
    for decision, replay in zip(decisions, at_once(lender.replay, decisions), strict=True):
        assert replay["matches"] and replay["replayed"].items() <= decision.items()


@pytest.mark.database
def test_kill_9_loses_no_acknowledged_decision_and_the_example_backend_rides_it_out(private, model):
    wording = {"code": "R1", "text": "Income is too low", "features": ["income"]}
    lender, acknowledged, numbers = Lender(private.client).deploy(model, reasons=[wording]), {}, count()

    def decide_until_it_dies():
        while True:
            key = f"k{next(numbers)}"
            try:
                acknowledged[key] = lender.decide(RISKY, key, reference=key)
            except httpx.TransportError:
                return key

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(decide_until_it_dies) for _ in range(8)]
        wait_until(lambda: len(acknowledged) > 150)
        private.kill()
    with start_backend(private, lender.name, "Ü-7", RISKY) as backend:
        assert "Try 1 failed" in backend.stderr.readline()
        private.start()
        letter = backend.stdout.read()
    assert "unable to approve" in letter and "1. Income is too low" in letter
    with start_backend(private, lender.name, "Ü-7", RISKY) as backend:
        assert backend.stdout.read() == letter

    for sender in senders:  # these may or may not have been stored
        acknowledged[sender.result()] = lender.decide(RISKY, sender.result(), reference=sender.result())
    stored = lender.search()
    assert sorted(each["reference"] for each in stored) == sorted([*acknowledged, "Ü-7"])
    by_reference = {each["reference"]: each for each in stored}
    assert all(decision.items() <= by_reference[key].items() for key, decision in acknowledged.items())


def start_backend(server, *arguments):
    *names, applicant = arguments
    backend = subprocess.Popen(
        [sys.executable, ROOT / "examples/loan_backend.py", *names],
        env=environment(url=server.url, key=ADMIN_KEY) | {"no_proxy": "*"},
        text=True,
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
    )
    backend.stdin.write(json.dumps(applicant))
    backend.stdin.close()
    return backend


@pytest.mark.database
def test_a_decision_that_cannot_be_stored_is_not_given(private, model):
    def rename(old, new):
        with private.database().write() as session:
            session.execute(text(f"ALTER TABLE {old} RENAME TO {new}"))

    lender = Lender(private.client).deploy(model)
    rename("decision_bodies", "out_of_order")
    try:
        refused = lender.post(RISKY | {"name": "a secret"}, "k")
    finally:
        rename("out_of_order", "decision_bodies")
    assert "Idempotency-Key" in answer(refused, 503)["detail"] and "a secret" not in private.log
    assert lender.monitor()["decisions"] == 0 and lender.decide(RISKY, "k")["outcome"] == "decline"


@pytest.mark.database
def test_two_processes_share_keys_and_follow_each_others_switches(private, model, start_server):
    database = private.env.get("LEAFPATH_DATABASE_URL")
    second = start_server("--no-worker", data_dir=private.data_dir, database_url=database)
    here = Lender(private.client).deploy(model)
    there = Lender(second.client, here.name)
    decisions = at_once(lambda n: (here, there)[n % 2].decide(SAFE, f"k{n // 4}"), range(80))
    assert len({decision["id"] for decision in decisions}) == len(here.search()) == 20
    here.deploy(model)
    wait_until(lambda: there.decide(SAFE)["version"] == 2, seconds=10)

    answer(private.client.post("/v1/decisions/erase", json={"before": moment(), "deployment": here.name}))
    assert private.client.delete(here.url).status_code == 204
    assert there.post(SAFE).status_code == 404


def test_a_retry_gets_its_stored_answer_though_the_model_is_damaged(private, start_server):
    model = Api(private.client).train(book(300))
    here = Lender(private.client).deploy(model)
    decision = here.decide(RISKY, "first")
    [file] = private.data_dir.glob(f"files/jobs/{model['job_id']}/**/model.leafpath")
    file.write_bytes(file.read_bytes()[:-1])
    database = private.env.get("LEAFPATH_DATABASE_URL")
    second = start_server("--no-worker", data_dir=private.data_dir, database_url=database)
    there = Lender(second.client, here.name)
    assert there.decide(RISKY, "first") == decision
    assert "damaged" in answer(there.post(RISKY, "second"), 500)["detail"]
