"""SAS, Stata and SPSS files are read with their dates, value labels and missing codes."""

import io
import struct
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from app.tabular.reading.formats.short_floats import restore_truncated
from tests.tabular.reading.samples import SAS, SAS_ZIP, WRITERS, save_statistical

LOANS = {
    "income": [1.234, None, 2.5],
    "zip": ["01234", "98765", ""],
    "applied": [date(2024, 1, 2), None, date(1959, 3, 4)],
}


def stata(columns, **options):
    file = io.BytesIO()
    pd.DataFrame(columns).to_stata(file, write_index=False, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", WRITERS)
def test_the_same_table(files, kind):
    assert files.values(save_statistical(kind, LOANS)) == {
        "income": [1.234, None, 2.5],
        "zip": ["01234", "98765", None],
        "applied": ["2024-01-02", None, "1959-03-04"],
    }


def test_sas7bdat_alone_and_with_its_catalog(files):
    values = {
        "income": [1.234, None, None],  # the last is .A
        "town": ["Besançon", "Leeds", None],
        "applied": ["2024-01-01", None, "1959-12-31"],
    }
    assert files.values(SAS) == values | {"home": [1, 2, 1]}
    assert files.values(SAS_ZIP.read_bytes()) == values | {"home": ["rent", "own", "rent"]}


@pytest.mark.parametrize(
    ("kind", "display_format", "stored", "value"),
    [
        ("xpt 8", "YYMMDD10.", 23376, "2024-01-01"),
        ("xpt 8", "YYQ6.", 23376, "2024-01-01"),
        ("xpt 8", "DATE9.", 2936549, "9999-12-31"),
        ("xpt 8", "DATETIME20.", 86_461, "1960-01-02T00:01:01"),
        ("xpt 8", "DTDATE9.", 86_400, "1960-01-02"),
        ("xpt 8", "TIME8.", 90_000, 90_000),
        ("xpt 8", "DOLLAR12.2", 23376, 23376),
        ("Stata 15", "%tdDD/NN/CCYY", -1, "1959-12-31"),
        ("Stata 15", "%tc", 61_000, "1960-01-01T00:01:01"),
        ("Stata 15", "%tcHH:MM", 61_000, 61_000),
        ("Stata 15", "%tw", 53, "1961-01-08"),
        ("Stata 15", "%tm", 710, "2019-03-01"),
        ("Stata 15", "%tq", -1, "1959-10-01"),
        ("Stata 15", "%th", 3, "1961-07-01"),
        ("Stata 15", "%ty", 2019, 2019),
        ("sav", "MOYR8", 13_797_216_000, "2020-01-01"),
        ("sav", "DTIME12", 90_000, 90_000),
    ],
)
def test_a_display_format_tells_a_date(files, kind, display_format, stored, value):
    content = save_statistical(
        kind, {"x": [stored, None], "n": [1, 2]}, variable_format={"x": display_format}
    )
    assert files.values(content)["x"] == [value, None]


@pytest.mark.parametrize("kind", ["Stata 15", "sav"])
def test_value_labels(files, kind):
    columns = {"home": [1, 2, 3, 4, 9], "children": [0, 1, 2, 5, -9]}
    labels = {"home": {1: "rent", 2: "own", 3: "other", 4: "other"}, "children": {0: "None", -9: "Refused"}}
    content = save_statistical(kind, columns, variable_value_labels=labels)
    assert files.values(content) == {
        "home": ["rent", "own", "other (3)", "other (4)", "9"],
        "children": [0, 1, 2, 5, None],
    }
    assert files.values(content, types={"HOME": "numeric"}, keep_values=["Refused"]) == columns


def test_a_label_that_counts_refusals_is_no_missing_code(files):
    counts = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
    labels = {
        0: "Never refused",
        1: "One missing payment",
        8: "Refused 8 or more times",
        9: "No answer/refused",
    }
    content = save_statistical("sav", {"refusals": counts}, variable_value_labels={"refusals": labels})
    assert files.values(content) == {"refusals": [*counts[:-1], None]}


def test_declared_missing_codes(files):
    columns = {"x": [5, 997, 999, -1], "s": ["a", "X", "b", "a"]}
    spss = save_statistical("sav", columns, missing_ranges={"x": [{"lo": 990, "hi": 999}, -1], "s": ["X"]})
    assert files.values(spss) == {"x": [5, None, None, None], "s": ["a", None, "b", "a"]}
    assert "'990 to 999', '-1'" in files.read(spss).notices[0].message
    tagged = save_statistical("Stata 15", {"x": [5.5, "a", "z"]}, missing_user_values={"x": ["a", "z"]})
    assert files.values(tagged) == {"x": [5.5, None, None]}


def test_stata_floats_are_short_decimals(files):
    content = stata({"x": np.array([0.35, -999.9, np.nan], np.float32)})
    assert files.values(content, missing_values=[-999.9]) == {"x": [0.35, None, None]}


def test_short_numbers_in_a_transport_file(files):
    numbers = [0.35, -999.9, 0.1, 8191, 12.5]
    whole = save_statistical("xpt 5", {"x": numbers})
    header, data = whole[:-80], whole[-80:]
    header = header.replace(struct.pack(">4h", 1, 0, 8, 1), struct.pack(">4h", 1, 0, 4, 1))
    short = b"".join(data[start : start + 4] for start in range(0, 40, 8))
    assert files.values(header + short.ljust(80)) == {"x": numbers}


@pytest.mark.parametrize(("size", "digits"), [(3, 3), (4, 6), (5, 8), (6, 10), (7, 13)])
def test_short_sas_numbers_come_back_as_they_were_typed(size, digits):
    random = np.random.default_rng(size)
    typed = random.integers(-(10**digits), 10**digits, 5000) / 10.0 ** random.integers(0, digits + 2, 5000)
    cut = 64 - 8 * size
    stored = (typed.view(np.uint64) >> cut << cut).view(np.float64)
    np.testing.assert_array_equal(restore_truncated(stored, 8 * size - 11, 1), typed)


@pytest.mark.parametrize("version", [117, 118])
def test_stata_long_strings(files, version):
    columns = {"note": ["é" * 3000, "short"] * 50, "n": [1, 2] * 50}
    content = stata(columns, version=version, convert_strl=["note"])
    assert files.values(content) == columns
    assert "UNPACKED_SIZE" in files.refused(content, 413, limits={"max_unpacked_size": 100_000})


@pytest.mark.parametrize("kind", ["xpt 5", "Stata 10"])
def test_a_file_that_declares_no_encoding(files, kind):
    def saved(word, encoding):
        written = word.encode(encoding)
        return save_statistical(kind, {"town": ["Q" * len(written)]}).replace(b"Q" * len(written), written)

    for encoding in "cp1252", "utf-8":
        assert files.values(saved("Bagé", encoding)) == {"town": ["Bagé"]}
    for word, encoding in ("Москва", "cp1251"), ("東京都", "euc_jp"):
        assert "`encoding`" in files.refused(saved(word, encoding))
        assert files.values(saved(word, encoding), encoding=encoding) == {"town": [word]}


@pytest.mark.parametrize("kind", WRITERS)
def test_limits_are_checked_before_the_rows_are_read(files, kind, monkeypatch):
    content = save_statistical(kind, {"a": [1.0] * 500, "b": ["x" * 100] * 500})
    for name in "read_xport", "read_dta", "read_sav":
        monkeypatch.setattr(pyreadstat, name, partial(only_metadata, getattr(pyreadstat, name)))
    for name, limit in ("columns", 1), ("cells", 900), ("unpacked_size", 40_000):
        assert f"MAX_{name.upper()}" in files.refused(content, 413, limits={f"max_{name}": limit})


def only_metadata(read, file, **options):
    assert options.get("metadataonly")
    return read(file, **options)


def test_an_spss_file_that_does_not_count_its_rows(files):
    content = bytearray(save_statistical("compressed sav", {"a": [1.0] * 500}))
    content[80:84] = struct.pack("<i", -1)
    content = content.replace(struct.pack("<2q", 1, 500), struct.pack("<2q", 1, -1))
    assert files.read(content).table.num_rows == 500
    assert "MAX_CELLS" in files.refused(content, 413, limits={"max_cells": 499})


@pytest.mark.parametrize("kind", [*WRITERS, "sas7bdat"])
def test_a_file_that_was_cut_short(files, kind):
    columns = {"a": np.arange(200) / 7, "b": ["words"] * 200}
    content = SAS if kind == "sas7bdat" else save_statistical(kind, columns)
    for size in 100, len(content) // 2, len(content) - 80, len(content) - 9:
        assert "damaged or cut short" in files.refused(content[:size])


def test_a_stata_file_cut_within_its_labels(files):
    content = stata({"home": pd.Categorical(["rent", "own"])}, version=114)
    assert "damaged or cut short" in files.refused(content[:-5])


def test_a_transport_file_with_two_data_sets(files):
    content = save_statistical("xpt 5", LOANS)
    assert "several data sets" in files.refused(content + content[240:])
