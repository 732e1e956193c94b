"""Small files in each format, for the tests of the reader and of uploads."""

import gzip
import io
import json
import zipfile
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat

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


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def zipped(*contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return file.getvalue()


# Each of these holds TABLE.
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
    "wrapped JSON": json.dumps({"count": 3, "data": RECORDS, "links": {"next": None}}, default=str),
    "wrapped JSON on many lines": json.dumps({"tags": ["a"], "rows": RECORDS}, default=str, indent=2),
    "JSON with the names apart": json.dumps({"data": ROWS[1:], "columns": ROWS[0]}, default=str),
}


WRITERS = {
    "xpt 5": partial(pyreadstat.write_xport, file_format_version=5),
    "xpt 8": pyreadstat.write_xport,
    "Stata 10": partial(pyreadstat.write_dta, version=10),
    "Stata 15": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "compressed sav": partial(pyreadstat.write_sav, row_compress=True),
    "zsav": partial(pyreadstat.write_sav, compress=True),
}
# This was written with ReadStat, as pyreadstat writes no sas7bdat.
SAS_ZIP = Path(__file__).with_name("loans-sas.zip")
SAS = zipfile.Path(SAS_ZIP, "loans.sas7bdat").read_bytes()


def save_statistical(kind, columns, **options):
    """Return a SAS transport, Stata or SPSS file. `kind` is a key of WRITERS."""
    with NamedTemporaryFile() as file:
        WRITERS[kind](pd.DataFrame(columns), file.name, **options)
        return Path(file.name).read_bytes()


def summarise(dataset, rows):
    """Return the dataset with its `types` and `values` by column, and the `codes` of its notices."""
    types = {column["name"]: column["type"] for column in dataset["columns"]}
    values = {name: [row[name] for row in rows] for name in types}
    codes = [notice["code"] for notice in dataset["notices"]]
    return dataset | {"types": types, "values": values, "codes": codes}
