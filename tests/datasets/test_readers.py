"""Files are read in child processes, whose crashes, memory and time never reach the server."""

import gzip
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from types import SimpleNamespace

import psutil
import pytest

from app.datasets.readers import process
from app.datasets.readers.pool import ReaderPool
from app.datasets.readers.protocol import MessageKind, send_json
from app.errors import TooLarge
from app.infra.storage import Storage
from app.settings import Settings
from app.tabular.reading.options import Limits, ReadOptions
from tests.fork_server import ForkedProcess
from tests.servers import ROOT, wait_until

LOANS = b"income,home\n10,rent\n20,own\n"
SLOW = gzip.compress(b'{"income": 10, "home": "rent"}\n' * 30_000) * 100


def readers_of(server):
    """Return the server's readers. A forked one is no child of it, so each is found by its standard input."""
    pipes, readers = set(), []
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with suppress(OSError):
            if (target := descriptor.readlink()).name.startswith("pipe:"):
                pipes.add(target)
    for each in psutil.process_iter():
        with suppress(OSError):
            folder = Path(f"/proc/{each.pid}")
            if (folder / "fd/0").readlink() in pipes and (folder / "oom_score_adj").read_text() == "1000\n":
                readers.append(each)
    return readers


def upload(server, content):
    return server.client.post("/v1/datasets", files={"file": content})


def interrupt_reading(server, interrupt):
    """Return the answer to an upload, after calling `interrupt` with the process that is reading it."""
    assert upload(server, LOANS).status_code == 201
    (reader,) = readers_of(server)
    idle_seconds = reader.cpu_times().user
    with ThreadPoolExecutor(1) as background:
        response = background.submit(upload, server, SLOW)
        wait_until(lambda: reader.cpu_times().user > idle_seconds + 0.1)
        interrupt(reader)
        return response.result()


@pytest.fixture(scope="module")
def bounded(start_module_server):
    return start_module_server("--no-worker", max_read_memory="600MiB", worker_niceness=1)


@pytest.mark.parametrize(
    ("number", "status", "cause"),
    [
        (signal.SIGSEGV, 422, "crashed the program that reads it (Segmentation fault)"),
        (signal.SIGABRT, 422, "(Aborted)"),
        (signal.SIGKILL, 413, "ran out of memory"),
    ],
)
def test_a_crash_is_a_refusal(bounded, number, status, cause):
    response = interrupt_reading(bounded, lambda reader: reader.send_signal(number))
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    datasets = bounded.client.get("/v1/datasets").json()["items"]
    assert len(list(bounded.data_dir.glob("files/datasets/*"))) == len(datasets)
    assert upload(bounded, LOANS).status_code == 201


def test_a_file_past_the_memory_bound(bounded):
    response = upload(
        bounded, gzip.compress(b'[{"a": "' + b"x" * 2**20, 1) + gzip.compress(b"x" * 2**22) * 100
    )
    assert response.status_code == 413
    assert "over 600 MiB of memory. Send less, or raise LEAFPATH_MAX_READ_MEMORY" in response.json()["detail"]
    assert upload(bounded, LOANS).status_code == 201


def test_a_reader_is_kept_at_low_priority_and_replaced_if_it_dies_idle(bounded):
    assert upload(bounded, LOANS).status_code == 201
    (reader,) = readers_of(bounded)
    assert [upload(bounded, content).status_code for content in (b"a\n", LOANS)] == [422, 201]
    assert readers_of(bounded) == [reader]
    assert reader.nice() == max(1, os.nice(0))
    reader.kill()
    assert upload(bounded, LOANS).status_code == 201


def test_a_frozen_reader_is_given_up(start_server):
    server = start_server("--no-worker", max_read_seconds=0.3, worker_niceness=0)
    response = interrupt_reading(server, psutil.Process.suspend)
    assert (response.status_code, "LEAFPATH_MAX_READ_SECONDS" in response.text) == (413, True)
    assert upload(server, LOANS).status_code == 201


def test_a_reader_outlasts_a_signal_to_stop_but_not_its_server(start_server):
    server = start_server("--no-worker")
    assert upload(server, LOANS).status_code == 201
    (reader,) = readers_of(server)
    reader.terminate()  # as a service manager does to the whole group
    assert upload(server, LOANS).status_code == 201
    assert readers_of(server) == [reader]
    server.stop()
    wait_until(lambda: not reader.is_running() or reader.status() == psutil.STATUS_ZOMBIE, 10)


