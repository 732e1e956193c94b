"""An HTTP client that costs far less than the servers it loads, and checks every answer afterwards."""

import re
import selectors
import socket
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import cycle
from typing import NamedTuple

import numpy as np

_LENGTH = re.compile(rb"\r\ncontent-length: (\d+)", re.IGNORECASE)
_PATIENCE_SECONDS = 120
_TOLERANCE = 1e-5  # the peers sum in float32


class Call(NamedTuple):
    message: bytes
    expected: np.ndarray
    """Each row's probability of the second class."""


class Outcome(NamedTuple):
    rate: float
    """Requests a second."""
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
    """Sends `calls` in turn, each run going on from where the last one stopped.

    `read` finds the probabilities in an answer's body.
    """

    def __init__(self, port: int, calls: Sequence[Call], read: Callable[[bytes], Sequence[float]]) -> None:
        self._port, self._calls, self._read = port, calls, read
        self._turns = cycle(range(len(calls)))

    def run(self, connections: int, seconds: float) -> Outcome:
        """Each connection sends its next request when it has the answer to the last."""
        start, cpu_start = time.perf_counter(), time.process_time()
        turns, answers, latencies = zip(*self._exchange(connections, start + seconds), strict=True)
        elapsed, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        for turn, answer in set(zip(turns, answers, strict=True)):
            found = self._read(answer)
            np.testing.assert_allclose(found, self._calls[turn].expected, atol=_TOLERANCE, strict=True)
        return Outcome(len(answers) / elapsed, list(latencies), cpu / elapsed)

    def _exchange(self, connections: int, end: float) -> Iterator[tuple[int, bytes, float]]:
        with selectors.DefaultSelector() as selector, ExitStack() as stack:
            for _ in range(connections):
                line = _Line(stack.enter_context(socket.create_connection(("127.0.0.1", self._port))))
                selector.register(line.socket, selectors.EVENT_READ, line)
                self._send(line)
            while selector.get_map():
                ready = selector.select(_PATIENCE_SECONDS)
                assert ready, "the server does not answer"
                for key, _ in ready:
                    line = key.data
                    if (answer := line.receive()) is None:
                        continue
                    now = time.perf_counter()
                    yield line.turn, answer, now - line.sent_at
                    if now < end:
                        self._send(line)
                    else:
                        selector.unregister(line.socket)

    def _send(self, line: "_Line") -> None:
        line.turn, line.sent_at = next(self._turns), time.perf_counter()
        line.socket.sendall(self._calls[line.turn].message)


class _Line:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.socket, self.turn, self.sent_at = connection, 0, 0.0
        self._parts: list[bytes] = []
        self._missing = 0

    def receive(self) -> bytes | None:
        """The answer's body, once it is whole. uvicorn writes a head in one piece."""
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
