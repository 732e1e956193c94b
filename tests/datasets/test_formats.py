"""Each format, told by its content: every upload here is named table.csv."""

import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.api import to_csv

TABLE = {
    "income": [1.234, None, 2.5],
    "zip": ["01234", "98765", None],
    "applied": ["2024-01-02", "2024-03-04", None],
    "owner": ["true", "false", "true"],
}
TYPED = TABLE | {"applied": [date(2024, 1, 2), date(2024, 3, 4), None], "owner": [True, False, True]}
ROWS = [list(TYPED), *zip(*TYPED.values(), strict=True)]
RECORDS = [dict(zip(TYPED, row, strict=True)) for row in ROWS[1:]]
CSV = "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in ROWS)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def zipped(*contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return file.getvalue()


FILES = {
    "gzip": gzip.compress(CSV.encode()),
    "zip": zipped(CSV),
    "UTF-16 in gzip": gzip.compress(CSV.encode("utf-16")),
    "UTF-16 with no mark": CSV.encode("utf-16-le"),
    "xlsx": workbook(Loans=ROWS),
    "xlsx with a cover and margins": workbook(
        Cover=[["Read me"]], Loans=[[], *([None, *row] for row in ROWS)]
    ),
    "xls": Path(__file__).with_name("loans.xls").read_bytes(),
    "Parquet": parquet(TYPED),
    "JSON Lines": "\n".join(json.dumps(record, default=str) for record in RECORDS),
    "a JSON array": json.dumps(RECORDS, default=str, indent=2),
}


@pytest.mark.parametrize("case", FILES)
def test_the_same_table(uploads, case):
    assert uploads.accepted(FILES[case])["values"] == TABLE


def test_choosing_a_sheet(uploads):
    content = workbook(Loans=ROWS, Rates=[["rate", "n"], [5, 1]])
    default = uploads.accepted(content)
    assert (default["read_as"]["sheet"], default["codes"]) == ("Loans", ["sheet", "codes"])
    for sheet in "rates", 2:
        assert uploads.accepted(content, sheet=sheet)["values"] == {"rate": [5], "n": [1]}
    assert "Did you mean 'Rates'?" in uploads.refused(content, sheet="Rate")


def test_a_workbook_with_errors_and_numbers_kept_as_text(uploads):
    dataset = uploads.accepted(workbook(Loans=[["a", "b"], [1.234, "0,5"], ["#DIV/0!", "1,5"], [2.345, "2"]]))
    assert dataset["values"] == {"a": [1.234, None, 2.345], "b": [0.5, 1.5, 2]}
    assert dataset["codes"] == ["spreadsheet_errors"]


def test_a_cover_sheet_is_passed_over(uploads):
    content = workbook(Cover=[["Author", "Risk"], ["Made", "today"]], Loans=[ROWS[0], *ROWS[1:] * 4])
    assert uploads.accepted(content)["read_as"]["sheet"] == "Loans"


def test_merged_cells_and_formulas_that_were_never_calculated(uploads):
    book, file = openpyxl.Workbook(), io.BytesIO()
    rows = [["region", "Loan", None], [None, "amount", "twice"], ["north", 5, "=C4*2"], [None, 7], [None, 9]]
    for row in [[], *rows]:
        book.active.append([None, *row])
    for cells in "B2:B3", "C2:D2", "B4:B5":
        book.active.merge_cells(cells)
    book.save(file)
    dataset = uploads.accepted(file.getvalue())
    assert dataset["values"] == {"region": ["north", "north", None], "amount": [5, 7, 9], "twice": [None] * 3}
    assert dataset["codes"][-1] == "empty_column"


@pytest.mark.parametrize("decimal", ".,")
def test_typed_numbers_keep_every_digit(uploads, decimal):
    numbers = [1.234, -0.125, 13.0, 12345678901.5, 123456789012345.0, 1e-7, 5e-324, 1.234e300, 0.1 + 0.2, 7]
    content = json.dumps([{"x": number} for number in numbers], indent=1)
    assert uploads.accepted(content, decimal=decimal)["values"]["x"] == numbers