# A reader whose parser misbehaves as the file's first word says, holding the interpreter's lock if it loops.
FAULTY_READER = """
import re, runpy, time
from pathlib import Path
from app.datasets.readers import handler
from app.tabular.reading.columns import type_detection

read_file, table_blocks = handler.read_file, handler.table_blocks

def misbehave(file, *arguments):
    file.seek(0)
    word, _, path = file.readline().decode().strip().partition(",")
    if word == "loop":
        Path(path).touch()
        re.match("(a*)*b", "a" * 99)
    if word == "hold":
        held = b"x" * 300 * 2**20
        with open(path, "a") as starts:
            starts.write(".")
        while not Path(path).with_name("go").exists():
            time.sleep(0.01)
    return read_file(file, *arguments)

def blocks(table):
    yield from table_blocks(table)
    if "late" in table.column_names:
        raise MemoryError

def profile_slowly(name, *values, profile=type_detection.profile_column):
    end = time.process_time() + 0.02 * name.startswith("slow")
    while time.process_time() < end:
        pass
    return profile(name, *values)

type_detection.profile_column = profile_slowly
handler.read_file, handler.table_blocks = misbehave, blocks
runpy.run_module("app.datasets.readers", run_name="__main__")
"""


@pytest.fixture
def faulty_pool(monkeypatch, tmp_path, fork_server):
    (script := tmp_path / "reader.py").write_text(FAULTY_READER)
    pools = []

    def start(command, stdin, stdout, env, process_group):
        streams = [stdin, stdout, 2]
        return ForkedProcess(fork_server, [command[0], script, command[-1]], env, streams, process_group=0)

    def open_pool(**settings):
        pools.append(ReaderPool(Settings(worker_niceness=0, **settings)))
        return pools[-1]

    monkeypatch.setattr(process, "subprocess", SimpleNamespace(Popen=start))
    yield open_pool
    for pool in pools:
        pool.close()


def read(pool, header, store=list):
    with TemporaryFile() as file:
        file.write(f"{header}\n1{',2' * header.count(',')}\n".encode())
        return pool.read_typed(file, ReadOptions(), store)["rows"]


def test_an_endless_loop_is_a_refusal(faulty_pool, tmp_path):
    pool = faulty_pool(max_read_seconds=0.2)
    with pytest.raises(TooLarge, match="LEAFPATH_MAX_READ_SECONDS"):
        read(pool, f"loop,{tmp_path / 'looping'}")
    assert read(pool, "a,b") == 1


def test_a_slow_reading_that_makes_progress_goes_on(faulty_pool):
    assert read(faulty_pool(max_read_seconds=0.2), ",".join(f"slow{number}" for number in range(50))) == 1


def test_a_failure_within_the_table_stores_none_of_it(faulty_pool, tmp_path):
    storage = Storage(Settings(data_dir=tmp_path))
    with pytest.raises(TooLarge, match="ran out of memory"):
        read(faulty_pool(), "late,b", lambda blocks: storage.put("table", blocks))
    assert not (tmp_path / "files/table").exists()


def test_files_that_fit_only_alone_take_turns(faulty_pool, tmp_path):
    pool, first, second = faulty_pool(max_read_memory="750MiB"), tmp_path / "first", tmp_path / "second"
    with ThreadPoolExecutor(2) as background:
        readings = [background.submit(read, pool, f"hold,{first}")]
        wait_until(first.exists)
        readings.append(background.submit(read, pool, f"hold,{second}"))
        try:
            wait_until(lambda: pool._idle, 20)  # the spare that replaces the second file's reader
        finally:
            (tmp_path / "go").touch()
        assert [reading.result() for reading in readings] == [1, 1]
    assert first.read_text() == "."


def test_a_looping_reader_dies_with_its_server(tmp_path):
    (script := tmp_path / "reader.py").write_text(FAULTY_READER)
    (file := tmp_path / "file").write_text(f"loop,{tmp_path / 'looping'}\n")
    ours, theirs = socket.socketpair()
    with (
        ours,
        theirs,
        file.open() as content,
        subprocess.Popen(
            [sys.executable, script, "0"],
            stdin=subprocess.PIPE,
            stdout=theirs,
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        ) as reader,
    ):
        try:
            socket.send_fds(ours, [b"."], [content.fileno()])
            send_json(
                ours,
                MessageKind.REQUEST,
                {"options": {}, "limits": asdict(Limits(1, 1, 1, 1)), "as_written": None},
            )
            wait_until((tmp_path / "looping").exists)
            reader.stdin.close()  # this is all that the death of its server does to it
            assert reader.wait(10) == signal.SIGIO
        finally:
            reader.kill()
