"""Time an upload, from the request to the stored profile, beside reading the file with pandas.

python -m benchmarks.upload [--rows 1000000] [--repeats 3] [--files clean floats ...]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import numpy as np
import pandas as pd

from tests.servers import Server

COLUMNS = 30


def loan_book(rows: int) -> pd.DataFrame:
    """Amounts with some blanks, counts, categories and a date."""
    rng = np.random.default_rng(0)
    columns = {f"amount_{n}": rng.lognormal(9, 1, rows).round(2) for n in range(16)}
    for n in range(4):
        columns[f"amount_{n}"][rng.random(rows) < 0.1] = np.nan
    columns |= {f"count_{n}": rng.poisson(5 * (n + 1), rows) for n in range(7)}
    columns |= {f"kind_{n}": rng.choice([f"kind {k}" for k in range(3**n + 1)], rows) for n in range(6)}
    columns["applied"] = np.datetime64("2020-01-01") + rng.integers(0, 1500, rows)
    return pd.DataFrame(columns)


def floats(rows: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, COLUMNS))).add_prefix("x")


class Format(NamedTuple):
    write: Callable[[pd.DataFrame, Path], None]
    read: Callable[[Path], pd.DataFrame]


def csv(**dialect: str) -> Format:
    """pandas is told the dialect. The service is not."""
    return Format(partial(pd.DataFrame.to_csv, index=False, **dialect), partial(pd.read_csv, **dialect))


JSON_LINES = Format(
    partial(pd.DataFrame.to_json, orient="records", lines=True, date_format="iso"),
    partial(pd.read_json, lines=True),
)
FILES = {
    "clean": (loan_book, csv()),
    "floats": (floats, csv()),
    "decimal_commas": (loan_book, csv(sep=";", decimal=",")),
    "gzip": (loan_book, csv(compression="gzip")),
    "parquet": (loan_book, Format(pd.DataFrame.to_parquet, pd.read_parquet)),
    "json_lines": (loan_book, JSON_LINES),
}


def upload(client: httpx.Client, path: Path, rows: int) -> float:
    start = time.perf_counter()
    with path.open("rb") as file:
        dataset = client.post("/v1/datasets", files={"file": file}).raise_for_status().json()
    seconds = time.perf_counter() - start
    assert (dataset["rows"], len(dataset["columns"])) == (rows, COLUMNS)
    client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    return seconds


def read_with_pandas(path: Path, file_format: Format) -> float:
    start = time.perf_counter()
    file_format.read(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--files", nargs="+", choices=FILES, default=["clean", "floats", "decimal_commas"])
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        server, path = Server(Path(scratch), "--no-worker"), Path(scratch, "table")
        try:
            server.start()
            print(f"{'file':16}{'MB':>6}{'upload, s':>11}{'pandas, s':>11}{'ratio':>7}")
            for name in arguments.files:
                make, file_format = FILES[name]
                file_format.write(make(arguments.rows), path)
                turns = [
                    (upload(server.client, path, arguments.rows), read_with_pandas(path, file_format))
                    for _ in range(arguments.repeats)
                ]
                ours, theirs = map(statistics.median, zip(*turns, strict=True))
                print(
                    f"{name:16}{path.stat().st_size / 1e6:6.0f}{ours:11.2f}{theirs:11.2f}{ours / theirs:7.2f}"
                )
        finally:
            server.kill()


if __name__ == "__main__":
    main()
