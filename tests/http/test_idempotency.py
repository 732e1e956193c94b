"""The header Idempotency-Key, on the requests that create something."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest
from sqlalchemy import update

from app.infra.db.idempotency import RETENTION, IdempotencyRecord, delete_expired_keys
from app.infra.db.records import now
from tests.api import answer, to_csv

TABLE = {"x": list(range(20)) * 10, "y": (["good"] * 12 + ["bad", "good", "bad", "bad"] * 2) * 10}


def new_key():
    return {"Idempotency-Key": str(uuid4())}


def upload(client, headers, content=TABLE, **data):
    return client.post("/v1/datasets", files={"file": to_csv(content)}, data=data, headers=headers)


def test_every_operation_that_creates_something_takes_the_key(client):
    for path, methods in answer(client.get("/openapi.json"))["paths"].items():
        for method, operation in methods.items():
            if method == "put" or operation["responses"].keys() & {"201", "202"}:
                names = [parameter["name"] for parameter in operation.get("parameters", [])]
                assert "idempotency-key" in names, f"Give {method} {path} the dependency `idempotent`"


@pytest.mark.database
def test_repeats_make_one_of_each_even_at_the_same_time(client, wait_for_job):
    def made_once(send):
        headers = new_key()
        with ThreadPoolExecutor(3) as pool:
            responses = [*pool.map(send, [headers] * 3), send(headers)]
        bodies = [response.raise_for_status().json() for response in responses]
        assert len({(each.status_code, each.headers.get("location")) for each in responses}) == 1
        assert len({(body.get("id"), body.get("version")) for body in bodies}) == 1
        assert sum("idempotent-replayed" not in response.headers for response in responses) == 1
        if "job_id" in bodies[0]:
            wait_for_job(bodies[0]["job_id"])
        return bodies[0].get("id")

    def sender(method, address, **body):
        return lambda headers: client.request(method, address, json=body, headers=headers)

    name = f"once-{uuid4()}"
    on_data = {"dataset_id": made_once(lambda headers: upload(client, headers, name=name))}
    model = made_once(sender("POST", "/v1/models", name=name, target="y", algorithm="cart", **on_data))
    version = {"model_id": model, "bad_class": "bad", "policy": {"approve_below": 0.1, "decline_from": 0.5}}
    made_once(sender("POST", f"/v1/models/{model}/batch-predictions", **on_data))
    made_once(sender("POST", "/v1/evaluations", model_ids=[model], rows="all", **on_data))
    made_once(sender("PUT", f"/v1/deployments/{name}", **version))
    made_once(sender("POST", f"/v1/deployments/{name}/preview", **version, **on_data))
    for kind in ("datasets", "models", f"deployments/{name}/versions"):
        assert [item["name"] for item in answer(client.get(f"/v1/{kind}"))["items"]].count(name) == 1


def test_a_key_stands_for_one_successful_request_of_one_caller(client, client_with_scope):
    headers = new_key()
    answer(upload(client, headers, options="{"), 422)
    first = answer(upload(client, headers), 201)
    assert answer(upload(client, headers), 201) == first
    for other in (upload(client, headers, name="other"), upload(client, headers, TABLE | {"z": TABLE["x"]})):
        assert "another request" in answer(other, 409)["detail"]
    assert answer(upload(client_with_scope("train"), headers), 201)["id"] != first["id"]
    client.delete(f"/v1/datasets/{first['id']}").raise_for_status()
    assert "deleted" in answer(upload(client, headers), 404)["detail"]
    assert "1 to 255" in answer(upload(client, {"Idempotency-Key": "k" * 256}), 422)["detail"]
    for content_type in ("text/plain", "application/x-www-form-urlencoded"):
        answer(
            client.post("/v1/models", content=b"", headers=new_key() | {"Content-Type": content_type}), 422
        )
        answer(
            client.post("/v1/models", content=b"a=1", headers=new_key() | {"Content-Type": content_type}), 422
        )


def test_a_secret_is_not_shown_again_and_a_key_expires(server, client):
    def create():
        return client.post("/v1/keys", json={"name": "repeated"}, headers=headers)

    def age_by(age):
        with server.database().write() as session:
            session.execute(
                update(IdempotencyRecord).filter_by(record_id=made).values(created_at=now() - age)
            )
            delete_expired_keys(session)

    headers = new_key()
    made = answer(create(), 201)["id"]
    age_by(RETENTION - timedelta(minutes=5))
    assert made in answer(create(), 409)["detail"]
    age_by(RETENTION + timedelta(minutes=5))
    answer(create(), 201)
