"""What every operation shares: problems, limits, lists and the docs page."""

import re
import socket

import pytest

JSON = {"Content-Type": "application/json"}


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert list(body) == ["type", "title", "status", "detail", "errors"]
    assert body["status"] == status
    return body


@pytest.mark.database
def test_an_unknown_address_or_method_is_a_problem(client):
    problem(client.get("/v1/nothing"), 404)
    assert "'key_0'" in problem(client.get("/v1/keys/key_0"), 404)["detail"]
    problem(client.put("/healthz"), 405)


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/v1/models", "GET, HEAD, POST"),
        ("/v1/deployments/a", "DELETE, GET, HEAD, PUT"),
        ("/v1/models/a/predictions", "POST"),
        ("/v2/health/ready", "GET, HEAD"),
        ("/v2/models/a/infer", "POST"),
        ("/console/sign-in", "GET, HEAD, POST"),
        ("/console/sign-out", "POST"),
        ("/console/static/base.css", "GET, HEAD"),
    ],
)
def test_a_405_lists_every_method_of_its_address(client, path, allowed):
    response = client.patch(path)
    assert (response.status_code, response.headers["allow"]) == (405, allowed)
    assert ("error" in response.json()) == path.startswith("/v2")


def test_head_is_answered_as_get_is(client):
    paths = [
        path for path, methods in client.get("/openapi.json").json()["paths"].items() if "get" in methods
    ]
    for path in [
        *paths,
        "/",
        "/v2/",
        "/docs",
        "/console/sign-in",
        "/console/models",
        "/console/static/base.css",
    ]:
        got, head = (client.request(method, re.sub("{.*?}", "1", path)) for method in ("GET", "HEAD"))
        assert head.status_code == got.status_code, path
        assert all(head.headers.get(name) == got.headers.get(name) for name in ("content-type", "location"))
    assert client.get("/v2/").json()["name"] == "leafpath"


def test_a_misspelt_field_is_refused_with_the_nearest_name(client):
    body = problem(client.post("/v1/keys", json={"name": "a", "scpoe": "train"}), 422)
    assert body["errors"] == [
        {"row": None, "field": "scpoe", "message": "Unknown field. Did you mean 'scope'?"}
    ]


def test_each_wrong_field_is_named(client):
    body = problem(client.post("/v1/keys", json={"scope": "owner"}), 422)
    assert [fault["field"] for fault in body["errors"]] == ["name", "scope"]
    assert "'score', 'review', 'train' or 'admin'" in body["detail"]


def test_a_misspelt_query_parameter_is_refused_with_the_nearest_name(client):
    assert "Did you mean 'wait'?" in problem(client.get("/v1/jobs/job_0?wiat=5"), 422)["detail"]
    assert "Did you mean 'limit'?" in problem(client.get("/v1/keys?limt=5"), 422)["detail"]


@pytest.mark.parametrize(
    "content",
    [b'{"name": ', b'{"name": NaN}', b'{"name": "\xff"}', b'{"name": "\\ud800"}'],
    ids=["cut short", "NaN", "not UTF-8", "half a character"],
)
def test_malformed_json_is_a_problem(client, content):
    assert "not valid JSON" in problem(client.post("/v1/keys", content=content, headers=JSON), 422)["detail"]


@pytest.mark.parametrize(
    "content", [b"", b"null", b"[]", b'"text"', b'{"name": "a\\u0000"}', b"[" * 1000 + b"]" * 1000]
)
@pytest.mark.database
def test_json_of_the_wrong_shape_is_a_problem(client, content):
    problem(client.post("/v1/keys", content=content, headers=JSON), 422)


def test_json_sent_as_a_form_gets_the_remedy(client):
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # what curl -d sends
    response = client.post("/v1/keys", content=b'{"name": "a"}', headers=form)
    assert "Content-Type: application/json" in problem(response, 422)["detail"]


def test_a_body_past_the_limit_is_refused_whether_or_not_it_gives_its_length(start_server):
    client = start_server("--no-worker", max_json_size="1KiB").client
    fits = b'{"name": "a"}'.ljust(1024)
    assert client.post("/v1/keys", content=fits, headers=JSON).status_code == 201
    for content in (fits + b" ", iter([fits, b" "])):
        detail = problem(client.post("/v1/keys", content=content, headers=JSON), 413)["detail"]
        assert "1,024 bytes" in detail
        assert "LEAFPATH_MAX_JSON_SIZE" in detail


def test_a_broken_database_is_a_problem_and_logs_no_data(start_server):
    server = start_server("--no-worker")
    with server.database().write() as session:
        session.connection().exec_driver_sql(
            "CREATE TRIGGER broken BEFORE INSERT ON keys BEGIN SELECT RAISE(ABORT, 'applicant-4711'); END"
        )
    response = server.client.post("/v1/keys", json={"name": "applicant-4711"})
    problem(response, 500)
    assert "IntegrityError" in server.log
    assert "applicant-4711" not in server.log + response.text


@pytest.mark.database
def test_pages_give_each_item_once_newest_first(client):
    created = [client.post("/v1/keys", json={"name": "paged"}).json()["id"] for _ in range(5)]
    seen, params = [], {"limit": 2}
    while True:
        page = client.get("/v1/keys", params=params).json()
        seen += [key["id"] for key in page["items"]]
        if page["next_cursor"] is None:
            break
        params["cursor"] = page["next_cursor"]
    assert seen[:5] == created[::-1]
    assert seen == [key["id"] for key in client.get("/v1/keys", params={"limit": 1000}).json()["items"]]
    problem(client.get("/v1/keys", params={"cursor": "nonsense"}), 422)


def test_the_docs_page_needs_no_key_and_no_internet(server):
    stranger = server.client_with(None)
    page = stranger.get("/docs")
    assets = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert assets
    for asset in [*assets, "/openapi.json", "/healthz", "/readyz"]:
        assert re.match("/[a-z]", asset)
        assert stranger.get(asset).status_code == 200


def test_a_value_of_the_wrong_form_is_told_the_form_in_words(client):
    assert "control characters" in client.post("/v1/keys", json={"name": "two\nlines"}).json()["detail"]
    assert "`next_cursor`" in client.get("/v1/models", params={"cursor": "2"}).json()["detail"]


def test_answers_leave_in_order_and_before_the_connection_closes(server):
    key = server.client.headers["Authorization"]
    waiting = f"POST /v1/keys HTTP/1.1\r\nAuthorization: {key}\r\nExpect: 100-continue\r\nContent-Length: 1"
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(f"{waiting}\r\n\r\n".encode())
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(
            b"{GET /openapi.json HTTP/1.1\r\n\r\nGET /nothing HTTP/1.1\r\nConnection: close\r\n\r\n"
        )
        answers = connection.makefile("rb").read()
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"422", b"200", b"404"]
    assert answers.endswith(b'"errors":[]}')
