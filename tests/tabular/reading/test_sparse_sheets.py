"""Small workbooks that would load as gigabytes are compacted or refused."""

import io
import zipfile

import openpyxl
import pytest

ROWS = [["branch", "income"], ["north", 10], [None, 20], ["south", 30]]
VALUES = {"branch": ["north", "north", "south"], "income": [10, 20, 30]}


def workbook(cells, rows=ROWS):
    """Return a workbook with a cover sheet, then a table from B3 on with a merged cell, and `cells`."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = "Loans of 2024"
    sheet = book.create_sheet("Loans & more")
    for number, row in enumerate(rows, 3):
        sheet[f"B{number}"], sheet[f"E{number}"] = row
    sheet.merge_cells("B4:B5")
    for address, value in cells.items():
        sheet[address] = value
    book.save(file)
    return file.getvalue()


def with_shared_string(text, n_rows):
    """Return a workbook whose one column has `text` in every row, stored once."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    rows = "".join(
        f'<row><c t="s"><v>{2 * bool(row)}</v></c><c><v>{row}</v></c></row>' for row in range(n_rows)
    )
    strings = f"<si><t>note</t></si><si/><si><t>{text}</t></si>"
    parts = {
        "xl/worksheets/sheet2.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst {main}>{strings}</sst>",
    }
    with (
        zipfile.ZipFile(io.BytesIO(workbook({}))) as book,
        zipfile.ZipFile(file := io.BytesIO(), "w") as copy,
    ):
        for name in {*book.namelist(), *parts}:
            copy.writestr(name, parts.get(name) or book.read(name))
    return file.getvalue()


@pytest.mark.parametrize("address", ["CQ1048576", "XFD1048576", "A1048576", "E500"])
def test_a_stray_cell_far_below_the_table_is_left_out(files, address):
    content = workbook({address: 7})
    reading = files.read(content)
    assert files.values(content) == VALUES
    assert (reading.read_as.sheet, reading.read_as.header_row) == ("Loans & more", 3)
    assert f"stray cell on line {address.lstrip('ACDEFQX')}," in reading.notices[-1].message


def test_a_stray_cell_below_a_long_table(files):
    content = workbook({"XFD1048576": "x"}, ROWS + [["west", 5]] * 1500)
    assert files.read(content).table.shape == (1503, 2)


def test_far_cells_that_may_be_data_are_kept(files):
    assert files.values(workbook({"B60000": "west", "E60000": 40}))["income"] == [10, 20, 30, 40]
    assert files.values(workbook({"E60000": 40}), keep_all_rows=True)["income"] == [10, 20, 30, 40]
    assert files.values(workbook({"XFD6": 1})) == VALUES | {"column_3": [None, None, 1]}
    many = workbook({f"E{row}": row for row in range(500, 511)})
    assert files.values(many)["income"] == [10, 20, 30, *range(500, 511)]


def test_a_refusal_names_the_line_in_the_file(files):
    content = workbook({"B60000": "west", "E60000": "many"})
    assert "line 60000" in files.refused(content, types={"income": "numeric"}, keep_all_rows=True)


def test_a_shared_string_counts_once_for_each_cell(files):
    content, options = with_shared_string("x" * 1000, 1001), {"sheet": 2, "header_row": 1}
    assert files.read(content, limits={"max_unpacked_size": 1_000_004}, **options).table.num_rows == 1000
    assert "UNPACKED_SIZE" in files.refused(content, 413, limits={"max_unpacked_size": 1_000_003}, **options)
