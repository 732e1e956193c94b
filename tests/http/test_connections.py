"""What one client's connections may do: offer an upgrade, send long headers, stall, and be many."""

import http.client
import json
import re
import resource
import select
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.api import Api, answer
from tests.servers import ADMIN_KEY, wait_until

TIMEOUT = 1
AUTHORIZED = f"Host: test\r\nAuthorization: Bearer {ADMIN_KEY}\r\nContent-Type: application/json\r\n"
POST = f"POST /v1/keys HTTP/1.1\r\n{AUTHORIZED}"
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAAAAIAAAAB\r\n"
LARGE_FILE = "GET /static-offline-docs/swagger-ui-bundle.js HTTP/1.1\r\n\r\n"
STALLS = {
    "silent": "",
    "half a head": "GET /healthz HTTP/1.1\r\nHost: te",
    "half a body": f"{POST}Content-Length: 100\r\n\r\n{{",
    "half a refused body": "POST /v1/keys HTTP/1.1\r\nContent-Length: 100\r\n\r\n{",
    "never reading": LARGE_FILE * 8,
}


@pytest.fixture(scope="module")
def impatient(start_module_server):
    return start_module_server("--no-worker", client_timeout_seconds=TIMEOUT)


def connect(server, sent=""):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)
    connection.settimeout(30)
    connection.connect(("127.0.0.1", server.port))
    connection.sendall(sent.encode())
    return connection


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response, json.loads(response.read())


def read_statuses(connection):
    with connection.makefile("rb") as file:
        return list(map(int, re.findall(rb"HTTP/1.1 (\d+)", file.read())))


def is_open_at_server(server, connection):
    """Ask the kernel, because reading from the connection would be progress."""
    ports = f":{server.port:04X} 0100007F:{connection.getsockname()[1]:04X} 01 "
    return ports in Path("/proc/net/tcp").read_text()


def queue_job(server):
    """Return the id of a job that stays queued, since the server has no worker."""
    return answer(Api(server.client).post_model({"x": [1, 2, 3, 4] * 10, "y": ["a", "b"] * 20}), 202)[
        "job_id"
    ]


@pytest.mark.parametrize("offer", [H2C, "Connection: upgrade\r\nUpgrade: websocket\r\n"], ids=["h2c", "ws"])
def test_a_request_that_offers_an_upgrade_keeps_its_body_and_its_connection(impatient, offer):
    small, large = '{"name": "java"}', '{"name":' + " " * 3_000_000 + '"java"}'
    with connect(impatient) as connection:
        for body in (small, large):
            chunks = f"3\r\n{body[:3]}\r\n{len(body) - 3:x}\r\n{body[3:]}\r\n0\r\n\r\n"
            for rest in (
                f"Content-Length: {len(body)}\r\n\r\n{body}",
                f"Transfer-Encoding: chunked\r\n\r\n{chunks}",
            ):
                connection.sendall(f"{POST}{offer}{rest}".encode())
                assert read_response(connection)[1]["name"] == "java"
        connection.sendall(f"{POST}{offer}Expect: 100-continue\r\nContent-Length: 16\r\n\r\n".encode())
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        later = f"GET /healthz HTTP/1.1\r\n{offer}\r\nGET /nothing HTTP/1.1\r\nConnection: close\r\n\r\n"
        connection.sendall((small + later).encode())
        assert read_statuses(connection) == [201, 200, 404]


@pytest.mark.parametrize(
    ("head", "filler", "count", "status"),
    [
        ("GET /healthz HTTP/1.1\r\nCookie: ", "a", 66_000, 431),
        ("GET /healthz HTTP/1.1\r\nCookie: ", "a", 20_000_000, 431),
        ("GET /healthz HTTP/1.1", "\r\na: b", 20_000, 431),
        (f"{POST}Transfer-Encoding: chunked\r\n\r\n1\r\n{{\r\n0\r\nTrailer: ", "a", 2_000_000, 431),
        ("GET /healthz?", "a", 2_000_000, 414),
        ("CONNECT / HTTP/1.1", "", 0, 400),
        ("no request", "", 0, 400),
    ],
    ids=["header", "vast header", "many headers", "trailer", "address", "CONNECT", "nonsense"],
)
def test_a_head_that_cannot_be_taken_gets_a_problem(impatient, head, filler, count, status):
    with connect(impatient, f"{head}{filler * count}\r\n\r\n") as connection:
        response, problem = read_response(connection)
        assert response.status == problem["status"] == status
        assert response.headers["Content-Type"] == "application/problem+json"
        assert response.headers["X-Request-ID"] and connection.recv(1) == b""


def test_headers_just_within_the_limit_are_taken_beside_a_body(impatient):
    body = '{"name": "a"}'.ljust(200_000)
    assert impatient.client.post(
        "/v1/keys", content=body, headers={"Cookie": "a" * 64_000, "Content-Type": "application/json"}
    ).is_success


