"""Tests of erasing decisions from the decision log and from previews."""

import csv
import io
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from app.infra.resources import Resources
from app.infra.storage import Storage
from app.lending.erasure import service
from app.lending.erasure.schemas import ErasureRequest
from app.settings import Settings
from tests.api import answer
from tests.lending.lending import RISKY, SAFE, Lender, at_once, moment, version_request
from tests.servers import wait_for_job

NO_COPIES = {"remaining": [], "unchecked": []}
APPROVE_ALL = {"approve_below": 1, "decline_from": 1}


def traces(server, word):
    """Return the names of the files in the data folder that hold the word."""
    files = (path for path in server.data_dir.rglob("*") if path.is_file())
    return {path.name for path in files if word.encode() in path.read_bytes()}


def named_in(client, preview):
    """Return the references in the preview's report, and those in its file."""
    report = answer(client.get(f"/v1/previews/{preview['id']}"))["report"]
    lines = csv.DictReader(io.StringIO(client.get(preview["result_url"]).raise_for_status().text))
    return [change["reference"] for change in report["changes"]], [line["reference"] for line in lines]


@pytest.mark.database
def test_erasure_takes_only_what_it_names_and_frees_the_key(client, lender, tree):
    bystander = Lender(client).deploy(tree)
    bystander.decide(SAFE, reference=3)
    made = [lender.deploy(tree).decide(SAFE, f"k{n}", reference=n) for n in range(5)]
    assert lender.erase().status_code == lender.erase(before=20240131).status_code == 422
    assert lender.erase(reference=3, deployment="misspelt").status_code == 404
    assert (
        answer(lender.erase(before=made[2]["created_at"]))
        == {"dry_run": False, "matched": 2, "erased": 2} | NO_COPIES
    )
    assert answer(lender.erase(reference=3))["erased"] == 1
    assert client.delete(f"/v1/decisions/{made[4]['id']}").status_code == 204
    assert [each["id"] for each in lender.search()] == [made[2]["id"]] and len(bystander.search()) == 1
    assert client.post(f"/v1/decisions/{made[4]['id']}/replay").status_code == 404
    assert lender.decide(RISKY, "k4")["id"] != made[4]["id"]


def test_a_future_moment_is_refused_and_a_dry_run_only_counts(lender, tree):
    lender.deploy(tree).decide_all([SAFE, RISKY])
    for more in ({}, {"dry_run": True}, {"reference": 1}):
        assert "in the future" in answer(lender.erase(before="2972-01-01", **more), 422)["detail"]
    assert (
        answer(lender.erase(before=moment(), dry_run=True))
        == {"dry_run": True, "matched": 2, "erased": 0} | NO_COPIES
    )
    assert answer(lender.erase(reference=1, dry_run=True))["matched"] == 1
    assert lender.erase(before=moment(), dry_run="perhaps").status_code == 422
    assert len(lender.search()) == 2


@pytest.mark.database
def test_erasing_one_person_takes_only_that_person_out_of_previews(api, client, lender, tree):
    names = ["first", "=second", 'the "third", too', "fourth"]
    made = [lender.deploy(tree).decide(RISKY, reference=name) for name in names]
    dataset_id = api.upload({name: [value] * 4 for name, value in RISKY.items()} | {"loan": names})
    of_log = lender.preview(tree, policy=APPROVE_ALL)
    of_dataset = lender.preview(tree, policy=APPROVE_ALL, dataset_id=dataset_id, reference_column="loan")
    lines_before = client.get(of_log["result_url"]).text.splitlines()

    answer(lender.erase(reference="=second"))
    for preview in (of_log, of_dataset):
        assert named_in(client, preview) == ([names[0], *names[2:]],) * 2
    assert client.get(of_log["result_url"]).text.splitlines() == lines_before[:2] + lines_before[3:]

    assert client.delete(f"/v1/decisions/{made[0]['id']}").status_code == 204
    for preview in (of_log, of_dataset):
        assert named_in(client, preview) == (names[2:],) * 2
    report = answer(client.get(f"/v1/previews/{of_log['id']}"))["report"]
    assert (report["outcome_changed"], report["erased"]) == (4, 2)


@pytest.mark.database
def test_erasures_at_once_and_during_the_job_all_reach_the_preview(client, lender, tree):
    lender.deploy(tree).decide_all([RISKY] * 30)
    finished = lender.preview(tree, policy=APPROVE_ALL)
    with ThreadPoolExecutor(1) as pool:
        erasing = pool.submit(at_once, lambda n: answer(lender.erase(reference=n)), range(20))
        running = answer(
            client.post(f"{lender.url}/preview", json=version_request(tree, policy=APPROVE_ALL)), 202
        )
        erasing.result()
    wait_for_job(client, running["job_id"])
    for preview in (finished, running):
        assert [sorted(map(int, each)) for each in named_in(client, preview)] == [list(range(20, 30))] * 2


@pytest.mark.database
def test_an_erasure_is_complete_though_another_takes_some_of_its_rows(server, lender, tree, monkeypatch):
    monkeypatch.setattr(service, "_ROWS_PER_BATCH", 2)
    first, *_ = [lender.deploy(tree).decide(SAFE) for _ in range(5)]
    settings = Settings(data_dir=server.data_dir, storage_url=server.env.get("LEAFPATH_STORAGE_URL"))
    resources = Resources(settings, server.database(), Storage(settings))
    request = ErasureRequest(before=moment(), deployment=lender.name)
    with ThreadPoolExecutor(1) as pool, server.database().write() as session:
        session.execute(text("DELETE FROM decisions WHERE id = :id"), first)
        erasing = pool.submit(service.erase_matching, resources, request)
        time.sleep(0.3)  # its first batch now waits for this transaction's row
    assert erasing.result().erased == 4 and lender.search() == []


def test_an_erasure_that_was_cut_short_still_hides_the_person(server, client, lender, tree):
    gone, _ = (lender.deploy(tree).decide(RISKY, reference=name) for name in ("gone", "kept"))
    preview = lender.preview(tree, policy=APPROVE_ALL)
    mark = json.dumps({"erasures": 1, "id_range": [gone["id"]] * 2})
    with server.database().write() as session:  # all that the erasure's first transaction does
        session.execute(text("DELETE FROM decisions WHERE id = :id"), gone)
        marking = text("UPDATE previews SET pending_erasure = :mark WHERE id = :id")
        session.execute(marking, {"mark": mark, "id": preview["id"]})
    assert named_in(client, preview) == (["kept"], ["kept"])


def test_erasure_leaves_no_trace_in_the_data_folder(server, client, lender, tree, forest):
    lender.deploy(tree)
    names = [f"to-be-forgotten-{n}." for n in range(520)]
    at_once(
        lambda n: lender.decide(RISKY | {"name": names[n] * (n % 7)}, names[n], reference=names[n]),
        range(520),
    )
    answer(lender.report(*({"reference": name, "went_bad": True} for name in names[::3])))
    preview = lender.preview(forest, policy=APPROVE_ALL)
    assert "changes.csv" in traces(server, names[26])
    for name in names[::26]:
        answer(client.post("/v1/decisions/erase", json={"reference": name}))
    assert "changes.csv" in traces(server, names[27]) - traces(server, names[26])
    assert answer(lender.erase(before=moment()))["erased"] == 500
    assert traces(server, "to-be-forgotten") == set()
    assert named_in(client, preview) == ([], [])
    assert lender.monitor()["performance"] is None
