"""The main loop of a reader process, which reads one file after another for its server."""

import gc
import json
import logging
import os
import socket
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
from pydantic_core import to_jsonable_python

from app.datasets.readers.protocol import MessageKind, receive, send, send_json
from app.errors import Problem
from app.infra.memory import limit_arrow_threads, release_memory, share_heaps
from app.tabular.reading.content import releasing_pages
from app.tabular.reading.options import Limits, ReadOptions
from app.tabular.reading.reader import read_as_written, read_file
from app.tabular.table import table_blocks

_PROGRESS_SECONDS = 0.05

log = logging.getLogger(__name__)


def serve(connection: socket.socket) -> None:
    """Answer requests until the server closes the connection, which raises EOFError."""
    limit_arrow_threads()
    warnings.simplefilter("ignore")  # a library's warning may quote a cell
    share_heaps()
    _warm_up()
    while True:
        _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
        request = json.loads(receive(connection.recv_into)[1])
        send(connection, MessageKind.ACCEPTED)
        kind, outcome = MessageKind.END, {}
        try:
            with os.fdopen(descriptors[0], "rb") as file, releasing_pages():
                _handle_request(connection, file, request)
        except ConnectionError:
            raise
        except Exception as error:
            kind, outcome = MessageKind.FAILURE, _describe_failure(error)
        # A damaged file can corrupt ReadStat's memory without a crash, so no other file may follow it.
        send_json(connection, kind, outcome | {"is_reusable": "pyreadstat" not in sys.modules})
        gc.collect()
        release_memory()


def _warm_up() -> None:
    """Load what the libraries load on first use, so that the first upload does not wait for it."""
    with TemporaryFile() as file:
        file.write(b"amount,home,applied\n1.5,rent,2024-01-31\n,own,2024-02-01\n")
        list(table_blocks(read_file(file, ReadOptions(), Limits(*[sys.maxsize] * 4)).table))
    gc.freeze()


def _handle_request(connection: socket.socket, file: IO[bytes], request: dict[str, Any]) -> None:
    """Read the file, and send its summary and then its table."""
    options, limits = ReadOptions.model_construct(**request["options"]), Limits(**request["limits"])
    blocks: Iterable[bytes | memoryview]
    if (wanted := request["as_written"]) is None:
        reading = read_file(file, options, limits, _progress_reporter(connection))
        summary = {"read_as": reading.read_as, "notices": reading.notices, "columns": reading.columns}
        table, blocks = reading.table, table_blocks(reading.table)
    else:
        table = read_as_written(file, options, limits, wanted)
        summary = {"names": table.column_names}
        blocks = [_ipc_stream(table.select([name for name in table.column_names if name in wanted]))]
    send_json(connection, MessageKind.SUMMARY, to_jsonable_python(summary | {"rows": table.num_rows}))
    for block in blocks:
        send(connection, MessageKind.BLOCK, block)


def _progress_reporter(connection: socket.socket) -> Callable[[], None]:
    """Return a function that shows the server that the reading is not stuck, without waking it too often."""
    due = time.monotonic() + _PROGRESS_SECONDS

    def report() -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _PROGRESS_SECONDS
            send(connection, MessageKind.PROGRESS)

    return report


def _ipc_stream(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue())


def _describe_failure(error: Exception) -> dict[str, Any]:
    """Return what the server needs to raise an error of the same kind."""
    if isinstance(error, Problem):
        return {"status": error.status, "detail": error.detail, "errors": list(map(asdict, error.errors))}
    if isinstance(error, MemoryError):
        return {"is_out_of_memory": True}
    log.error("Reading a file failed", exc_info=error)
    return {"errno": getattr(error, "errno", None)}
