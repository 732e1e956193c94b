"""Time an upload, from the request to the stored profile, beside pandas reading the same file."""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import pyarrow as pa

from benchmarks.features import files
from benchmarks.features.timing import LatencyProbe, Timed, growth_row
from benchmarks.harness import OURS, Options, Row, running_server, seconds, take_turns
from tests.api import Api
from tests.servers import Server


class File(NamedTuple):
    holds: str
    make: Callable[[int], pa.Table]
    saved_as: files.Format
    usual_size: int = 100_000


FILES = {
    "csv": File("a loan book", files.loan_book, files.CSV),
    "loans": File("loans with postal codes", files.loans, files.CSV, 60_000),
    "applications": File("applications with ids", files.applications, files.CSV, 60_000),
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
_CSV_TARGET = 0.334  # at most three times pandas' time
_LARGE_FILES = {"csv": 5_000_000, "loans": 10_000_000, "parquet": 5_000_000}  # their rows, 1 GB as CSV
_COPIES = 10


def run(options: Options) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "table")
        if cases := [case for case in FILES if options.wants(case) or options.wants("uploads")]:
            with running_server() as server:
                for case in cases:
                    yield from _time_file(server, case, path, options.repeats)
        if options.wants("memory"):
            for case, rows in _LARGE_FILES.items():
                yield _memory(FILES[case], rows, path)


def _time_file(server: Server, case: str, path: Path, repeats: int) -> Iterator[Row]:
    file = FILES[case]

    def at_size(size: int) -> Timed:
        data = _save(table := file.make(size), file.saved_as, path)
        turns = {
            OURS: partial(_upload, server, path, table.shape),
            "pandas": partial(seconds, partial(file.saved_as.read, path)),
        }
        take_turns(turns, 1)  # a warm-up
        return Timed(data, take_turns(turns, repeats))

    work = f"Upload {file.holds} as {file.saved_as.name}"
    row = growth_row(work, at_size(file.usual_size), at_size(10 * file.usual_size))
    yield row._replace(
        target=_CSV_TARGET if "CSV" in file.saved_as.name else None,
        notes=f"{row.figures[OURS] / row.figures['pandas']:.1f} times as long; {row.notes}",
    )
    if case in _MAY_STALL:
        yield LatencyProbe(server).row(work, row.data, partial(_upload, server, path))


def _save(table: pa.Table, saved_as: files.Format, path: Path, copies: int = 1) -> str:
    """Save the table's rows, `copies` times over, and describe the file."""
    if saved_as is files.CSV:  # repeating the text is far quicker than writing it again
        header, line_end, body = saved_as.save(table).partition(b"\n")
        with path.open("wb") as file:
            file.writelines([header, line_end, *[body] * copies])
    else:
        path.write_bytes(saved_as.save(pa.concat_tables([table] * copies)))
    return f"{table.num_rows * copies:,} x {table.num_columns:,} ({path.stat().st_size / 1e6:,.1f} MB)"


def _upload(server: Server, path: Path, shape: tuple[int, int] | None = None) -> float:
    """Upload the file, and return the seconds that this took. The dataset is then deleted."""
    start = time.perf_counter()
    with path.open("rb") as file:
        dataset = server.client.post("/v1/datasets", files={"file": file}).raise_for_status().json()
    duration = time.perf_counter() - start
    assert shape in (None, (dataset["rows"], len(dataset["columns"])))
    server.client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    return duration


def _memory(file: File, rows: int, path: Path) -> Row:
    data = _save(file.make(rows // _COPIES), file.saved_as, path, _COPIES)
    with running_server("--no-worker") as server:
        Api(server.client).upload({"a": [1, 2]})  # waits for the reader to start
        idle = _resident_mib(server, "VmRSS")
        duration = _upload(server, path)
        rise = _resident_mib(server, "VmHWM") - idle
    share = rise * 2**20 / path.stat().st_size
    notes = (
        f"{share:.2f} times the file, above the {idle:,.0f} MiB of the idle API and reader; {duration:.1f} s"
    )
    work = f"Peak memory of an upload of {file.holds} as {file.saved_as.name}"
    return Row(work, data, {OURS: rise}, unit="MiB", notes=notes)


def _resident_mib(server: Server, field: str) -> float:
    """Return the resident memory (VmRSS), or its peak (VmHWM), summed over the API and its readers.

    Both count the pages of mapped files. Neither counts the system's cache of files that are not mapped.
    """
    api = psutil.Process(server.process.pid)
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in (api, *api.children()))
    return sum(int(re.findall(rf"{field}:\s*(\d+)", status)[0]) for status in statuses) / 1024
