"""Each column gets the right type and values, or is refused at the cell that does not fit."""

import csv
import io

import pytest


def file_of(cells, separator=",", name="x", beside="a"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([[name, "other"], *([cell, beside] for cell in cells)])
    return text.getvalue()


NUMBERS = {
    "1,234.5|12|-3": [1234.5, 12, -3],
    "1.234,5|1.234|,5": [1234.5, 1234, 0.5],
    "1'234.5|1 234|12,34,567.5": [1234.5, 1234, 1234567.5],
    "$5|-$1,200.50|($7)|$ -|8": [5, -1200.5, -7, 0, 8],
    "5,5 €|1.200 €|7- €": [5.5, 1200, -7],
    "Rs. 500|Rs. 1,200.5": [500, 1200.5],
    "53.9%|0|100 %": [53.9, 0, 100],
    "1,5E+03|2,5e-1|\N{MINUS SIGN}4": [1500, 0.25, -4],
    "0,12345678901234567|+7": [0.12345678901234567, 7],
    "0012.50|0100.00": [12.5, 100],
    "1|NA|None|-|.|#REF!|NULL|2": [1, *[None] * 6, 2],
    "1.1|1.10|2.5": [1.1, 1.1, 2.5],
    "1.23E+18|5": [1.23e18, 5],
}
DATES = {
    "13/01/2024|01/02/2024": ["2024-01-13", "2024-02-01"],
    "1/13/24|1/2/68": ["2024-01-13", "1968-01-02"],
    "01.02.2024|3.4.2024": ["2024-02-01", "2024-04-03"],
    "Jan 31, 2024|1st March 2024|02-Feb-24|31JAN2024|3. März 2024": [
        *("2024-01-31", "2024-03-01", "2024-02-02", "2024-01-31", "2024-03-03")
    ],
    "Dec-2011|2012-01|NaT": ["2011-12-01", "2012-01-01", None],
    "JAN2020|02/2021|00.00.0000": ["2020-01-01", "2021-02-01", None],
    "Mar-19|Jan-12|": ["2019-03-01", "2012-01-01", None],
    "Jan-65|12-Jan|1-Mar|Feb-00": ["1965-01-01", "2012-01-01", "2001-03-01", "2000-02-01"],
    "Jan-44|MAR58|Jun 75|Oct '99": ["1944-01-01", "1958-03-01", "1975-06-01", "1999-10-01"],
    "Jan-28|Jan-37|Jan-46|Jan-55": ["2028-01-01", "2037-01-01", "2046-01-01", "2055-01-01"],
    "20240131|19991201": ["2024-01-31", "1999-12-01"],
    "2024-01-31 00:00:00|9999-12-31": ["2024-01-31", "9999-12-31"],
    "2024-01-31T14:05:00+02:00|2024-01-31 09:00|1/31/2024 12:30 AM": [
        *("2024-01-31T12:05:00", "2024-01-31T09:00:00", "2024-01-31T00:30:00")
    ],
}
CATEGORIES = {
    "01234|98765|": ["01234", "98765", None],
    "1234567890123456789||1234567890123456788": ["1234567890123456789", None, "1234567890123456788"],
    "01|02|A3": ["01", "02", "A3"],
    "Rent|RENT|rent |rent|own": ["rent"] * 4 + ["own"],
    "a|A|a": ["a", "A", "a"],
    "TRUE|false|True": ["true", "false", "true"],
    "None|NONE|None|own|NA|?": ["None", "None", "None", "own", None, None],
    "ZA|NA|BW": ["ZA", "NA", "BW"],
    "+|-|+": ["+", "-", "+"],
    " 36 months| 60 months": ["36 months", "60 months"],
    "0|1|2|3+|0|1|0|0|3+|0|1": ["0", "1", "2", "3+", "0", "1", "0", "0", "3+", "0", "1"],
    "1.2.10|1.3.11": ["1.2.10", "1.3.11"],
    "1.1|1.10|1.20|3.1a|3.1a|2b": ["1.1", "1.10", "1.20", "3.1a", "3.1a", "2b"],
    "0x10|0x1F": ["0x10", "0x1F"],
    '=1+1|<b>|a, "b"': ["=1+1", "<b>", 'a, "b"'],
    "|": [None, None],
}


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        (kind, cells, values)
        for kind, cases in {"numeric": NUMBERS, "date": DATES, "categorical": CATEGORIES}.items()
        for cells, values in cases.items()
    ],
)
def test_a_column(files, kind, cells, values):
    dataset = files.accepted(file_of(cells.split("|")))
    assert (dataset["types"]["x"], dataset["values"]["x"]) == (kind, values)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("{}.5", "about 5"),
        ("{}.5", "1,5"),
        ("{}.5", "1e999"),
        ("{}.5", "1.2.3"),
        ("{}%", "0.5"),
        ("${}", "€5"),
        ("{} kg", "5 lb"),
        ("{}", "5k"),
        ("1", "one"),
        ("2024-01-31", "2024-02-30"),
        ("2024-01-31", "12-Jan"),
        ("13/01/2024", "01/13/2024"),
    ],
)
def test_one_odd_cell_far_down_is_refused_by_its_line(files, usual, odd):
    cells = [usual.format(n) for n in range(1, 3000)]
    cells[2502] = odd
    assert f"'x', line 2504: {odd!r}" in files.refused(file_of(cells))


