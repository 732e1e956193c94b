"""Result files keep their values, and a spreadsheet runs none of them as a formula."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq

from app.tabular.writer import write_result

TEXTS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", " =1", "-5", "-", 'a, "b"\nc', None]
TABLE = pa.table({"=name": TEXTS, "kind": pa.array(TEXTS).dictionary_encode(), "n": [-1.5] * len(TEXTS)})
CHUNKS = [TABLE.slice(0, 3), TABLE.slice(3)]


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers(tmp_path):
    assert write_result(CHUNKS, tmp_path / "result", "csv") == len(TEXTS)
    with (tmp_path / "result").open(newline="") as file:
        header, *rows = csv.reader(file)
    safe = ["'=1+1", "'+SUM(A1)", "'-2+3", "'@cmd", "'\t=1", "' =1", "-5", "-", 'a, "b"\nc', ""]
    assert header == ["'=name", "kind", "n"]
    assert rows == [[text, text, "-1.5"] for text in safe]


def test_parquet_keeps_every_value(tmp_path):
    write_result(CHUNKS, tmp_path / "result", "parquet")
    assert pq.read_table(tmp_path / "result").to_pydict() == TABLE.to_pydict()
