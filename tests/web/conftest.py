"""Fixtures that the web tests share: a browser, Graphviz, and resources with awkward names."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.api import answer, to_rows
from tests.backends import find_program
from tests.servers import ADMIN_KEY, wait_for_job
from tests.web.books import BAD, hostile_book
from tests.web.visitor import signed_in_client

_QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


@pytest.fixture(scope="session")
def graphviz():
    return find_program("dot")


@pytest.fixture(scope="module")
def browser():
    """A browser. It is not kept for the whole session, since Playwright holds the thread's event loop."""
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET)]
        lighter = shutil.which("chromium-headless-shell")
        yield playwright.chromium.launch(executable_path=lighter or find_program("chromium"), args=flags)


@pytest.fixture
def page(browser, server):
    """A test fails if a page opens a dialog, breaks its own policy or throws."""
    page, incidents = browser.new_context(base_url=server.url).new_page(), []
    page.on("dialog", lambda dialog: (incidents.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", incidents.append)
    page.on("console", lambda entry: "Security Policy" in entry.text and incidents.append(entry.text))
    yield page
    page.context.close()
    assert incidents == []


@pytest.fixture
def signed_in(page):
    page.goto("/")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    page.wait_for_url("/")
    return page


@pytest.fixture(scope="module")
def console(server):
    """An HTTP client that is signed in to the console."""
    with signed_in_client(server) as console:
        yield console


@pytest.fixture(scope="session")
def hostile(api, client):
    """One resource of each kind, made from a table whose names and values are meant to break a page."""
    book = hostile_book()
    dataset_id, target = api.upload(book), list(book)[-1]
    kinds = {
        "cart": {"algorithm": "cart"},
        "forest": {"algorithm": "random_forest", "params": {"n_trees": 8}},
        "c50": {"algorithm": "c50", "params": {"group_categories": False}},
        "rules": {"algorithm": "c50", "params": {"rules": True}},
    }
    models = {
        kind: api.train(dataset_id, target=target, name=f"<script>alert('{kind}')</script>", **request)
        for kind, request in kinds.items()
    }
    comparing = {"model_ids": [model["id"] for model in models.values()], "dataset_id": dataset_id}
    evaluation = answer(client.post("/v1/evaluations", json=comparing), 202)
    wait_for_job(client, evaluation["job_id"])
    policy = {"approve_below": 0, "decline_from": 0}
    terms = {"model_id": models["cart"]["id"], "bad_class": BAD, "policy": policy, "accept": ["leakage"]}
    client.put("/v1/deployments/hostile", json=terms).raise_for_status()
    row = next(row for row in to_rows(book) if row[target] == BAD and None not in row.values())
    submitted = {"reference": "<script>alert('reference')</script>", "applicant": row}
    decision = answer(client.post("/v1/deployments/hostile/decisions", json=submitted), 201)
    reasons = [{"code": "x", "text": "<img src=x onerror=alert('reason')>"}]
    review = {"outcome": "decline", "reasons": reasons, "note": "<script>alert('note')</script>"}
    answer(client.post(f"/v1/decisions/{decision['id']}/review", json=review))
    return {**models, "dataset_id": dataset_id, "evaluation": evaluation, "row": row, "decision": decision}
