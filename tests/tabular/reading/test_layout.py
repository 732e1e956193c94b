"""The table is found in any dialect and layout, and a broken row is refused by its line."""

import pytest

ROWS = "ann,10.5,rent\nbob,20,own\ncy,30,rent\ndee,45,own\n"
HEADER = "name,income,home\n"
TABLE = {"name": ["ann", "bob", "cy", "dee"], "income": [10.5, 20, 30, 45], "home": ["rent", "own"] * 2}
CLEAN = HEADER + ROWS


def each_line(text, template):
    return "".join(template.format(line) + "\n" for line in text.splitlines())


SAME_TABLE = {
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "single quotes": each_line(CLEAN.replace(",", "','"), "'{}'"),
    "spaces before quotes": each_line(CLEAN.replace(",", '", "'), '"{}"'),
    "a Markdown table": each_line((HEADER + "---,---:,---\n" + ROWS).replace(",", " | "), "| {} |"),
    "an empty first column": each_line(CLEAN, ",{}"),
    "a separator after each row but the header": HEADER + each_line(ROWS, "{},"),
    "a separator after the header alone": "name,income,home,\n" + ROWS,
    "a separator after one row": CLEAN.replace("cy,30,rent", "cy,30,rent,"),
    "a title with commas": "Loans, by branch, month, year and officer\n" + CLEAN,
    "a title as wide as the table": "Loans, north, 2024 edition\n\n" + CLEAN,
    "details in pairs": "Report,Loans\nExported,2024-01-31\nRows,4\n" + CLEAN,
    "padded details": "Report:,Loans,\nRows:,4,\n,,\n" + CLEAN,
    "many details": "".join(f"Setting {n},{n}\n" for n in range(30)) + "\n" + CLEAN,
    "a year as a title": "2024,,\n" + CLEAN,
    "codes above the names": "X1,X2,\n" + CLEAN,
    "units": HEADER + ",EUR,\n" + ROWS,
    "a repeated header": HEADER + ROWS.replace("cy", HEADER + "cy"),
    "totals": CLEAN + "Grand Total,105.5,\n",
    "subtotals by name": HEADER + ROWS.replace("cy", "North total,30.5,\ncy") + "South total,75,\n",
    "subtotals": HEADER + ROWS.replace("cy", "Subtotal,30.5,\ncy") + "Subtotal,75,\nTotal,105.5,\n",
    "totals and notes": CLEAN + "Total,105.5,\n,,\nSource: core system,,\nConfidential,,\n",
    "R's spaces and quotes": '"name" "income" "home"\n' + ROWS.replace(",", " "),
    "a row count": CLEAN + "(4 rows)\n",
    "an end-of-file mark": CLEAN + "\x1a",
}


@pytest.mark.parametrize("case", SAME_TABLE)
def test_the_table_is_found(files, case):
    assert files.accepted(SAME_TABLE[case])["values"] == TABLE