def test_requests_sent_far_ahead_are_answered_in_part_and_in_order(impatient):
    with connect(impatient, "GET /healthz HTTP/1.1\r\n\r\n" * 1000) as connection:
        assert read_statuses(connection) == [200] * 33


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_stalled_connections_are_closed_and_slow_ones_are_not(impatient):
    poll = f"GET /v1/jobs/{queue_job(impatient)}?wait={3 * TIMEOUT} HTTP/1.1\r\n{AUTHORIZED}\r\n"
    body = b'{"name": "slow"}'.ljust(30)
    with ExitStack() as stack:

        def start(sent):
            return stack.enter_context(connect(impatient, sent))

        stalled = {name: start(sent) for name, sent in STALLS.items()}
        dripping = stalled["dripping head"] = start("GET /healthz HTTP/1.1\r\nCookie: ")
        polling, download = start(poll), start(LARGE_FILE * 8)
        upload, idle = start(f"{POST}Content-Length: 30\r\n\r\n"), start("GET /healthz HTTP/1.1\r\n\r\n")
        for byte in body:
            upload.sendall(bytes([byte]))
            assert download.recv(1 << 15)
            with suppress(ConnectionError):
                dripping.sendall(b"a")
            time.sleep(TIMEOUT / 10)
        assert [name for name, each in stalled.items() if is_open_at_server(impatient, each)] == []
        assert is_open_at_server(impatient, download) and is_open_at_server(impatient, idle)
        assert read_response(upload)[1]["name"] == "slow"
        assert read_response(polling)[1]["status"] == "queued"
        assert read_statuses(stalled["half a head"]) == read_statuses(stalled["half a body"]) == [408]
        assert read_statuses(stalled["half a refused body"]) == [401]
    assert "Traceback" not in impatient.log


def test_more_stalled_connections_than_descriptors_do_not_end_the_service(start_server):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    limited = [sys.executable, "-m", "tests.http.few_descriptors"]
    server = start_server("--no-worker", command=limited, client_timeout_seconds=600)
    job_id = queue_job(server)
    stalls = [STALLS["silent"], STALLS["half a head"], STALLS["half a refused body"]]
    with ExitStack() as stack:
        polling = stack.enter_context(
            connect(server, f"GET /v1/jobs/{job_id}?wait=60 HTTP/1.1\r\n{AUTHORIZED}\r\n")
        )
        upload = stack.enter_context(connect(server, f"{POST}Content-Length: 13\r\n\r\n"))
        assert server.client.get("/readyz").is_success
        flood = [stack.enter_context(connect(server, stalls[number % 3])) for number in range(1050)]
        with ThreadPoolExecutor(8) as pool, server.client_with(ADMIN_KEY) as newcomer:
            assert all(pool.map(lambda _: newcomer.get("/v1/models").is_success, range(16)))
            newcomer.post(f"/v1/jobs/{job_id}/cancel").raise_for_status()
        upload.sendall(b'{"name": "a"}')
        assert read_response(upload)[0].status == 201
        assert read_response(polling)[1]["status"] == "cancelled"
        assert flood[0].recv(1) == b""
        flood[-3].sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert read_response(flood[-3])[0].status == 200
    assert "Traceback" not in server.log


def test_a_connection_past_the_limit_gets_a_503_if_all_others_are_busy(start_server):
    server = start_server("--no-worker", max_connections=1)
    poll = f"GET /v1/jobs/{queue_job(server)}?wait=60 HTTP/1.1\r\n{AUTHORIZED}\r\n"
    server.client.close()
    with connect(server, f"GET /healthz HTTP/1.1\r\n\r\n{poll}") as polling:
        read_response(polling)
        assert server.client_with(None).get("/healthz").status_code == 503


def test_long_polls_take_only_a_quarter_of_the_connections(start_server):
    server = start_server("--no-worker", max_connections=8)
    job = f"/v1/jobs/{queue_job(server)}"
    with ExitStack() as stack:
        poll = f"GET {job}?wait=60 HTTP/1.1\r\n{AUTHORIZED}\r\n"
        polls = [stack.enter_context(connect(server, poll)) for _ in range(7)]
        wait_until(lambda: len(select.select(polls, [], [], 0)[0]) == 5)
        refused = select.select(polls, [], [], 0)[0]
        for connection in refused:
            response, problem = read_response(connection)
            assert response.status == 429 and response.headers["Retry-After"]
            assert "long polls" in problem["detail"] and "LEAFPATH_MAX_CONNECTIONS" in problem["detail"]

        server.client.close()
        stack.enter_context(connect(server, poll))  # as many polls as the server has connections
        with server.client_with(ADMIN_KEY) as newcomer:
            assert newcomer.get("/v1/models").is_success
            newcomer.post(f"{job}/cancel").raise_for_status()
            waiting = [connection for connection in polls if connection not in refused]
            assert [read_response(each)[1]["status"] for each in waiting] == ["cancelled"] * 2
    with server.client_with(ADMIN_KEY) as server.client:  # the places are free again
        another = f"/v1/jobs/{queue_job(server)}"
        assert server.client.get(another, params={"wait": 0.01}).is_success


def test_uploads_take_only_a_quarter_of_the_connections(start_server):
    server = start_server("--no-worker", max_connections=8)
    headers = AUTHORIZED.replace("application/json", "multipart/form-data; boundary=b")
    head = f"POST /v1/datasets HTTP/1.1\r\n{headers}Expect: 100-continue\r\nContent-Length: 100\r\n\r\n"
    with ExitStack() as stack:
        statuses = [stack.enter_context(connect(server, head)).recv(12) for _ in range(3)]
        assert statuses == [b"HTTP/1.1 100", b"HTTP/1.1 100", b"HTTP/1.1 429"]
    wait_until(lambda: server.client.post("/v1/datasets", files={"file": b"x,y\n1,2\n3,4\n"}).is_success, 10)