def test_a_word_in_many_cells_of_amounts_is_refused_until_it_is_declared_missing(files):
    content = file_of(cell for n in range(50) for cell in (n * 10.5, "not disclosed"))
    assert "`missing_values`" in files.refused(content)
    dataset = files.accepted(content, missing_values=["Not disclosed", 21])
    assert dataset["values"]["x"][:6] == [0, None, 10.5, None, None, None]


def test_nobody_is_born_in_the_future(files):
    values = files.accepted("DateOfBirth,matures\n13/05/45,13/05/45\n14/06/01,14/06/01\n")["values"]
    assert values == {"DateOfBirth": ["1945-05-13", "2001-06-14"], "matures": ["2045-05-13", "2001-06-14"]}


def test_markers_among_plain_numbers_are_counted(files):
    dataset = files.accepted(file_of(["1.5", "", "NA", "2"] * 1001))
    assert (dataset["columns"][0]["missing"], dataset["columns"][0]["missing_markers"]) == (2002, ["NA"])
    assert "in 1,001 of the rows, first on line 4" in dataset["notices"][0]["message"]


def test_the_last_row_can_decide_the_type(files):
    assert files.accepted(file_of(["1,234"] * 3000 + ["1,5"]))["values"]["x"][0] == 1.234
    assert files.accepted(file_of(["1/2/2024"] * 3000 + ["1/13/2024"]))["values"]["x"][0] == "2024-01-02"
    assert files.accepted(file_of(["12345"] * 3001 + ["01234"]))["values"]["x"][0] == "12345"


@pytest.mark.parametrize(
    ("cells", "separator", "beside", "first", "codes"),
    [
        (["1,234", "2,500"], ",", "a", 1234, ["decimal"]),
        (["1,234", "2,500"], ";", "a", 1.234, ["decimal"]),
        (["1,234", "2,500"], ";", "0.5", 1234, ["decimal"]),
        (["1.234", "2.500"], ",", "a", 1.234, []),
        (["1.234", "2.500"], ";", "0,5", 1234, ["decimal"]),
        (["1.234", "947"], ";", "a", 1234, ["decimal"]),
        (["1.234", "2.500"], ";", "a", "1.234", ["ambiguous_values"]),
        (["01/02/2024"] * 2, ",", "12/31/2024", "2024-01-02", ["day_first"]),
        (["01/02/2024"] * 2, ",", "a", "01/02/2024", ["ambiguous_values"]),
    ],
)
def test_ambiguous_values_are_never_guessed_in_silence(files, cells, separator, beside, first, codes):
    dataset = files.accepted(file_of(cells, separator, beside=beside))
    assert (dataset["values"]["x"][0], dataset["codes"]) == (first, codes)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1.234", "2"], {"decimal": ","}, [1234, 2]),
        (["01/02/2024"], {"day_first": False}, ["2024-01-02"]),
        (["13/01/45"], {"last_year": 2020}, ["1945-01-13"]),
        (["10", "20.0", "30"], {"types": {" X": "categorical"}}, ["10", "20", "30"]),
        (["1.1", "1.10"], {"types": {"x": "categorical"}}, ["1.1", "1.10"]),
        (["1.1", "1.10"], {"keep_values": ["1.10"]}, ["1.1", "1.10"]),
        (["1.1", "1.10"] * 3, {"types": {"x": "numeric"}}, [1.1] * 6),
        (["Mar-19", "Jan-96"], {"types": {"x": "date"}}, ["2019-03-01", "1996-01-01"]),
        (["11-Dec", "9-Mar"], {"last_year": 2030}, ["2011-12-01", "2009-03-01"]),
        (["007", "010"], {"types": {"x": "numeric"}}, [7, 10]),
        (["Rent", "rent"], {"types": {"x": "text"}}, ["Rent", "rent"]),
        (["5", "-999", "-999.0"], {"missing_values": [-999]}, [5, None, None]),
        (["N/A", "aB", "ab", "ab"], {"keep_values": ["N/A", "aB"]}, ["N/A", "aB", "ab", "ab"]),
    ],
)
def test_an_option_settles_it(files, cells, options, values):
    assert files.accepted(file_of(cells), **options)["values"]["x"] == values