OTHER_TABLES = {
    "target\nyes\nno\n": {"target": ["yes", "no"]},
    "full name\nAnn Lee\nBob Ray\n": {"full name": ["Ann Lee", "Bob Ray"]},
    "rate\n1,5\n2,25\n": {"rate": [1.5, 2.25]},
    "a;b\n1,5;2,5\n3,5;4,5\n": {"a": [1.5, 3.5], "b": [2.5, 4.5]},
    "1,5;2,5\n3,5;4,5\n": {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]},
    "tags,n\na;b;c,1\nd;e;f,2\n": {"tags": ["a;b;c", "d;e;f"], "n": [1, 2]},
    "k,a,b\nx,1,5\ny,2,7\n,3,12\n": {"k": ["x", "y"], "a": [1, 2], "b": [5, 7]},
    "<script>x</script>,b\n1,2\n": {"<script>x</script>": [1], "b": [2]},
    "a,b\n1,2\n": {"a": [1], "b": [2]},
    "a,b\nx,y\n": {"a": ["x"], "b": ["y"]},
    ",x\n0,5\n1,7\n": {"row_index": [0, 1], "x": [5, 7]},
    '"x","y"\n"1",5,6\n"2",7,8\n': {"row_index": [1, 2], "x": [5, 7], "y": [6, 8]},
    '"x" "y"\n"1" 5 "a b"\n"2" 7 "c"\n': {"row_index": [1, 2], "x": [5, 7], "y": ["a b", "c"]},
    "k,2024-01-31,2024-02-29\nx,5,9\ny,1,3\n": {"k": ["x", "y"], "2024-01-31": [5, 1], "2024-02-29": [9, 3]},
    "x,1,2,3\nx,5,1,9\n": {
        "column_1": ["x", "x"],
        "column_2": [1, 5],
        "column_3": [2, 1],
        "column_4": [3, 9],
    },
    "a,a,a_2,a\n1,5,3,9\n": {"a": [1], "a_3": [5], "a_2": [3], "a_4": [9]},
    "#,x\n1,5\n2,7\n": {"#": [1, 2], "x": [5, 7]},
    "a,,c\n1,5,x\n2,7,y\n": {"a": [1, 2], "column_2": [5, 7], "c": ["x", "y"]},
    "0,1,2\n5,3,9\n4,4,1\n": {"0": [5, 4], "1": [3, 4], "2": [9, 1]},
    "n,2023,2024\nx,5,9\ny,1,3\n": {"n": ["x", "y"], "2023": [5, 1], "2024": [9, 3]},
    "id,Debt,,Pay,\n,min,max,min,max\n7,1,3,5,9\n8,2,4,6,9\n": {
        "id": [7, 8],
        "Debt min": [1, 2],
        "Debt max": [3, 4],
        "Pay min": [5, 6],
        "Pay max": [9, 9],
    },
    "x,n,p\nx,m,q\ny,n,q\nx,n,p\n": {
        "column_1": list("xxyx"),
        "column_2": list("nmnn"),
        "column_3": list("pqqp"),
    },
    "a,b,c,d\n1,2,3,4\n5,6,7\n8,9,1\n": {
        "a": [1, 5, 8],
        "b": [2, 6, 9],
        "c": [3, 7, 1],
        "d": [4, None, None],
    },
    'size,item\n5",nail\n7",bolt\n': {"size": ['5"', '7"'], "item": ["nail", "bolt"]},
}


@pytest.mark.parametrize("content", OTHER_TABLES)
def test_headers_and_separators(files, content):
    assert files.accepted(content)["values"] == OTHER_TABLES[content]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "Total,105.5,rent\n",
        CLEAN + "eve,,\n",
        CLEAN + "Total Energies,7,\n",
        CLEAN.replace("cy", "Total Energies,7,\ncy"),
        "x,y\n1,a\n2,a\n3,b\n4,b\n10,\n",
        CLEAN + ",7,\n",
        HEADER + "eve,,\n" + ROWS,
        HEADER + "eve,NA,NA\n" + ROWS,
        HEADER + "eve,?,boat\n" + ROWS,
        "loss,paid\npartial,1\ntotal,2\npartial,3\npartial,4\ntotal,10\n",
        "loss,paid\npartial,1\nnone,2\npartial,3\nnone,4\ntotal,99\n",
        "sex,grade\nm,g\nf,a\nf,b\nf,a\nf,c\n",
        "type,kind\nstring,text\ncar,old\nvan,new\ncar,new\nvan,old\n",
        "a,b,c\n1,,\n2,,\n3,,\n4,5,6\n7,,\n",
        "1,,\n2,5,8\n3,6,1\n4,5,6\n7,2,2\n",
        "4,x\n5,y\n6,x\n1,y\n9,x\n",
    ],
)
def test_rows_of_data_that_look_like_something_else_are_kept(files, content):
    assert files.accepted(content)["rows"] == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("20,own", "20,000,own"), "line 3 has 4"),
        (CLEAN.replace("20,own", "20,000,").replace("45,own", "45,"), "line 3 has 4"),
        (each_line(CLEAN, "{},").replace("20,own", "20,000,own"), "line 3 has 5"),
        (CLEAN.replace("20,own", "own"), "line 3 has 2"),
        (CLEAN + "eve,1", "line 6 has 2"),
        (CLEAN.replace("ann", '"ann\nlee"') + "eve,1,own,x\n", "line 7 has 4"),
        (CLEAN.replace("10.5,rent", '10.5,"rent'), "quote on line 2"),
        (CLEAN.replace("10.5,rent", '10.5,"rent').replace("45,own", '45,own"'), "quote on line 2"),
        (CLEAN.replace("10.5", "refused"), "line 2: 'refused'"),
        (CLEAN + "\nbranch,staff,city\nnorth,3,Leeds\n", "line 7"),
        ("n,k\n" + "1,x\n2,y\n" * 3 + "\nfrom,to\n" + "p,q\n" * 9, "second table seems to start on line 9"),
        (" \n,,\n", "file is empty"),
    ],
)
def test_a_broken_row_is_refused_by_its_line(files, content, cause):
    assert cause in files.refused(content)


