"""Tests of the merging of small requests that arrive together."""

import asyncio
import http.client
import json
from contextlib import closing

from app.errors import InvalidInput
from app.predictions.micro_batching import MicroBatcher
from tests.servers import ADMIN_KEY


def run_together(requests, cancelled=None):
    """Return each request's results or error, and the rows of each call of the writer."""
    calls = []

    def writer(rows):
        calls.append(list(rows))
        if "bad" in rows:
            raise InvalidInput(f"row {rows.index('bad')}")
        return [row.encode() for row in rows]

    async def run():
        batcher = MicroBatcher()
        tasks = [asyncio.create_task(batcher.write(key, writer, rows)) for key, rows in requests]
        await asyncio.sleep(0)
        if cancelled is not None:
            tasks[cancelled].cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        assert await batcher.write(1, writer, ["later"]) == [b"later"] and calls.pop() == ["later"]
        return results

    return asyncio.run(run()), calls


def test_requests_with_one_key_share_a_call_and_get_their_own_rows():
    results, calls = run_together([(1, ["a"]), (2, ["b"]), (1, []), (1, ["c", "d"])])
    assert results == [[b"a"], [b"b"], [], [b"c", b"d"]]
    assert calls == [["a", "c", "d"], ["b"]]


def test_a_bad_row_fails_only_its_own_request():
    (first, error, last), _ = run_together([(1, ["a"]), (1, ["b", "bad"]), (1, ["c"])])
    assert (first, last) == ([b"a"], [b"c"]) and error.detail == "row 1"


def test_the_others_are_answered_if_the_first_is_cancelled():
    (_, *others), _ = run_together([(1, ["a"]), (1, ["b"]), (1, ["c"])], cancelled=0)
    assert others == [[b"b"], [b"c"]]


def test_simultaneous_requests_get_the_answers_that_they_get_alone(api, server):
    columns = {"age": [20, 30, 40] * 30, "job": ["a", "b"] * 45, "y": ["bad", "good", "good"] * 30}
    models = [api.train(columns, algorithm=algorithm) for algorithm in ("random_forest", "cart")]
    rows = [{"age": age, "job": job} for age in (20, 35, 99, None) for job in ("a", "new")]
    requests = [
        (f"/v1/models/{model['id']}/predictions", json.dumps({"rows": [row], **options}))
        for model in models
        for options in ({}, {"explain": []}, {"max_paths": 1})
        for row in [*rows, {"age": "old", "job": "a"}][: len(rows) + (not options)]
    ]
    alone = [server.client.post(address, content=body).json() for address, body in requests]

    connections = [http.client.HTTPConnection("127.0.0.1", server.port) for _ in requests]
    for connection in connections:
        connection.connect()
    for connection, (address, body) in zip(connections, requests, strict=True):
        connection.request("POST", address, body.encode(), {"Authorization": f"Bearer {ADMIN_KEY}"})
    for connection, expected in zip(connections, alone, strict=True):
        with closing(connection):
            found = json.load(connection.getresponse())
        assert found | {"request_id": None} == expected | {"request_id": None}
