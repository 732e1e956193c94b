"""The public files in ../shared, each of which must give the result in its README."""

import pytest

SAME_TABLE = """
    nbsp crlf cr mixed-line-ends no-final-newline trailing-blank-lines spaces-only-line markdown-fence
    value-case value-period fullwidth-letters value-spaces exponent whole-numbers-with-point date-day-first
    date-month-first date-dots date-year-slashes date-month-name fullwidth-digits thousands-commas title-rows
    metadata-rows empty-row total-row header-case header-spaces header-words units-row two-row-header
    column-order semicolons tabs quote-all space-after-separator sep-line trailing-separator separator-rows
    decimal-comma thousands-points thousands-spaces utf-8-bom utf-16 padded-title nul-in-text
"""


@pytest.fixture(scope="module")
def saved(shared):
    return lambda name: next((shared / "files-as-saved").glob(f"{name}.*")).read_bytes()


@pytest.fixture(scope="module")
def clean(files, saved):
    return files.accepted(saved("clean"))


def table_of(dataset):
    columns = dataset["values"].items()
    return {name.lower().replace(" ", "_"): (dataset["types"][name], values) for name, values in columns}


def test_the_clean_file(clean):
    first_row = [values[0] for values in clean["values"].values()]
    assert first_row == ["Branch East", "2025-01-14", 36669.62, 0.535, 68, "rent", "bad"]
    assert list(clean["types"].values()) == ["categorical", "date", *["numeric"] * 3, *["categorical"] * 2]
    assert (clean["rows"], clean["notices"]) == (40, [])


@pytest.mark.parametrize("name", SAME_TABLE.split())
def test_the_same_table(files, saved, clean, name):
    assert table_of(files.accepted(saved(name))) == table_of(clean)


@pytest.mark.parametrize(
    ("name", "column", "row", "value"),
    [
        ("text-accents", "name", 0, "Noë Nümô-Niçsâtâ"),
        ("nfd", "name", 0, "Noë Nümô-Niçsâtâ"),
        ("text-japanese", "name", 0, "謝奮表ガィジイ"),
        ("newline-in-text", "name", 0, "Branch East\nsecond line"),
        ("windows-1252", "name", 1, "Muñoz Peña"),
        ("nan-value", "income", 0, None),
        ("na-value", "income", 0, None),
        ("error-cell", "income", 0, None),
        ("currency-and-percent", "income", 0, 36669.62),
        ("currency-and-percent", "debt_ratio", 1, 53.9),
    ],
)
def test_a_changed_cell(files, saved, clean, name, column, row, value):
    dataset = files.accepted(saved(name))
    assert (dataset["rows"], dataset["types"]) == (40, clean["types"])
    assert dataset["values"][column][row] == value


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("infinity-value", "'income', line 2: 'inf'"),
        ("dirty-cell", "'income', line 2: 'about 36669.62'"),
        ("header-only", "no data rows"),
        ("empty-file", "file is empty"),
        ("long-last-row", "line 41"),
        ("web-page", "HTML, not a table"),
    ],
)
def test_a_refusal(files, saved, name, cause):
    assert cause in files.refused(saved(name))


def test_an_accent_in_either_form_is_one_class(files, saved):
    composed, mixed = files.accepted(saved("label-accents")), files.accepted(saved("nfd-once"))
    assert table_of(mixed) == table_of(composed)
    assert set(mixed["values"]["risk"]) == {"bad", "Litavué"}


def test_a_spreadsheet_error_gets_a_notice(files, saved):
    assert files.accepted(saved("error-cell"))["codes"] == ["spreadsheet_errors"]


def test_serial_dates_get_a_notice_that_names_the_option(files, saved, clean):
    assert files.accepted(saved("date-serial"))["codes"] == ["serial_dates"]
    assert table_of(files.accepted(saved("date-serial"), types={"applied": "date"})) == table_of(clean)


def test_no_header(files, saved, clean):
    dataset = files.accepted(saved("no-header"))
    assert list(dataset["values"].values()) == list(clean["values"].values())
    assert (next(iter(dataset["types"])), dataset["codes"]) == ("column_1", ["no_header"])


def test_na_among_countries(files, saved):
    country = files.accepted(saved("country-na"))["columns"][-1]
    assert (country["distinct"], country["missing"]) == (3, 10)
