"""The API and the console behind a reverse proxy, under a path prefix."""

import re

import pytest
from pydantic import ValidationError
from starlette.requests import Request

from app.http.server.proxy import BehindProxy
from app.settings import Settings
from tests.api import Api, answer
from tests.servers import ADMIN_KEY, ROOT, wait_for_job

PREFIX = "/risk/leafpath"
FORWARDED = {
    "x-forwarded-proto": "https",
    "x-forwarded-host": "bank.test, inner",
    "x-forwarded-for": "192.0.2.7",
}


@pytest.fixture(scope="module")
def prefixed(start_module_server):
    return start_module_server(path_prefix=f"{PREFIX}/")


@pytest.fixture(scope="module")
def model(prefixed):
    return Api(prefixed.client).train({"x": [1, 2, 3, 4] * 25, "y": ["a", "a", "b", "b"] * 25})


@pytest.mark.parametrize(
    ("trusted", "peer", "is_believed"),
    [
        ({}, "127.0.0.1", True),
        ({}, "10.1.2.3", False),
        ({"trusted_proxies": "10.0.0.5, 10.1.0.0/16"}, "10.1.2.3", True),
        ({"trusted_proxies": "10.0.0.5"}, "127.0.0.1", False),
        ({"trusted_proxies": "none"}, "::1", False),
    ],
)
def test_forwarded_headers_are_believed_only_from_a_trusted_proxy(trusted, peer, is_believed):
    seen = []

    async def app(scope, receive, send):
        seen.extend([str(Request(scope).url), scope["client"][0]])

    headers = [(name.encode(), value.encode()) for name, value in (FORWARDED | {"host": "own"}).items()]
    scope = {"type": "http", "scheme": "http", "path": "/", "client": (peer, 1), "headers": headers}
    with pytest.raises(StopIteration):  # it never waits, and a browser may hold this thread's event loop
        BehindProxy(app, Settings(**trusted))(scope, None, None).send(None)
    assert seen == (["https://bank.test/", "192.0.2.7"] if is_believed else ["http://own/", peer])


@pytest.mark.parametrize(
    "setting",
    [{"path_prefix": each} for each in ("leafpath", "//host", "/a/..", '/a"b', "/v1", "/console/a")]
    + [{"trusted_proxies": each} for each in ("*", "proxy.test", "10.0.0.1/8")],
)
def test_a_prefix_or_a_proxy_that_cannot_work_is_refused(setting):
    with pytest.raises(ValidationError):
        Settings(**setting)


def test_a_redirect_names_no_scheme_or_host(client):
    for path in ("/v1/models", "/v2/health/live"):
        assert client.get(f"{path}/?limit=1").headers["location"] == f"{path}?limit=1"


@pytest.mark.parametrize("sent", [PREFIX, ""], ids=["kept", "stripped"])
def test_every_address_in_an_answer_has_the_prefix(prefixed, model, sent):
    client, address = prefixed.client, f"{sent}/v1/models/{model['id']}"
    assert client.get(f"{sent}/v1/models/").headers["location"] == f"{PREFIX}/v1/models"
    assert client.get(sent or "/").headers["location"] == f"{PREFIX}/console/sign-in"
    assert answer(client.post(f"{address}/predictions", json={"rows": [{"x": 1}]}))["predictions"]
    created = client.post(f"{address}/batch-predictions", json={"dataset_id": model["dataset_id"]})
    wait_for_job(client, created.json()["job_id"])
    assert answer(client.get(f"{sent}/openapi.json"))["servers"] == [{"url": PREFIX}]
    assets = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", client.get(f"{sent}/docs").text)
    for url in (created.headers["location"], created.json()["result_url"], *assets):
        assert url.startswith(f"{PREFIX}/") and client.get(url).status_code == 200, url


def test_the_console_stays_under_the_prefix(prefixed, model):
    browser = prefixed.client_with(None)
    wanted = browser.get(f"{PREFIX}/console/models", follow_redirects=True).url.params["then"]
    form, headers = {"key": ADMIN_KEY, "then": wanted}, FORWARDED | {"origin": "https://bank.test"}
    signed_in = browser.post("/console/sign-in", data=form, headers=headers)
    assert signed_in.headers["location"] == f"{PREFIX}/console/models"
    assert {f"Path={PREFIX}", "Secure"} <= set(signed_in.headers["set-cookie"].split("; "))
    browser.headers["cookie"] = signed_in.headers["set-cookie"].partition(";")[0]
    found = [f"{PREFIX}/"]
    for url in found:
        assert url.startswith(f"{PREFIX}/") and url.count(PREFIX) == 1
        if not url.endswith("sign-out"):
            page = browser.get(url).raise_for_status()
            links = re.findall(r'(?:href|src|action|data-job)="(/[^"#]*)', page.text)
            found += set(links) - set(found) if "html" in page.headers["content-type"] else []
    assert f"{PREFIX}/console/models/{model['id']}/try" in found
    assert f"Path={PREFIX};" in browser.post("/console/sign-out", headers=headers).headers["set-cookie"]


def test_no_template_has_an_address_without_the_prefix():
    for template in (ROOT / "app/web/templates").rglob("*.html"):
        assert not re.search(r'="/', template.read_text()), template
