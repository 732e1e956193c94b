"""Each format is detected from its content and read, or is refused by name."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from app.tabular.reading.formats.short_floats import widen_floats
from tests.api import to_csv
from tests.tabular.reading.samples import CSV, FILES, ROWS, TABLE, parquet, workbook, zipped


def archive(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as parts:
        for name in names:
            parts.writestr(name, "application/vnd.oasis.opendocument.text")
    return file.getvalue()


@pytest.mark.parametrize("case", FILES)
def test_the_same_table(files, case):
    assert files.accepted(FILES[case])["values"] == TABLE


def test_choosing_a_sheet(files):
    content = workbook(Loans=ROWS, Rates=[["rate", "n"], [5, 1]])
    default = files.accepted(content)
    assert (default["read_as"]["sheet"], default["codes"]) == ("Loans", ["sheet", "codes"])
    for sheet in "rates", 2:
        assert files.accepted(content, sheet=sheet)["values"] == {"rate": [5], "n": [1]}
    assert "Did you mean 'Rates'?" in files.refused(content, sheet="Rate")


def test_a_workbook_with_errors_and_numbers_kept_as_text(files):
    dataset = files.accepted(workbook(Loans=[["a", "b"], [1.234, "0,5"], ["#DIV/0!", "1,5"], [2.345, "2"]]))
    assert dataset["values"] == {"a": [1.234, None, 2.345], "b": [0.5, 1.5, 2]}
    assert dataset["codes"] == ["spreadsheet_errors"]


def test_a_cover_sheet_is_passed_over(files):
    content = workbook(Cover=[["Author", "Risk"], ["Made", "today"]], Loans=[ROWS[0], *ROWS[1:] * 4])
    assert files.accepted(content)["read_as"]["sheet"] == "Loans"


def test_merged_cells_and_formulas_that_were_never_calculated(files):
    book, file = openpyxl.Workbook(), io.BytesIO()
    rows = [["region", "Loan", None], [None, "amount", "twice"], ["north", 5, "=C4*2"], [None, 7], [None, 9]]
    for row in [[], *rows]:
        book.active.append([None, *row])
    for cells in "B2:B3", "C2:D2", "B4:B5":
        book.active.merge_cells(cells)
    book.save(file)
    dataset = files.accepted(file.getvalue())
    assert dataset["values"] == {"region": ["north", "north", None], "amount": [5, 7, 9], "twice": [None] * 3}
    assert dataset["codes"][-1] == "empty_column"


@pytest.mark.parametrize("decimal", ".,")
def test_typed_numbers_keep_every_digit(files, decimal):
    numbers = [1.234, -0.125, 13.0, 12345678901.5, 123456789012345.0, 1e-7, 5e-324, 1.234e300, 0.1 + 0.2, 7]
    content = json.dumps([{"x": number} for number in numbers], indent=1)
    assert files.accepted(content, decimal=decimal)["values"]["x"] == numbers


def test_parquet_floats_can_be_categories(files):
    dataset = files.accepted(parquet({"band": [1e10, None, 2.5]}), types={"band": "categorical"})
    assert dataset["values"]["band"] == ["10000000000", None, "2.5"]


@pytest.mark.parametrize("options", [{}, {"missing_values": [-9], "types": {"band": "text", "day": "date"}}])
def test_parquet_integers_read_as_they_do_in_a_csv(files, options):
    columns = {
        "count": [3, None, -9],
        "band": [10, -9, 10**14],
        "opened": [20240131, 20231201, None],
        "day": [45306, None, 45400],
        "code": [10**15, 1, None],
    }
    typed, written = (files.accepted(save(columns), **options) for save in (parquet, to_csv))
    for part in ("values", "types", "codes"):
        assert typed[part] == written[part]


def test_parquet_types(files):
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
    dataset = files.accepted(parquet(columns))
    assert dataset["values"] == {
        "id": ["1234567890123456789", None],
        "band": ["10", "20"],
        "amount": [1.234, 2.5],
        "ratio": [0.5, None],
        "at": ["2024-01-02T03:04:00", None],
        "a.b": [None, None],
    }
    assert "column_left_out" in dataset["codes"]


@pytest.mark.parametrize(("kind", "code"), [(pa.float32(), -999.9), (pa.float16(), -9.9)])
def test_short_floats_mean_the_decimals_that_they_print_as(files, kind, code):
    content = parquet({"ratio": pa.array([0.35, code, None, 0.1], kind)})
    assert files.values(content, missing_values=[code]) == {"ratio": [0.35, None, None, 0.1]}


def test_widening_float32_agrees_with_printing_it():
    random = np.random.default_rng(0)
    any_bits = random.integers(2**32, size=100_000, dtype=np.uint32).view(np.float32)
    powers = np.concatenate([2.0 ** np.arange(-60, 60), 10.0 ** np.arange(-20, 20), [0, np.inf]])
    amounts = random.normal(0, 1e4, 50_000).round(2)
    narrow = np.concatenate([any_bits, powers.astype(np.float32), amounts.astype(np.float32)])
    wide = widen_floats(pa.chunked_array([narrow])).to_numpy()
    np.testing.assert_array_equal(wide, narrow.astype(str).astype(np.float64))


def test_int96_timestamps_reach_any_year(files):
    moments = pa.array([datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 2)], pa.timestamp("ms"))
    content = parquet({"until": moments}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert files.values(content) == {"until": ["9999-12-31", "0001-01-01", "2024-01-02"]}


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_durations_and_times_do_not_depend_on_their_unit(files, unit):
    columns = {
        "late": pa.array([timedelta(days=400), timedelta(seconds=1.5), None], pa.duration(unit)),
        "at": pa.array(
            [time(9, 30), time(0, 0, 10, 250_000), None], (pa.time32, pa.time64)[unit != "ms"](unit)
        ),
    }
    expected = {"late": [400 * 86_400, 1.5, None], "at": ["09:30:00", "00:00:10.25", None]}
    assert files.values(parquet(columns)) == expected


def test_a_workbook_gives_durations_in_seconds(files):
    content = workbook(Loans=[["late", "n"], [timedelta(hours=30), 1], [timedelta(minutes=1), 2]])
    assert files.values(content)["late"] == [108_000, 60]


def test_pandas_periods_are_dates(files):
    content = pd.DataFrame({"month": pd.PeriodIndex(["2019-03", None, "1969-12"], freq="M")}).to_parquet()
    assert files.values(content) == {"month": ["2019-03-01", None, "1969-12-01"]}


FIELDS = [f"field_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
DATA = [FIELDS, *([row * column for column in range(26)] for row in range(15))]
FRONT_SHEETS = {
    "Sheet1": [["No", "Field", "Length"], *([number, name, 8] for number, name in enumerate(FIELDS))],
    "Sheet2": [["Topic", "Text"], *([f"Part {n}", f"What part {n} is about"] for n in range(12))],
    "Read me": [["Version", "Rows"], *([number, 100 * number] for number in range(30))],
}


@pytest.mark.parametrize("name", FRONT_SHEETS)
def test_a_sheet_that_describes_the_data_is_passed_over(files, name):
    for sheets in {name: FRONT_SHEETS[name], "Loans": DATA}, {"Loans": DATA, name: FRONT_SHEETS[name]}:
        assert files.read(workbook(**sheets)).read_as.sheet == "Loans"


def test_of_two_tables_the_first_is_read_unless_it_is_a_short_summary(files):
    payments = [["loan", "paid"], *([number, 5] for number in range(700))]
    for rows, sheet in (60, "First"), (12, "Payments"):
        first = [["loan", "amount"], *([number, 9] for number in range(rows))]
        assert files.read(workbook(First=first, Payments=payments)).read_as.sheet == sheet


def test_json_records_may_differ_in_their_fields(files):
    values = files.accepted('{"a": 1}\n\n{"b": 12345678901234567890123, "a": "2"}\n')["values"]
    assert values == {"a": [1, 2], "b": [None, "12345678901234567890123"]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(files, encoding):
    content = ("town,n\n" + "Leeds,1\n" * 40_000 + "Besançon €,2\n").encode(encoding)
    assert files.accepted(content)["columns"][0]["top"][1]["value"] == "Besançon €"


def test_the_encoding_option(files):
    content = "town,n\nŁódź,1\n".encode("cp1250")
    assert files.accepted(content, encoding="windows-1250")["values"]["town"] == ["Łódź"]
    assert "`encoding`" in files.refused(content, encoding="utf-8")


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
    "no data rows": [parquet({"a": pa.array([], pa.float64())}), b"{}", b"[]"],
    "Line 2 is not valid JSON": [b'{"a": 1}\n{"a": }\n'],
    "Line 2 is not valid JSON (Expecting ','": [
        b'[{"a": 1},\n{"a": 2}\n{"a": 3}]',
        b'[{"a": 1},\n{"a": 2}',
        b'[\n{"a": 1}][]',
    ],
    "nested under 'a'": [b'{"a": [1, 2], "b": [3, 4]}', b'{\n"a": {"0": 1}\n}'],
    "several arrays of rows: 'loans', 'rates'": [b'{"loans": [{"a": 1}], "rates": [{"b": 2}]}'],
    "not a JSON object": [b"[[1, 2], [3, 4]]", b"[1, 2, 3]", b'[\n"a",\n"b"\n]\n', b'{"data": [[1, 2]]}'],
    "half a character": [rb'{"a": "\ud800"}'],
    "lists, records or bytes": [parquet({"a": [[1], [2]]})],
    "Word document": [
        archive("word/document.xml", "a.xml"),
        b"\xd0\xcf\x11\xe0" + "WordDocument".encode("utf-16"),
    ],
    "PowerPoint": [archive("ppt/presentation.xml", "a.xml")],
    "OpenDocument text": [archive("mimetype", "content.xml")],
    "archive inside an archive": [gzip.compress(FILES["zip"]), zipped(FILES["gzip"])],
    "ARFF": [b"% A remark, and more\n" * 200 + b"\n@RELATION loans\n@attribute a numeric\n@data\n1\n"],
    "R data": [gzip.compress(b"RDX3\nX\n\0\0\0\3"), gzip.compress(b"X\n\0\0\0\3\0\4")],
    "Feather": [b"ARROW1\0\0"],
    "SQLite": [b"SQLite format 3\0"],
    "SQL script": [b"-- dump\nCREATE TABLE loans (\n a int,\n b int\n);\n"],
    "XML": ['<?xml version="1.0"?>\n<rows/>'.encode("utf-16"), b"<rows>\n<row a='1'/>\n</rows>"],
    "binary data": [np.random.default_rng(size).bytes(size) for size in (100, 3000, 200_000)],
    "prose": [
        "Dear Ann,\n\nHere are the loans that you asked for, at last.\nThey run from May, or so, to June.\n",
        "These are the loans of last year.\nEach of them was paid out in full\n" * 30,
        "It is one line, and no more than that.",
    ],
    "nested too deeply": [b'{"a": ' + b"[" * 100_000],
    "line 2: 'inf'": [parquet({"a": [1.0, float("inf")]}), b'{"a": 1}\n{"a": Infinity}'],
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(files, cause):
    for content in REFUSALS[cause]:
        assert cause in files.refused(content)


def test_binary_data_is_refused_in_any_encoding(files):
    assert "binary data" in files.refused(np.random.default_rng(0).bytes(3000), encoding="latin-1")


@pytest.mark.parametrize(
    "content",
    [
        "remark\n" + "The loan was paid out in full.\n" * 3,
        "remark, grade\n" + "The loan was paid out in full, a\n" * 3,
        "remark,grade\n" + '"The loan was paid, and in full at that.",a\n' * 3,
        "[1],[2]\n" + "5,6\n" * 3,
    ],
)
def test_a_table_is_not_mistaken_for_another_format(files, content):
    assert files.read(content, header_row=1).table.num_rows == 3


def test_ragged_rows_is_advised_only_where_it_helps(files):
    short = "a,b,c\n1,2,3\n4\n" + "5,6,7\n" * 5
    assert "`ragged_rows`" in files.refused(short)
    assert files.read(short, ragged_rows=True).table.num_rows == 7
    assert "`ragged_rows`" not in files.refused(short + "1,2,3,4\n")
