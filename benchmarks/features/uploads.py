"""Time an upload, from the request to the stored profile, beside pandas reading the same file."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import pyarrow as pa

from benchmarks.features import files
from benchmarks.features.timing import LatencyProbe, Timed, growth_row, timed
from benchmarks.harness import OURS, Options, Row, running_server
from tests.api import Api
from tests.servers import Server


class File(NamedTuple):
    holds: str
    make: Callable[[int], pa.Table]
    saved_as: files.Format
    usual_size: int = 100_000
    target: float | None = None


FILES = {
    "csv": File("a loan book", files.loan_book, files.CSV, target=0.67),
    "floats": File("floats", files.floats, files.CSV),
    "categories": File("categories", files.categories, files.CSV),
    "employers": File("a category for every third row", files.employers, files.CSV),
    "dates": File("dates", files.dates, files.CSV),
    "texts": File("ids, names and dollars", files.texts, files.CSV),
    "wide": File("many columns", partial(files.floats, 2_000), files.CSV, 300),
    "decimal_commas": File("a loan book", files.loan_book, files.DECIMAL_COMMAS),
    "gzip": File("a loan book", files.loan_book, files.GZIP),
    "parquet": File("a loan book", files.loan_book, files.PARQUET),
    "excel": File("a loan book", files.loan_book, files.EXCEL, 2_000),
    "json_lines": File("a loan book", files.loan_book, files.JSON_LINES, 20_000),
    "json_array": File("a loan book", files.loan_book, files.JSON_ARRAY, 20_000),
}
_MAY_STALL = ("csv", "texts", "parquet", "excel", "json_lines")


def run(options: Options) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "table")
        if cases := list(filter(options.wants, FILES)):
            with running_server() as server:
                for case in cases:
                    yield from _time_file(server, case, path, options.repeats)
        if options.wants("memory"):
            for saved_as in files.CSV, files.PARQUET:
                yield _memory(saved_as, path)


def _time_file(server: Server, case: str, path: Path, repeats: int) -> Iterator[Row]:
    file = FILES[case]

    def at_size(size: int) -> Timed:
        data = _save(table := file.make(size), file.saved_as, path)
        peers = {"pandas": partial(file.saved_as.read, path)}
        return timed(data, partial(_upload, server, path, table.shape), repeats, peers)

    work = f"Upload {file.holds} as {file.saved_as.name}"
    row = growth_row(work, at_size(file.usual_size), at_size(10 * file.usual_size))
    yield row._replace(target=file.target)
    if case in _MAY_STALL:
        yield LatencyProbe(server).row(work, row.data, partial(_upload, server, path))


def _save(table: pa.Table, saved_as: files.Format, path: Path) -> str:
    size = path.write_bytes(saved_as.save(table))
    return f"{table.num_rows:,} x {table.num_columns:,} ({size / 1e6:,.1f} MB)"


def _upload(server: Server, path: Path, shape: tuple[int, int] | None = None) -> None:
    with path.open("rb") as file:
        dataset = server.client.post("/v1/datasets", files={"file": file}).raise_for_status().json()
    assert shape in (None, (dataset["rows"], len(dataset["columns"])))


def _memory(saved_as: files.Format, path: Path) -> Row:
    def rise(rows: int) -> tuple[str, float]:
        data = _save(files.loan_book(rows), saved_as, path)
        with running_server("--no-worker") as server:
            Api(server.client).upload({"a": [1, 2]})  # waits for the reader to start
            before = _peak_mib(server)
            _upload(server, path)
            return data, _peak_mib(server) - before

    (usual_data, usual), (data, tenfold) = rise(500_000), rise(5_000_000)
    notes = f"{usual:,.0f} MiB at {usual_data}; grows {tenfold / usual:.1f} times"
    return Row(f"Peak memory of an upload as {saved_as.name}", data, {OURS: tenfold}, unit="MiB", notes=notes)


def _peak_mib(server: Server) -> float:
    """Return the peaks of the API and its reader. They count mapped pages, which the system can take back."""
    api = psutil.Process(server.process.pid)
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in (api, *api.children()))
    return sum(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses) / (1024)
