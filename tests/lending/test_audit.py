"""Tests of the audit log."""

import json

import pytest

from app.audit.differences import find_differences
from tests.api import Api, answer
from tests.lending.lending import POLICY, REFER_ALL, RISKY, Lender, book, moment


def entries(client, **query):
    return answer(client.get("/v1/audit", params=query))["items"]


@pytest.mark.database
def test_the_log_says_who_changed_the_cutoff(server, client, lender, tree):
    key = answer(client.post("/v1/keys", json={"name": "risk office", "scope": "admin"}), 201)
    officer = Lender(server.client_with(key["key"]), lender.name)
    lender.deploy(tree)
    start = moment()
    officer.deploy(tree, policy=POLICY | {"approve_below": 0.2})
    lender.deploy(tree, policy=POLICY | {"approve_below": 0.2}, points={"score": 700})
    for version in (1, 1, 3):  # the repeat changes nothing
        answer(client.post(f"{lender.url}/rollback", json={"version": version, "note": f"To {version}"}))
    assert client.post(f"{lender.url}/rollback", json={"version": 9}).status_code == 404
    assert client.delete(lender.url).status_code == 204

    actions = [each["action"] for each in lender.audit()]
    assert actions == [
        "deployment.deleted",
        "deployment.switched",
        "deployment.rolled_back",
        *["version.created"] * 3,
    ]
    _, back, change = lender.audit(changed="policy.approve_below", since=start)
    assert change["actor"] == {"key_id": key["id"], "name": "risk office"}
    assert change["changes"] == {
        "version": {"from": 1, "to": 2},
        "policy.approve_below": {"from": 0.3, "to": 0.2},
    }
    assert (back["note"], back["actor"]["name"]) == ("To 1", "LEAFPATH_ADMIN_KEY")
    assert back["changes"]["points.score"] == {"from": 700, "to": 600}
    assert [len(lender.audit(changed=name)) for name in ("policy", "pol", "policy.decline_from")] == [4, 0, 1]
    assert lender.audit(key_id=key["id"]) == [change] and len(lender.audit(until=start)) == 1


def test_differences_name_the_objects_of_lists():
    age, debt = {"code": "age", "when": [{"threshold": 18}]}, {"code": "debt", "then": "refer"}
    before = {"rules": [age, debt], "accept": [], "grades": None, "same": {"a": 1}}
    after = before | {
        "rules": [debt, age | {"when": []}],
        "accept": ["x"],
        "grades": [{"name": "A", "below": 0.1}],
    }
    assert {name: tuple(each.values()) for name, each in find_differences(before, after).items()} == {
        "rules": (["age", "debt"], ["debt", "age"]),
        "rules.age.when": ([{"threshold": 18}], []),
        "accept": ([], ["x"]),
        "grades.A.below": (None, 0.1),
    }


def test_an_object_without_settings_is_a_difference():
    before, after = (
        {"vary": {"amount": {"step": 5}}},
        {"vary": {"amount": {"step": 5}, "job": {"step": None}}},
    )
    assert find_differences(before, after) == {"vary.job": {"from": None, "to": {"step": None}}}
    assert find_differences(after, before) == {"vary.job": {"from": {"step": None}, "to": None}}
    assert find_differences({"policy": {}}, {"policy": {"added_later": None}}) == {}


def test_keys_are_logged_from_the_api_and_the_command_line(server, fork_server, client):
    key = answer(client.post("/v1/keys", json={"name": "underwriter", "scope": "review"}), 201)
    server.run("keys", "revoke", key["id"], fork_server=fork_server)
    assert client.delete(f"/v1/keys/{key['id']}").status_code == 204
    revoked, created = logged = entries(client, subject=key["id"])
    assert (revoked["action"], revoked["actor"]) == ("key.revoked", {"key_id": None, "name": "command line"})
    assert (created["action"], created["details"]) == (
        "key.created",
        {"name": "underwriter", "scope": "review"},
    )
    assert key["key"] not in json.dumps(logged)


def test_nothing_of_an_erased_applicant_stays_in_the_log(client, lender, tree):
    decision = lender.deploy(tree, policy=REFER_ALL).decide(RISKY, reference="secret-reference")
    reasons = [{"code": "secret-code", "text": "secret text"}]
    answer(lender.review(decision, outcome="decline", reasons=reasons, note="secret illness"))
    answer(lender.report({"reference": "secret-reference", "went_bad": True}))
    client.get("/v1/decisions/export", params={"deployment": lender.name, "reference": "secret-reference"})
    [review] = lender.audit(action="decision.reviewed")
    assert review["note"] == "secret illness"
    assert review["changes"] == {"final_outcome": {"from": "refer", "to": "decline"}}
    answer(lender.erase(reference="secret-reference", dry_run=True))
    answer(lender.erase(reference="secret-reference"))
    erased, exported, reported, reviewed, _ = logged = lender.audit()
    assert (erased["action"], erased["details"]) == (
        "decisions.erased",
        {"decisions": 1, "by_reference": True},
    )
    assert exported["details"] == {"format": "csv", "by_reference": True}
    assert reported["details"] == {"decisions": 1}
    assert reviewed == review | {"note": None} and "secret" not in json.dumps(logged)


def test_only_an_admin_deletes_the_datasets_of_a_deployed_model(api, client, client_with_scope, lender):
    training, holdout, unused = (api.upload(book(200, seed)) for seed in range(3))
    model = api.train(training, holdout={"dataset_id": holdout})
    lender.deploy(model)
    trainer = client_with_scope("train")
    for dataset_id in (training, holdout):
        assert lender.name in answer(trainer.delete(f"/v1/datasets/{dataset_id}"), 403)["detail"]
    Api(trainer).score_batch(model, unused)
    assert entries(client, limit=1)[0]["action"] == "result.exported"
    assert trainer.get(f"/v1/datasets/{unused}/file").is_success
    assert (
        trainer.delete(f"/v1/datasets/{unused}").is_success
        and client.delete(f"/v1/datasets/{training}").is_success
    )
    assert [each["action"] for each in entries(client, subject=unused)] == [
        "dataset.deleted",
        "dataset.exported",
    ]
    assert entries(client, subject=training)[0]["details"]["deployments"] == [lender.name]

    assert client.delete(f"/v1/models/{model['id']}").status_code == 409
    assert entries(client, subject=model["id"]) == []
    assert client.delete(lender.url).is_success and client.delete(f"/v1/models/{model['id']}").is_success
    assert [each["action"] for each in entries(client, subject=model["id"])] == ["model.deleted"]
