"""Time live decisions beside heavy requests and stalled connections, as part of the load benchmark."""

import http.client
import resource
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from itertools import cycle, islice

import httpx
import numpy as np
import orjson

from app.demo.loans import later_loans, loans_csv
from app.demo.resources import DEPLOYMENT
from tests.servers import ADMIN_KEY, LEAFPATH, Server

MAX_SLOWDOWN = 5
CASE_SECONDS, DECISION_PAUSE = 5, 0.002
N_DESCRIPTORS, N_STALLED = 1024, 1050
LIMITED_LEAFPATH = ["sh", "-c", f'ulimit -n {N_DESCRIPTORS} && exec "$@"', "sh", *LEAFPATH]

_HISTORY_DECISIONS, _EXPLAINED_ROWS, _UPLOADED_COPIES = 5000, 500, 10
_DECISIONS = f"/v1/deployments/{DEPLOYMENT}/decisions"
_JSON_HEADERS = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}
_STALLED_STARTS = [b"", b"GET /healthz HTTP/1.1\r\nHost: local"]


def _connect(server: Server) -> closing[http.client.HTTPConnection]:
    """Return a plain HTTP connection, since httpx would add much to a decision's measured time."""
    return closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60))


def _decide(server: Server, pause: float) -> Iterator[float]:
    """Make decisions without end on a new connection, and yield the seconds that each took."""
    bodies = [orjson.dumps({"applicant": row}) for row in later_loans()]
    with _connect(server) as connection:
        for body in cycle(bodies):
            start = time.perf_counter()
            connection.request("POST", _DECISIONS, body, _JSON_HEADERS)
            response = connection.getresponse()
            content = response.read()
            assert response.status == 201, content
            yield time.perf_counter() - start
            time.sleep(pause)


def _time_decisions(server: Server) -> np.ndarray:
    """Return the median, the 99th percentile and the longest time of a decision, in milliseconds."""
    seconds, end = [], time.monotonic() + CASE_SECONDS
    with closing(_decide(server, DECISION_PAUSE)) as decisions:
        while time.monotonic() < end:
            seconds.append(next(decisions))
    return 1000 * np.percentile(seconds, [50, 99, 100])


@contextmanager
def _repeating(server: Server, n_clients: int, request: httpx.Request) -> Iterator[Counter]:
    """Keep `n_clients` of this request in flight, and count the statuses of the answers."""
    statuses, done, body = Counter(), threading.Event(), request.read()

    def repeat() -> None:
        with _connect(server) as connection:
            while not done.is_set():
                connection.request(request.method, request.url.path, body, dict(request.headers))
                response = connection.getresponse()
                response.read()
                statuses[response.status] += 1

    with ThreadPoolExecutor(n_clients) as pool:
        clients = [pool.submit(repeat) for _ in range(n_clients)]
        try:
            yield statuses
        finally:
            done.set()
    for client in clients:
        client.result()


@contextmanager
def _stalled(server: Server) -> Iterator[Counter]:
    """Hold connections that are silent, or that have sent half a header."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with ExitStack() as stack:
        for start in islice(cycle(_STALLED_STARTS), N_STALLED):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 10))
            with suppress(ConnectionError):  # the server may drop it
                connection.sendall(start)
        yield Counter()


def measure_contention(server: Server, model_id: str) -> bool:
    """Print a table, and return whether every case met its target. Start the server by `LIMITED_LEAFPATH`."""
    build = server.client.build_request
    rows = list(islice(cycle(later_loans()), _EXPLAINED_ROWS))
    explain = {"rows": rows, "explain": ["contributions"]}
    header, _, lines = loans_csv().partition(b"\n")
    file = {"file": ("loans.csv", header + b"\n" + lines * _UPLOADED_COPIES)}
    monitoring = build("GET", f"/v1/deployments/{DEPLOYMENT}/monitoring")
    contributions = build("POST", f"/v1/models/{model_id}/predictions", json=explain)
    cases = {
        "Nothing": nullcontext(Counter()),
        "40 monitoring calls": _repeating(server, 40, monitoring),
        f"60 requests for contributions of {_EXPLAINED_ROWS} rows": _repeating(server, 60, contributions),
        "4 uploads": _repeating(server, 4, build("POST", "/v1/datasets", files=file)),
        f"{N_STALLED:,} stalled connections, with {N_DESCRIPTORS:,} descriptors": _stalled(server),
    }
    list(islice(_decide(server, 0), _HISTORY_DECISIONS))
    print(
        "| Beside | Median, ms | p99, ms | Longest, ms | p99 over idle | Other answers |\n" + "|---" * 6 + "|"
    )
    idle_p99, passed = None, True
    for name, load in cases.items():
        try:
            with load as statuses:
                median, p99, longest = _time_decisions(server)
        except OSError as error:
            print(f"| {name} | | | | | failed: {error!r} |", flush=True)
            passed = False
            continue
        idle_p99 = idle_p99 or p99
        passed &= p99 <= MAX_SLOWDOWN * idle_p99 and set(statuses) <= {200, 201, 429}
        others = ", ".join(
            f"{count:,} \N{MULTIPLICATION SIGN} {status}" for status, count in sorted(statuses.items())
        )
        figures = f"{median:.1f} | {p99:.1f} | {longest:.0f} | {p99 / idle_p99:.1f}"
        print(f"| {name} | {figures} | {others} |", flush=True)
    return passed