def test_a_stray_cell_in_the_far_corner_of_a_sheet(uploads):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(file)
    assert "stray" in uploads.refused(file.getvalue(), 413)


def test_parquet_floats_can_be_categories(uploads):
    dataset = uploads.accepted(parquet({"band": [1e10, None, 2.5]}), types={"band": "categorical"})
    assert dataset["values"]["band"] == ["10000000000", None, "2.5"]


@pytest.mark.parametrize("options", [{}, {"missing_values": [-9], "types": {"band": "text", "day": "date"}}])
def test_parquet_integers_read_as_they_do_in_a_csv(uploads, options):
    columns = {
        "count": [3, None, -9],
        "band": [10, -9, 10**14],
        "opened": [20240131, 20231201, None],
        "day": [45306, None, 45400],
        "code": [10**15, 1, None],
    }
    typed, written = (uploads.accepted(save(columns), **options) for save in (parquet, to_csv))
    for part in ("values", "types", "codes"):
        assert typed[part] == written[part]


def test_parquet_types(uploads):
    columns = {
        "id": [1234567890123456789, None],
        "band": pa.array(["10", "20"]).dictionary_encode(),
        "amount": [Decimal("1.234"), Decimal("2.500")],
        "ratio": pa.array([0.5, float("nan")], pa.float32()),
        "at": [datetime(2024, 1, 2, 3, 4, tzinfo=UTC), None],
        "tags": [[1], [2, 3]],
        "photo": [b"\xff", None],
        "a.b": [None, None],
    }
    dataset = uploads.accepted(parquet(columns))
    assert dataset["values"] == {
        "id": ["1234567890123456789", None],
        "band": ["10", "20"],
        "amount": [1.234, 2.5],
        "ratio": [0.5, None],
        "at": ["2024-01-02T03:04:00", None],
        "a.b": [None, None],
    }
    assert "column_left_out" in dataset["codes"]


def test_json_records_may_differ_in_their_fields(uploads):
    values = uploads.accepted('{"a": 1}\n\n{"b": 12345678901234567890123, "a": "2"}\n')["values"]
    assert values == {"a": [1, 2], "b": [None, "12345678901234567890123"]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(uploads, encoding):
    content = ("town,n\n" + "Leeds,1\n" * 40_000 + "Besançon €,2\n").encode(encoding)
    assert uploads.accepted(content)["columns"][0]["top"][1]["value"] == "Besançon €"


def test_the_encoding_option(uploads):
    content = "town,n\nŁódź,1\n".encode("cp1250")
    assert uploads.accepted(content, encoding="windows-1250")["values"]["town"] == ["Łódź"]
    assert "`encoding`" in uploads.refused(content, encoding="utf-8")


REFUSALS = {
    "damaged": [
        FILES["gzip"][:-9],
        FILES["xlsx"][:-99],
        FILES["Parquet"][:-9],
        b"\xd0\xcf\x11\xe0" + bytes(600),
    ],
    "holds 2 files": [zipped(CSV, CSV)],
    "PDF": [b"%PDF-1.7\n"],
    "empty": [gzip.compress(b""), workbook(Empty=[])],
    "no data rows": [parquet({"a": pa.array([], pa.float64())}), b"{}"],
    "Line 2 is not valid JSON": [b'{"a": 1}\n{"a": }\n'],
    "Line 2 is not valid JSON (Expecting ','": [
        b'[{"a": 1},\n{"a": 2}\n{"a": 3}]',
        b'[{"a": 1},\n{"a": 2}',
        b'[\n{"a": 1}][]',
    ],
    "nested under 'data'": [b'{"count": 2, "data": [{"a": 1}, {"a": 2}]}'],
    "not a JSON object": [b"[[1, 2], [3, 4]]"],
    "nested too deeply": [b'{"a": ' + b"[" * 100_000],
    "line 2: 'inf'": [parquet({"a": [1.0, float("inf")]}), b'{"a": 1}\n{"a": Infinity}'],
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(uploads, cause):
    for content in REFUSALS[cause]:
        assert cause in uploads.refused(content)
