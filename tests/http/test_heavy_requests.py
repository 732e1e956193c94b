"""Heavy requests take turns or get a 429, and live work passes them."""

import asyncio
import socket
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

import pytest

from app.errors import TooBusy
from app.http.heavy_requests import HeavyQueue
from tests.api import Api, answer
from tests.lending.lending import SAFE, Lender, book
from tests.servers import ADMIN_KEY, wait_until


@pytest.fixture(autouse=True)
def usual_switch_interval(monkeypatch):
    monkeypatch.setattr("app.http.heavy_requests._QuickSwitching._n_open", 0)  # tests leave turns open
    usual = sys.getswitchinterval()
    yield usual
    sys.setswitchinterval(usual)


async def started(queue, n_requests, body_size=0):
    tasks = [asyncio.create_task(queue.admit(body_size)) for _ in range(n_requests)]
    await asyncio.sleep(0.02)
    return tasks


def test_requests_start_one_at_a_time_in_order_and_a_cancelled_one_leaves_no_trace():
    async def check():
        first, cancelled, second, third = await started(HeavyQueue(2, 256, exclusive_seconds=60), 4)
        assert first.done() and not cancelled.done()
        cancelled.cancel()
        first.result().close()
        turn = await asyncio.wait_for(second, 5)
        await asyncio.sleep(0.02)
        assert not third.done()
        turn.close()
        await asyncio.wait_for(third, 5)

    asyncio.run(check())


def test_a_slow_request_is_joined_by_the_next_up_to_the_bound():
    async def check():
        _, second, third = await started(HeavyQueue(2, 256, exclusive_seconds=0), 3)
        turn = await asyncio.wait_for(second, 5)
        await asyncio.sleep(0.02)
        assert not third.done()
        turn.close()
        await asyncio.wait_for(third, 5)

    asyncio.run(check())


def test_threads_switch_quickly_only_while_a_turn_is_held(usual_switch_interval):
    async def check():
        for turn in await asyncio.gather(*await started(HeavyQueue(2, 256, exclusive_seconds=0), 2)):
            assert sys.getswitchinterval() < usual_switch_interval
            turn.close()
        assert sys.getswitchinterval() == usual_switch_interval

    asyncio.run(check())


def test_a_large_body_takes_several_places():
    async def check():
        queue = HeavyQueue(2, 4, exclusive_seconds=60)
        _, waiting, refused = await started(queue, 3, body_size=3 << 20)
        assert not waiting.done() and isinstance(refused.exception(), TooBusy)

    asyncio.run(check())


def test_a_stream_holds_no_turn_between_its_chunks():
    async def check():
        queue = HeavyQueue(2, 256, exclusive_seconds=60)
        chunks = queue.stream(iter([b"", b"a"]))
        assert await anext(chunks) == b""
        turn = await asyncio.wait_for(queue.admit(0), 5)
        following = asyncio.ensure_future(anext(chunks))
        await asyncio.sleep(0.02)
        assert not following.done()
        turn.close()
        assert await following == b"a" and await anext(chunks, None) is None

    asyncio.run(check())


@pytest.fixture(scope="module")
def narrow(start_module_server):
    return start_module_server(concurrent_heavy_requests=1, max_queued_requests=1)


def test_a_full_queue_refuses_heavy_requests_and_no_others(narrow):
    client, api = narrow.client, Api(narrow.client)
    model = api.train(book())
    lender = Lender(client).deploy(model)
    decision = lender.decide(SAFE)
    with ThreadPoolExecutor(3) as pool:
        # Each of these writes needs the lock: one waits for it in its turn, one is queued, one is refused.
        with narrow.database().write() as session:
            session.connection()
            body = {"name": "test", "scope": "score"}
            writes = [pool.submit(client.post, "/v1/keys", json=body) for _ in range(3)]
            refused = next(as_completed(writes, 20)).result()
            assert refused.status_code == 429 and int(refused.headers["retry-after"]) > 0
            assert client.get(f"{lender.url}/monitoring").status_code == 429
            assert api.post_rows(model, [SAFE] * 100).status_code == 429
            assert api.post_rows(model, [SAFE | {"note": "x" * 100_000}]).status_code == 429

            api.predict(model, [SAFE])
            for address in ("/readyz", "/metrics", f"/v1/jobs/{model['job_id']}"):
                client.get(address).raise_for_status()
            answer(client.get(f"/v1/decisions/{decision['id']}"))
            assert lender.post({}).status_code == 422  # a valid one would wait for the lock
        assert sorted(write.result().status_code for write in writes) == [201, 201, 429]
    lender.monitor()


def test_neither_a_slow_sender_nor_a_failed_request_holds_a_turn(narrow):
    head = f"POST /v1/keys HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ADMIN_KEY}\r\n"
    head += "Content-Length: 9\r\n\r\n{"
    with ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(socket.create_connection(("127.0.0.1", narrow.port))).sendall(head.encode())
        for _ in range(3):
            answer(narrow.client.get("/v1/models/none", timeout=10), 404)


def test_exports_that_nobody_reads_are_limited_and_free_their_place_when_they_close(start_server):
    server = start_server(max_connections=16)  # which allows two exports
    lender = Lender(server.client).deploy(Api(server.client).train(book(300)))
    for _ in range(80):
        lender.decide(SAFE | {"note": "x" * 240_000})
    url = "/v1/decisions/export?format=jsonl"
    with server.client.stream("GET", url) as first, server.client.stream("GET", url) as second:
        assert first.status_code == second.status_code == 200
        refused = server.client.get(url)
        assert "exports" in answer(refused, 429)["detail"] and refused.headers["retry-after"]
    assert wait_until(lambda: server.client.get(url).content.count(b"\n") == 80)
