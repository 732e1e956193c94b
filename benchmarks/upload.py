"""Time an upload, from the request to the stored profile, beside `pandas.read_csv` at its defaults.

python -m benchmarks.upload [--rows 1000000] [--repeats 3] [--files clean floats ...]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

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


# How to write each file, and what pandas must be told to read it right.
FILES: dict[str, tuple[Callable[[int], pd.DataFrame], dict[str, str]]] = {
    "clean": (loan_book, {}),
    "floats": (floats, {}),
    "decimal_commas": (loan_book, {"sep": ";", "decimal": ","}),
}


def upload(client: httpx.Client, path: Path, rows: int) -> float:
    start = time.perf_counter()
    with path.open("rb") as file:
        dataset = client.post("/v1/datasets", files={"file": file}).raise_for_status().json()
    seconds = time.perf_counter() - start
    assert (dataset["rows"], len(dataset["columns"])) == (rows, COLUMNS)
    client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    return seconds


def read_with_pandas(path: Path, dialect: dict[str, str]) -> float:
    start = time.perf_counter()
    pd.read_csv(path, **dialect)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--files", nargs="+", choices=FILES, default=list(FILES))
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        server, path = Server(Path(scratch), "--no-worker"), Path(scratch, "table.csv")
        try:
            server.start()
            print(f"{'file':16}{'MB':>6}{'upload, s':>11}{'pandas, s':>11}{'ratio':>7}")
            for name in arguments.files:
                make, dialect = FILES[name]
                make(arguments.rows).to_csv(path, index=False, **dialect)
                turns = [
                    (upload(server.client, path, arguments.rows), read_with_pandas(path, dialect))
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
