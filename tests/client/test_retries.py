"""Lost answers, busy servers, progress and Ctrl-C."""

import asyncio
import time
from email.utils import formatdate
from uuid import uuid4

import httpx
import pytest

from app.predictions.schemas import EXAMPLE_APPLICANT
from leafpath import ApiError, AsyncClient, Client, JobFailed, NoAnswer
from leafpath.transport import BlockingTransport
from tests.servers import ADMIN_KEY

SLOW_FOREST = {
    "target": "outcome",
    "algorithm": "random_forest",
    "params": {"n_trees": 5000},
    "cross_validation": {"folds": 50},
}


class LossyTransport(httpx.HTTPTransport):
    """Passes each request to the server, but loses the answer to the first try of each that isn't a GET."""

    def __init__(self):
        super().__init__(verify=False)
        self.n_lost, self._has_just_lost = 0, False

    def handle_request(self, request):
        response = super().handle_request(request)
        self._has_just_lost = request.method != "GET" and not self._has_just_lost
        if self._has_just_lost:
            response.read()
            self.n_lost += 1
            raise httpx.ReadError("The answer was lost")
        return response


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the client would have slept."""
    pauses = []

    async def sleep(_, seconds):
        pauses.append(seconds)

    monkeypatch.setattr(BlockingTransport, "_sleep", sleep)
    return pauses


def test_a_lost_answer_never_makes_anything_twice(server, leafpath, loans, pauses):
    lossy, name = LossyTransport(), f"lossy-{uuid4()}"
    api = Client(server.url, ADMIN_KEY, http=httpx.Client(transport=lossy, timeout=120), on_notice=None)
    dataset = api.upload(loans, name=name)
    model = api.train(dataset, name=name, target="outcome", algorithm="cart")
    for _ in range(3):
        api.deploy(name, model, bad_class="bad", policy={"approve_below": 0, "decline_from": 1})
    decision = api.decide(name, EXAMPLE_APPLICANT)
    assert api.review_decision(decision, outcome="approve", note="Checked.").final_outcome == "approve"
    api.delete_dataset(api.upload(loans, name=name))
    assert lossy.n_lost == len(pauses) == 9
    assert [each.id for each in leafpath.list_datasets() if each.name == name] == [dataset.id]
    assert [each.id for each in leafpath.list_models() if each.name == name] == [model.id]
    assert [each.id for each in leafpath.search_decisions(deployment=name)] == [decision.id]
    assert [each.version for each in leafpath.list_versions(name)] == [3, 2, 1]

    with pytest.raises(NoAnswer, match="may have taken effect"):
        api.roll_back(name)  # a second try would go back another version
    assert leafpath.get_deployment(name).version == 2


def answering(*answers, **settings):
    """Return a client that gets these responses or errors in turn, and the list of its requests."""
    requests = []

    def respond(request):
        requests.append(request)
        if isinstance(given := answers[len(requests) - 1], Exception):
            raise given
        return given

    http = httpx.Client(transport=httpx.MockTransport(respond))
    return Client("http://127.0.0.1", "key", http=http, **settings), requests


def problem(status, **headers):
    return httpx.Response(
        status, json={"type": "urn:leafpath:x", "detail": "Not now.", "errors": []}, headers=headers
    )


def test_retries_honour_retry_after_and_keep_one_key(pauses):
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    busy = [
        problem(429, **{"Retry-After": "7"}),
        problem(503, **{"Retry-After": in_a_minute}),
        httpx.Response(502),
    ]
    api, requests = answering(*busy, httpx.Response(201, json={"outcome": "approve"}))
    assert api.decide("loans", {}).outcome == "approve"
    assert 7 <= pauses[0] < 8 and 50 < pauses[1] < 61 and 0.5 <= pauses[2] <= 1
    assert len({request.headers["idempotency-key"] for request in requests}) == 1


@pytest.mark.parametrize(
    ("call", "answers", "cause"),
    [
        ("decide", [problem(422)], "Not now"),
        ("decide", [problem(500)], "Not now"),
        ("decide", [problem(429, **{"Retry-After": "3600"})], "Not now"),
        ("decide", [problem(503)] * 3, "Not now"),
        ("decide", [httpx.ReadTimeout("")] * 3, "safe to repeat with idempotency_key="),
        ("decide", [httpx.ConnectError("Refused")] * 3, "Refused. Start `leafpath serve`"),
        ("decide", [httpx.Response(200, text="<html>")], "not as Leafpath does"),
        ("decide", [httpx.Response(200, text='{"score": NaN}')], "not as Leafpath does"),
        ("decide", [httpx.Response(301, json=[])], "not as Leafpath does"),
        ("roll_back", [httpx.ConnectError(""), problem(429), problem(503)], "Not now"),
        ("roll_back", [problem(503)], "Not now"),
        ("delete_deployment", [httpx.ConnectError(""), problem(404)], "Not now"),
    ],
)
def test_a_call_is_tried_only_as_often_as_can_help(call, answers, cause, pauses):
    api, requests = answering(*answers, retries=2)
    with pytest.raises(ApiError, match=cause):
        getattr(api, call)("loans", *[{}] * (call == "decide"))
    assert len(requests) == len(answers)


def test_a_download_that_breaks_off_starts_again(pauses):
    def broken():
        yield b"a long first half"
        raise httpx.ReadError("")

    api, _ = answering(httpx.Response(200, content=broken()), httpx.Response(200, content=b"whole"))
    assert api.download_batch("batch_1").content == b"whole"


def test_a_job_shows_its_progress_and_raises_its_error(capsys):
    job = {
        "id": "job_1",
        "kind": "training",
        "status": "running",
        "progress": 0.5,
        "stage": "growing",
        "error": None,
    }
    states = [job, job | {"status": "failed", "error": "Too large."}]
    api, _ = answering(*(httpx.Response(200, json=state) for state in states), progress=True)
    with pytest.raises(JobFailed, match="Too large"):
        api.wait("job_1")
    _, bar, *_, erased, rest = capsys.readouterr().err.split("\r")
    assert bar.startswith("Training [############------------]  50%") and bar.endswith("growing")
    assert erased.isspace() and rest == ""


def test_cancelling_the_task_that_waits_cancels_the_job(server, leafpath, dataset):
    """tests/cli/test_clients.py does the same with a real Ctrl-C."""

    async def give_up():
        async with AsyncClient(server.url, ADMIN_KEY) as api:
            model = await api.train(dataset, wait=False, **SLOW_FOREST)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(api.wait(model), 0.05)
            return model

    model = asyncio.run(give_up())
    with pytest.raises(JobFailed, match="was cancelled"):
        leafpath.wait(model)
