"""Who gets into the console."""

import socket
from datetime import timedelta
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from sqlalchemy import update

from app.auth.service import digest
from app.infra.db.records import now
from app.web.console.routing import SIGN_IN
from app.web.console.sessions import COOKIE, SessionRecord
from tests.api import answer
from tests.servers import ADMIN_KEY


@pytest.fixture
def visitor(server):
    with server.client_with(None) as visitor:
        visitor.headers["Origin"] = server.url
        yield visitor


def sign_in(visitor, key=ADMIN_KEY, **fields):
    return visitor.post(SIGN_IN, data={"key": key, **fields})


def is_signed_in(visitor):
    return visitor.get("/").status_code == 200


def test_the_cookie_is_no_key_and_opens_only_the_console(visitor):
    assert visitor.get("/").headers["location"] == SIGN_IN
    refused = sign_in(visitor, "a-key-that-nobody-made")
    assert refused.status_code == 401 and "a-key-that" not in refused.text and not visitor.cookies

    cookie = sign_in(visitor).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "Secure" not in cookie
    assert ADMIN_KEY not in cookie and is_signed_in(visitor)
    assert visitor.get("/v1/models").status_code == 401
    as_key = {"Authorization": f"Bearer {visitor.cookies[COOKIE]}"}
    assert visitor.get("/v1/models", headers=as_key).status_code == 401


def test_under_https_the_cookie_is_secure(server, visitor):
    visitor.headers["Origin"] = server.url.replace("http", "https")
    assert "Secure" in sign_in(visitor).headers["set-cookie"]


def test_signing_in_returns_only_to_the_consoles_own_pages(visitor):
    assert visitor.get("/console/models").headers["location"] == f"{SIGN_IN}?then=%2Fconsole%2Fmodels"
    assert sign_in(visitor, then="/console/models").headers["location"] == "/console/models"
    search = "/console/deployments/loans?outcome=refer&since=2024-01-31T12%3A00"
    [then] = parse_qs(urlsplit(visitor.get(search, headers={"Cookie": ""}).headers["location"]).query)["then"]
    assert sign_in(visitor, then=then).headers["location"] == search
    for download, page in (
        ("models/m/report/file", "models/m"),
        ("results/r/file", "results/r"),
        ("deployments/d/report/file?version=2", "deployments/d/policy?version=2"),
    ):
        asked = visitor.get(f"/console/{download}", headers={"Cookie": ""}).headers["location"]
        assert parse_qs(urlsplit(asked).query)["then"] == [f"/console/{page}"]
    for elsewhere in "//elsewhere.invalid/console/", "https://elsewhere.invalid", "/console/\r\nx: y":
        assert sign_in(visitor, then=elsewhere).headers["location"] == "/"


def test_signing_out_ends_the_session_even_for_a_copy_of_the_cookie(visitor):
    token = sign_in(visitor).cookies[COOKIE]
    visitor.post("/console/sign-out")
    assert not visitor.cookies
    visitor.cookies[COOKIE] = token
    assert not is_signed_in(visitor)


@pytest.mark.database
def test_a_session_ends_with_its_key_or_its_time(server, client, visitor):
    key = answer(client.post("/v1/keys", json={"name": "console", "scope": "train"}), 201)
    assert sign_in(visitor, key["key"]) and is_signed_in(visitor)
    client.delete(f"/v1/keys/{key['id']}").raise_for_status()
    assert not is_signed_in(visitor)

    ours = update(SessionRecord).filter_by(digest=digest(sign_in(visitor).cookies[COOKIE]))
    with server.database().write() as session:
        session.execute(ours.values(expires_at=now() - timedelta(seconds=1)))
    assert not is_signed_in(visitor)


@pytest.mark.parametrize(
    "headers",
    [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}],
    ids=str,
)
def test_a_form_from_elsewhere_does_nothing(client, visitor, headers):
    sign_in(visitor)
    del visitor.headers["Origin"]
    visitor.headers.update(headers)
    before = answer(client.get("/v1/datasets"))
    assert visitor.post("/console/datasets", files={"file": ("a.csv", b"a,b\n1,2\n")}).status_code == 403
    assert visitor.post("/console/sign-out").status_code == sign_in(visitor).status_code == 403
    assert answer(client.get("/v1/datasets")) == before and is_signed_in(visitor)


def test_a_strangers_upload_is_turned_away_before_its_body(server):
    head = (
        f"POST /console/datasets HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nOrigin: {server.url}\r\n"
        "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 1000000\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=10) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 303")


def test_a_score_key_reads_and_tries_a_model_and_no_more(client, visitor, hostile):
    sign_in(visitor, answer(client.post("/v1/keys", json={"name": "console", "scope": "score"}), 201)["key"])
    model, dataset = f"/console/models/{hostile['cart']['id']}", f"/console/datasets/{hostile['dataset_id']}"
    assert "Open a model" in visitor.get("/").text
    assert (
        visitor.get("/console/open", params={"model_id": hostile["cart"]["id"]}).headers["location"] == model
    )
    overview = visitor.get(model).text
    assert "Feature importance" in overview
    assert not any(part in overview for part in ("ROC curve", "Decision regions", "/console/datasets"))
    form = {f"f-{quote(name, safe='')}": value for name, value in hostile["row"].items()}
    assert "data-lit" in visitor.post(f"{model}/try", data=form).text
    assert visitor.get(dataset).status_code == 403
