"""Random tables, saved in random dialects, come back; random damage is read or refused, never a crash."""

import csv
import gzip
import io
import json
import random
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from app.errors import Problem
from app.tabular.table import read_rows, table_blocks

LIMITS = {"max_unpacked_size": 10**7, "max_columns": 1000, "max_cells": 10**6, "max_cell_size": 10**5}
WORDS = [
    "rent",
    "own",
    "Müller",
    "a, b",
    "x;y",
    'the "best"',
    "tab\there",
    "two\nlines",
    "None",
    "=1+1",
    "p|q",
]
DATE_STYLES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]


def amounts(rng, rows, marks):
    values = [rng.randint(-(10**8), 10**8) / 100 for _ in range(rows)]
    style = rng.choice(["{:.2f}", "{:,.2f}", "{:,.2f} €", "${:,.2f}", "{:.2f}%", "{:.10E}"])
    return values, [style.format(value).translate(str.maketrans(".,", marks)) for value in values]


def counts(rng, rows, marks):
    values = [rng.randint(0, 999) for _ in range(rows)]
    return values, [rng.choice(["{}", " {} "]).format(value) for value in values]


def dates(rng, rows, marks):
    days = [
        date(2024, 1, 31),
        *(date(1990, 1, 1) + timedelta(rng.randint(0, 15_000)) for _ in range(rows - 1)),
    ]
    style = rng.choice(DATE_STYLES)
    return [day.isoformat() for day in days], [day.strftime(style) for day in days]


def words(rng, rows, marks):
    values = rng.choices(rng.sample(WORDS, 3), k=rows)
    return values, list(values)


def postal_codes(rng, rows, marks):
    values = ["01234", *(f"{rng.randint(1, 99_999):05}" for _ in range(rows - 1))]
    return values, list(values)


def random_table(rng):
    """Return the expected values by column, and the rows of cells in which they are written."""
    rows, marks = rng.randint(3, 40), rng.choice([".,", ",.", ", ", ".'"])
    kinds = [amounts, *rng.choices([amounts, counts, dates, words, postal_codes], k=rng.randint(1, 6))]
    rng.shuffle(kinds)
    table, columns = {}, []
    for position, kind in enumerate(kinds):
        values, cells = kind(rng, rows, marks)
        if position and rng.random() < 0.4:
            for row in rng.sample(range(1, rows), rows // 3):
                values[row], cells[row] = None, rng.choice(["", "NA", "n/a", "#N/A"])
        table[rng.choice(["{} {}", "{}_{}", "{}, {}"]).format(kind.__name__, position)] = values
        columns.append(cells)
    return table, [list(table), *map(list, zip(*columns, strict=True))]


def save_as_csv(rng, rows):
    title = rng.choice([[], [], [["Loan book"], []], [["# Exported 2024-01-31"]]])
    if rng.random() < 0.3:
        rows.insert(rng.randint(1, len(rows)), [])
    if rng.random() < 0.3:
        width = len(rows[0]) + rng.randint(0, 1)
        rows, title = ([[*row, *[""] * width][:width] for row in part] for part in (rows, title))
    text = io.StringIO()
    line_end = rng.choice(["\n", "\r\n", "\r"])
    # With old Mac line ends, the csv module would leave a cell's own line break unquoted.
    quoting = csv.QUOTE_ALL if line_end == "\r" else rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=line_end)
    writer.writerows(title + rows)
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content) if rng.random() < 0.2 else content


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_come_back(files, seed):
    rng = random.Random(seed)
    for _ in range(75):
        expected, rows = random_table(rng)
        content = save_as_csv(rng, rows)
        assert files.values(content, limits=LIMITS) == expected, content


def save_in_any_format(rng, table, rows):
    file, kind = io.BytesIO(), rng.choice(["csv"] * 5 + ["parquet", "json", "xlsx"])
    if kind == "csv":
        return save_as_csv(rng, rows)
    if kind == "json":
        return "\n".join(map(json.dumps, pa.table(table).to_pylist())).encode()
    if kind == "parquet":
        pq.write_table(pa.table(table), file, compression="none")
    else:
        book = Workbook()
        for row in rows:
            book.active.append(row)
        book.save(file)
    return file.getvalue()


def damage(rng, content):
    pieces = [
        b'"',
        b",",
        b";",
        b"\n",
        b"\r",
        b"\0",
        b"\xff",
        b"1e999",
        b"Total",
        b"{",
        b"\\ud800",
        b"-",
        b"0",
        b" ",
    ]
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, min(len(content), rng.choice([80, 10**6])))
        end = start + rng.choice([0, 1, 1, 30, len(content)])
        content = content[:start] + rng.choice([b"", rng.randbytes(1), *pieces]) + content[end:]
    return content


@pytest.mark.parametrize("seed", range(4))
def test_damaged_files_are_read_or_refused(files, seed):
    rng, refusals = random.Random(seed), 0
    for _ in range(150):
        try:
            reading = files.read(damage(rng, save_in_any_format(rng, *random_table(rng))), limits=LIMITS)
        except Problem as problem:
            assert problem.status in (413, 422)
            assert problem.detail.encode()
            refusals += 1
        else:
            stored = io.BytesIO(b"".join(table_blocks(reading.table)))
            assert len(read_rows(stored, 0, 1000)) == reading.table.num_rows > 0
            json.dumps([column.model_dump() for column in reading.columns], allow_nan=False)
    assert 0 < refusals < 150
