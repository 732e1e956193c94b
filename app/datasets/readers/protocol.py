"""The messages between a server and a reader process, over a Unix socket.

The server sends the file's descriptor and a REQUEST. The reader answers ACCEPTED, PROGRESS now and then, a
SUMMARY, the BLOCKs of the table and END. A FAILURE may take the place of anything after ACCEPTED. Blocks are
Parquet or Arrow IPC, and all other payloads are JSON.
"""

import json
import socket
import struct
from collections.abc import Callable
from enum import IntEnum

_HEADER = struct.Struct("<BQ")


class MessageKind(IntEnum):
    REQUEST = 1
    ACCEPTED = 2
    PROGRESS = 3
    SUMMARY = 4
    BLOCK = 5
    END = 6
    FAILURE = 7


def send(connection: socket.socket, kind: MessageKind, payload: bytes | memoryview = b"") -> None:
    connection.sendall(_HEADER.pack(kind, len(payload)))
    if payload:
        connection.sendall(payload)


def send_json(connection: socket.socket, kind: MessageKind, value: object) -> None:
    send(connection, kind, json.dumps(value).encode())


def receive(read_into: Callable[[memoryview], int]) -> tuple[MessageKind, bytearray]:
    """Return the next message, or raise EOFError if the other side has gone."""

    def read(size: int) -> bytearray:
        unfilled = memoryview(buffer := bytearray(size))
        while unfilled:
            if not (count := read_into(unfilled)):
                raise EOFError
            unfilled = unfilled[count:]
        return buffer

    kind, size = _HEADER.unpack(read(_HEADER.size))
    return MessageKind(kind), read(size)
