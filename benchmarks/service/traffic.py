"""An HTTP client that costs far less than the servers it loads, and checks every answer afterwards."""

import re
import selectors
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import cycle
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np

_LENGTH = re.compile(rb"\r\ncontent-length: (\d+)", re.IGNORECASE)
_TIMEOUT_SECONDS = 120
_TOLERANCE = 1e-5  # the peers sum in float32
_WRK_SCRIPT = """
local messages, turn = {%s}, 0
request = function()
  turn = turn %% #messages + 1
  return messages[turn]
end
"""


class Call(NamedTuple):
    message: bytes
    expected: np.ndarray
    """Each row's probability of the second class."""


class Outcome(NamedTuple):
    rate: float
    """The number of requests per second."""
    latencies: list[float]
    client_load: float
    """The share of one core that the client took. Near 1, the client is what was measured."""

    @property
    def median(self) -> float:
        return statistics.median(self.latencies)


def post(address: str, body: bytes, headers: Mapping[str, object]) -> bytes:
    fields = {"Host": "localhost", "Content-Type": "application/json", "Content-Length": len(body), **headers}
    lines = [f"POST {address} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body


class Traffic:
    """A client that sends `calls` in order. Each run continues where the last one stopped.

    `read` finds the probabilities in an answer's body.
    """

    def __init__(self, port: int, calls: Sequence[Call], read: Callable[[bytes], Sequence[float]]) -> None:
        self._port, self._calls, self._read = port, calls, read
        self._turns = cycle(range(len(calls)))

    def run(self, connections: int, seconds: float) -> Outcome:
        """Send requests for `seconds`. Each connection sends its next one when the last is answered."""
        start, cpu_start = time.perf_counter(), time.process_time()
        turns, answers, latencies = zip(*self._exchange(connections, start + seconds), strict=True)
        elapsed, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        for turn, answer in set(zip(turns, answers, strict=True)):
            found = self._read(answer)
            np.testing.assert_allclose(found, self._calls[turn].expected, atol=_TOLERANCE, strict=True)
        return Outcome(len(answers) / elapsed, list(latencies), cpu / elapsed)

    def run_wrk(self, connections: int, seconds: int) -> float:
        """Have wrk send the requests in order, and return their rate. It checks only the statuses."""
        messages = ('"' + "".join(f"\\{byte:03}" for byte in call.message) + '"' for call in self._calls)
        with NamedTemporaryFile("w", suffix=".lua") as script:
            script.write(_WRK_SCRIPT % ",".join(messages))
            script.flush()
            options = ["-t1", f"-c{connections}", f"-d{seconds}", "-s", script.name]
            report = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{self._port}"], text=True)
        assert "Non-2xx" not in report and "errors" not in report, report
        return float(re.search(r"Requests/sec: +(\S+)", report)[1])

    def _exchange(self, connections: int, end: float) -> Iterator[tuple[int, bytes, float]]:
        with selectors.DefaultSelector() as selector, ExitStack() as stack:
            for _ in range(connections):
                connection = _Connection(
                    stack.enter_context(socket.create_connection(("127.0.0.1", self._port)))
                )
                selector.register(connection.socket, selectors.EVENT_READ, connection)
                self._send(connection)
            while selector.get_map():
                ready = selector.select(_TIMEOUT_SECONDS)
                assert ready, "the server does not answer"
                for key, _ in ready:
                    connection = key.data
                    if (answer := connection.receive()) is None:
                        continue
                    now = time.perf_counter()
                    yield connection.turn, answer, now - connection.sent_at
                    if now < end:
                        self._send(connection)
                    else:
                        selector.unregister(connection.socket)

    def _send(self, connection: "_Connection") -> None:
        connection.turn, connection.sent_at = next(self._turns), time.perf_counter()
        connection.socket.sendall(self._calls[connection.turn].message)


class _Connection:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.socket, self.turn, self.sent_at = connection, 0, 0.0
        self._parts: list[bytes] = []
        self._missing = 0

    def receive(self) -> bytes | None:
        """Return the answer's body, or None until it is whole. uvicorn writes the headers in one piece."""
        part = self.socket.recv(1 << 16)
        assert part, "the server closed the connection"
        if not self._parts:
            head, _, part = part.partition(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 20"), head + part
            self._missing = int(_LENGTH.search(head)[1])
        self._parts.append(part)
        self._missing -= len(part)
        if self._missing:
            return None
        body, self._parts = b"".join(self._parts), []
        return body