@pytest.mark.parametrize(
    ("name", "cells", "kind", "identifier"),
    [
        ("n", range(1, 201), "numeric", True),
        ("customerId", range(5000, 9000, 20), "numeric", True),
        ("loan", [f"L-{n}" for n in range(200)], "text", True),
        ("SK_ID_CURR", range(5000, 9000, 20), "numeric", True),
        ("DAYS_ID_PUBLISH", range(-9000, -5000, 20), "numeric", False),
        ("income", range(30_000, 90_000, 300), "numeric", False),
        ("age", range(20, 60), "numeric", False),
        ("weight", [f"{n}.5 kg" for n in range(200)], "numeric", False),
        ("remark", [f"called {n} times" for n in range(200)], "text", False),
        ("dealer", [f"D{n % 1000}" for n in range(1500)], "categorical", False),
    ],
)
def test_identifiers_and_free_text(files, name, cells, kind, identifier):
    column = files.accepted(file_of(cells, name=name))["columns"][0]
    assert (column["type"], column["identifier"]) == (kind, identifier)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", "1.1|1.10|1.2|1.20|2.1", "categorical"),
        ("productCode", "1.10|1.2|3", "categorical"),
        ("icd", "250|250.0|250.00|250.1|250.10", "categorical"),
        ("loan_amount", "1.1|1.10|2.5", "numeric"),
        ("x", "3.5|3.50|4|4.00|4.25", "numeric"),
        ("x", "1.5|1.50|2.5|2.50|3.5|3.50|3.75", "numeric"),
        ("x", "1|1.0|2|2.5", "numeric"),
        ("product", "1.10|1.25|2.50", "numeric"),
    ],
)
def test_codes_with_trailing_zeros_are_told_from_amounts(files, name, cells, kind):
    written = cells.split("|") * 5
    expected = written if kind == "categorical" else list(map(float, written))
    assert files.accepted(file_of(written, name=name))["values"][name] == expected


@pytest.mark.parametrize("cells", ["12-Jan|3-Feb", "Jan 5|Mar 12", "Jan-02|Feb-14|Mar-31"])
def test_digits_that_could_be_days_are_not_read_as_years(files, cells):
    content = file_of(cells.split("|"))
    dataset = files.accepted(content)
    assert (dataset["types"]["x"], dataset["codes"]) == ("categorical", ["ambiguous_values"])
    assert "with its year or with a day" in files.refused(content, types={"x": "date"})


def test_a_type_that_no_cell_has_is_refused_for_that_cause(files):
    assert "'spring' can't be read as a date" in files.refused(
        file_of(["spring", "autumn"]), types={"x": "date"}
    )


@pytest.mark.parametrize(
    ("usual", "code"), [("{}", 99999999), ("{}.25", 9999999.99), ("2020-01-{}", "9999-12-31")]
)
def test_a_special_code_is_named_unless_it_is_kept(files, usual, code):
    content = file_of([usual.format(n) for n in range(10, 30)] * 3 + [code] * 4)
    dataset = files.accepted(content)
    assert dataset["columns"][0]["spelling"]["special_codes"] == [code]
    assert dataset["codes"] == ["special_codes"]
    assert f"{code}, in 4 of the rows" in dataset["notices"][0]["message"]
    assert files.accepted(content, keep_values=[code])["codes"] == []
