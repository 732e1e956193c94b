"""uvicorn's connections, with one system call for each small answer.

uvicorn writes the head and the body separately, and each write takes as long as scoring a row.
"""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# More is written at once, so that a slow reader still pauses whoever streams to it.
_MOST_HELD_BYTES = 1 << 16


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = _JoinedWrites(transport, self.loop)  # type: ignore[assignment]


class _JoinedWrites:
    """A transport that sends what it was given in one turn of the event loop together, at the next."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self.is_closing = transport, loop, transport.is_closing
        self._held: list[bytes] = []
        self._n_bytes = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held.append(data)
        self._n_bytes += len(data)
        if self._n_bytes > _MOST_HELD_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held, self._n_bytes = self._held, [], 0
        if held and not self.is_closing():
            self._transport.writelines(held)
