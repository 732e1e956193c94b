"""The tables that the upload benchmark generates, and the formats in which it saves them."""

import gzip
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from benchmarks import loan_book as lending


def loan_book(rows: int) -> pa.Table:
    """Return a table of amounts with some missing values, counts, categories and a date."""
    random = np.random.default_rng(0)
    columns = {f"amount_{n}": random.lognormal(9, 1, rows).round(2) for n in range(16)}
    for n in range(4):
        columns[f"amount_{n}"] = pa.array(columns[f"amount_{n}"], mask=random.random(rows) < 0.1)
    columns |= {f"count_{n}": random.poisson(5 * (n + 1), rows) for n in range(7)}
    columns |= {f"kind_{n}": _drawn([f"kind {k}" for k in range(3**n + 1)], rows, n) for n in range(6)}
    columns["applied"] = np.datetime64("2020-01-01") + random.integers(0, 1500, rows)
    return pa.table(columns)


def loans(rows: int) -> pa.Table:
    """Return the loans on which training is timed, with their 800 postal codes."""
    book = lending.loan_book(rows, 800)
    return pa.Table.from_pandas(book.astype({"issued": pd.ArrowDtype(pa.date32())}))


def applications(rows: int) -> pa.Table:
    """Return a narrow table of short cells: ids, dates, whole amounts, categories and 800 postal codes."""
    random = np.random.default_rng(0)

    def with_missing(values: np.ndarray) -> pa.Array:
        return pa.array(values, mask=random.random(rows) < 0.08)

    numbers = random.permutation(rows)
    return pa.table(
        {
            "loan_id": [f"LN-{number:08}" for number in numbers.tolist()],
            "customer_id": 1_000_000 + numbers * 4 // 5,
            "applied": np.datetime64("2020-01-01") + random.integers(0, 1500, rows),
            "first_credit": np.datetime64("1985-01-01") + random.integers(0, 12_000, rows),
            "amount": 25 * random.integers(40, 1600, rows),
            "term": _drawn(["36 months", "60 months"], rows, 1),
            "rate": random.uniform(5, 30, rows).round(2),
            "grade": _drawn(list("ABCDEFG"), rows, 2),
            "years_employed": with_missing(random.integers(0, 40, rows)),
            "home": _drawn(["RENT", "OWN", "MORTGAGE", ""], rows, 3),
            "income": with_missing(random.lognormal(11, 0.5, rows).round()),
            "purpose": _drawn([f"purpose {k}" for k in range(14)], rows, 4),
            "postal_code": _drawn([f"{k:03}xx" for k in range(100, 900)], rows, 5),
            "dti": with_missing(random.gamma(4, 4, rows).round(2)),
            "score": random.integers(600, 850, rows),
            "balance": random.lognormal(9, 1, rows).round(2),
            "defaulted": (random.random(rows) < 0.15).astype(np.int8),
        }
    )


def floats(rows: int, columns: int = 10) -> pa.Table:
    """Return a table of floats at full precision."""
    return pa.table({f"x{n}": np.random.default_rng(n).normal(size=rows) for n in range(columns)})


def categories(rows: int) -> pa.Table:
    return pa.table({f"x{n}": _drawn([f"kind {k}" for k in range(2 + n**3)], rows, n) for n in range(10)})


def dates(rows: int) -> pa.Table:
    days = pd.date_range("1990-01-01", "2025-01-01")
    styles = ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y", "%d.%m.%Y"]
    columns = {f"day_{n}": _drawn(list(days.strftime(style)), rows, n) for n, style in enumerate(styles)}
    moments = np.datetime64("2020-01-01T00:00:00") + np.random.default_rng(0).integers(0, 10**8, rows)
    return pa.table(columns | {"moment": moments})


def texts(rows: int) -> pa.Table:
    """Return a table of nearly unique texts: ids, names with accents, and amounts with a currency."""
    numbers = np.random.default_rng(0).permutation(rows).tolist()
    styles = {"id": "LN-{:09}", "name": "Zoë Müller {}", "amount": "${}.50"}
    return pa.table({name: list(map(style.format, numbers)) for name, style in styles.items()})


def employers(rows: int) -> pa.Table:
    """Return a column whose number of categories grows with its number of rows."""
    return pa.table({"employer": _drawn([f"Firm {n} Ltd" for n in range(rows // 3)], rows, 0)})


def _drawn(words: list[str], rows: int, seed: int) -> pa.Array:
    return pa.array(words).take(np.random.default_rng(seed).integers(0, len(words), rows))


def to_csv(table: pa.Table) -> bytes:
    file = io.BytesIO()
    arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(quoting_style="none", quoting_header="none"))
    return file.getvalue()


def _to_json(table: pa.Table, lines: bool) -> bytes:
    frame = table.to_pandas(date_as_object=False)
    return frame.to_json(orient="records", lines=lines, date_format="iso").encode()


def _to_excel(table: pa.Table) -> bytes:
    table.to_pandas().to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


class Format(NamedTuple):
    name: str
    save: Callable[[pa.Table], bytes]
    read: Callable[[Path], pd.DataFrame]
    """pandas' reader, with pyarrow for CSV. It is told the dialect, and the service is told nothing."""


_read_csv = partial(pd.read_csv, engine="pyarrow")
CSV = Format("CSV", to_csv, _read_csv)
DECIMAL_COMMAS = Format(
    "CSV with decimal commas",
    lambda table: to_csv(table).translate(bytes.maketrans(b",.", b";,")),
    partial(_read_csv, sep=";", decimal=","),
)
GZIP = Format(
    "gzipped CSV", lambda table: gzip.compress(to_csv(table), 1), partial(_read_csv, compression="gzip")
)
PARQUET = Format("Parquet", lambda table: table.to_pandas().to_parquet(), pd.read_parquet)
EXCEL = Format("xlsx", _to_excel, partial(pd.read_excel, engine="calamine"))
JSON_LINES = Format("JSON Lines", partial(_to_json, lines=True), partial(pd.read_json, lines=True))
JSON_ARRAY = Format("a JSON array", partial(_to_json, lines=False), pd.read_json)