@pytest.mark.parametrize("first", ["7", ""], ids=["ids", "ids withheld"])
@pytest.mark.parametrize("padding", ["", ",,,"])
def test_titles_and_totals_between_sections_are_left_out(files, first, padding):
    section = f"{first},10.5,rent,36\n{first},20,own,60\n" * 3
    notes = each_line(
        "Total amount funded in policy code 1: 183\nLoans that do not meet the policy", "{}" + padding
    )
    dataset = files.accepted("id,income,home,term\n" + section + notes + section)
    assert dataset["values"]["income"] == [10.5, 20] * 6
    assert "lines 8, 9" in dataset["notices"][0]["message"]


def test_a_last_row_that_repeats_a_rare_flag_is_no_total(files):
    rows = "".join(f"{int(n == 3)},{n * 7},5\n" for n in range(20))
    assert files.accepted("flag,income,age\n" + rows + "1,40,\n")["rows"] == 21


def test_a_row_of_words_that_equals_the_header_is_kept_if_they_are_values(files):
    assert files.accepted("a,b\na,c\nd,b\na,b\n", header_row=1)["rows"] == 3


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_through_cells_that_hold_line_breaks(files, end):
    content = 'note,n\n"a\nb\n\nc",1\nd,2\n"e\nf",3\ng,4\nh,5\n'.replace("\n", end)
    dataset = files.accepted(content)
    assert (dataset["values"]["n"], dataset["codes"]) == ([1, 2, 3, 4, 5], ["line_breaks"])
    assert "line 10: 'five'" in files.refused(content.replace("5", "five"))


def test_each_decision_is_reported_and_has_an_option(files):
    content = "Loans\n" + CLEAN.replace(",", ";") + "Total;105.5;\n"
    dataset = files.accepted(content)
    assert {"separator": ";", "header_row": 2, "decimal": "."}.items() <= dataset["read_as"].items()
    assert dataset["codes"] == ["lines_above_table", "totals_row"]
    assert files.accepted(content, keep_all_rows=True)["rows"] == 5
    assert list(files.accepted(content, header_row=3)["types"]) == ["ann", "10.5", "rent"]
    assert files.accepted("a,b\nx,y\n", header_row=0)["rows"] == 2
    assert files.accepted(CLEAN.replace(",", "~"), separator="~")["values"] == TABLE
    assert files.accepted(CLEAN + "eve,1", ragged_rows=True)["values"]["home"][-1] is None
    assert files.accepted(CLEAN.replace("ann", '"ann'), quote="")["values"]["name"][0] == '"ann'


def test_quotes_may_be_escaped_by_backslashes(files):
    dataset = files.accepted('shop,n\n"the \\"Oak, Ltd\\" inn",1\n"C:\\\\",\\N\n')
    assert dataset["values"] == {"shop": ['the "Oak, Ltd" inn', "C:\\"], "n": [1, None]}
    assert dataset["read_as"]["backslash_escapes"]


def test_a_backslash_that_ends_a_cell_escapes_nothing(files):
    dataset = files.accepted('"folder","note"\n"C:\\","a \\""b"\n"D:\\","c"\n')
    assert dataset["values"] == {"folder": ["C:\\", "D:\\"], "note": ['a \\"b', "c"]}
