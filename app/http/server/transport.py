"""A transport that merges the writes of one response into one system call."""

import asyncio
import fcntl
import struct
import termios
from contextlib import suppress
from typing import Any

# More is written at once, so that a slow reader still pauses whoever streams to it.
_MAX_BUFFERED_BYTES = 1 << 16


class BufferedTransport:
    """A transport that buffers the writes of one iteration of the event loop, and sends them together.

    uvicorn writes the head and the body separately, and each write takes as long as scoring a row.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self.is_closing = transport, loop, transport.is_closing
        self.get_write_buffer_size = transport.get_write_buffer_size
        self._buffer: list[bytes] = []
        self._n_buffered = self._n_written = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._buffer:
            self._loop.call_soon(self._flush)
        self._buffer.append(data)
        self._n_buffered += len(data)
        if self._n_buffered > _MAX_BUFFERED_BYTES:
            self._flush()

    def write_eof(self) -> None:
        self._flush()
        if not self.is_closing():
            self._transport.write_eof()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()

    def count_delivered(self) -> int:
        """Return how many bytes the client has taken.

        The kernel's queue counts as not taken: it holds megabytes, which hide a slow reader's progress.
        """
        n_queued = 0
        with suppress(OSError, ValueError):  # only Linux tells, and only of an open socket
            descriptor = self._transport.get_extra_info("socket").fileno()
            [n_queued] = struct.unpack("i", fcntl.ioctl(descriptor, termios.TIOCOUTQ, bytes(4)))
        return self._n_written - self.get_write_buffer_size() - n_queued

    def _flush(self) -> None:
        self._n_written += self._n_buffered
        chunks, self._buffer, self._n_buffered = self._buffer, [], 0
        if chunks and not self.is_closing():
            self._transport.writelines(chunks)
