"""The typed table is stored, read back by column and by page, and turned into class labels."""

import io
from datetime import date

import pyarrow as pa

from app.tabular.table import column_labels, read_rows, read_table, table_blocks


def test_any_column_can_be_a_target():
    labels, codes = column_labels(pa.array([10.0, None, 2.0, 10.0]))
    assert (labels, codes.tolist()) == (["2", "10"], [1, -1, 0, 1])
    labels, codes = column_labels(pa.array(["GOOD", "ugly", None, "1.0"]), known=["1", "bad", "good"])
    assert (labels, codes.tolist()) == (["1", "bad", "good", "ugly"], [2, 3, -1, 0])


def test_a_stored_table_is_read_by_column_and_by_page(tmp_path):
    columns = {
        "rate": [10.5, 83.7, None, 20.0],
        "home": pa.array(["rent", "own", None, "boat"]).dictionary_encode(),
        "band": pa.array(["10", "2", "10", "true"]).dictionary_encode(),
        "applied.on": [date(2024, 1, 2), date(2024, 2, 1), None, date(2024, 3, 1)],
    }
    table = pa.table(columns).take(list(range(4)) * 20_000)
    (tmp_path / "table").write_bytes(b"".join(table_blocks(table)))
    names = ["applied.on", "home"]
    assert read_table(tmp_path / "table", names).to_pydict() == table.select(names).to_pydict()
    across_groups = read_rows(tmp_path / "table", 65_533, 5)
    assert [row["rate"] for row in across_groups] == [83.7, None, 20, 10.5, 83.7]
    assert across_groups[0] == {"rate": 83.7, "home": "own", "band": "2", "applied.on": "2024-02-01"}


def test_a_stored_table_holds_each_category_only_where_it_is_used():
    rows = 300_000
    names = pa.array([f"Firm {number} Ltd" for number in range(rows)]).dictionary_encode()
    stored = b"".join(table_blocks(pa.table({"employer": names})))
    assert len(stored) < 1.5 * names.nbytes
    assert read_table(io.BytesIO(stored))["employer"].to_pylist() == names.to_pylist()
