"""Large files are parsed in segments and kept on disk. Small ones must read the same that way."""

import errno
import gc
import io
import os
import random
from tempfile import TemporaryFile

import numpy as np
import psutil
import pyarrow as pa
import pytest

from app.errors import Problem
from app.tabular.reading import content, spool
from app.tabular.reading.columns import number_columns
from app.tabular.reading.columns.cells import is_in
from app.tabular.reading.columns.distinct_texts import dictionary_encode
from app.tabular.reading.formats import delimited, encoding
from app.tabular.values.labels import match_key, sort_labels, written_label
from app.tabular.values.missing import AMONG_QUANTITIES
from tests.servers import wait_until

ROWS = [f"LN-{n},{n % 7 or ''},{n}.25,{'abc'[n % 3]},2024-01-{n % 28 + 1:02}" for n in range(150)]
HEADER = "id,count,amount,grade,applied"


def shrink(monkeypatch):
    monkeypatch.setattr(spool, "_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(spool, "_FILE_BYTES", 4096)
    monkeypatch.setattr(delimited, "_SEGMENT_BYTES", 401)
    monkeypatch.setattr(number_columns, "_ROWS_PER_CAST", 7)
    monkeypatch.setattr(encoding, "_BLOCK_BYTES", 64)


def outcome(files, text):
    try:
        return files.read(text)
    except Problem as refusal:
        return refusal.detail


def open_files():
    gc.collect()
    return psutil.Process().num_fds()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "odd_line",
    [
        *("", HEADER, "Total,3,3,,", "X,1,2.5", "X,1,2.5,a,2024-01-01,more", 'X,1,2.5,"open,2024-01-01'),
        *('X,1,2.5,"a\n\n\n\nb\n",2024-01-01', "\ufeffX,NA,2.5,é,2024-01-01", "X,many,2.5,a,2024-01-01"),
    ],
)
def test_segments_and_the_spool_change_nothing(files, monkeypatch, odd_line, line_end):
    lines = [HEADER, *ROWS[:50], *(line for row in ROWS[50:] for line in (row, odd_line)), ROWS[0]]
    expected = outcome(files, text := line_end.join(lines))
    shrink(monkeypatch)
    assert outcome(files, text) == expected


@pytest.mark.parametrize("number", ["12", "1.25", "1,25"])
@pytest.mark.parametrize("gap", ["", "NA"])
def test_a_long_gap_in_a_column_of_numbers(files, monkeypatch, number, gap):
    shrink(monkeypatch)
    lines = [f"{n};{gap if 10 < n < 40 else number}" for n in range(50)]
    value = float(number.replace(",", "."))
    assert files.values("\n".join(["n;x", *lines]))["x"] == [value] * 11 + [None] * 29 + [value] * 10


@pytest.mark.parametrize("name", ["utf-8", "cp1252", "utf-16-le"])
def test_the_last_line_can_decide_the_encoding(files, monkeypatch, name):
    shrink(monkeypatch)
    reading = files.read("\n".join([HEADER, *ROWS, "Müller,1,2.5,a,2024-01-01"]).encode(name))
    assert (reading.read_as.encoding, reading.table["id"][-1].as_py()) == (name, "Müller")


def test_spooled_columns_leave_memory_and_their_files_go_with_them(files, monkeypatch):
    shrink(monkeypatch)
    n_open, text = open_files(), "\n".join([HEADER, *ROWS])
    table = files.read(text).table
    assert open_files() > n_open
    assert not table["amount"].chunk(0).buffers()[1].is_mutable  # as it is mapped
    del table
    assert open_files() == n_open
    assert "many" in files.refused(f"{text}\nX,many,2.5,a,2024-01-01")
    assert open_files() == n_open


def test_the_spool_leaves_a_nearly_full_disk_alone(files, monkeypatch):
    shrink(monkeypatch)
    n_open = open_files()
    table = files.read("\n".join([HEADER, *ROWS]), limits={"min_free_disk": 2**60}).table
    assert (table.num_rows, open_files()) == (len(ROWS), n_open)


def test_a_disk_that_fills_up_is_reported_and_leaves_no_file(files, monkeypatch, tmp_path):
    class FullFile(io.FileIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shrink(monkeypatch)
    monkeypatch.setattr(spool, "TemporaryFile", lambda: FullFile(tmp_path / "spool", "w+"))
    n_open = open_files()
    with pytest.raises(OSError, match="No space"):
        files.read("\n".join([HEADER, *ROWS]))
    assert open_files() == n_open


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts mapped pages apart")
def test_mapped_pages_are_given_back(monkeypatch):
    monkeypatch.setattr(content, "_MAX_RESIDENT_BYTES", 2**22)
    with TemporaryFile() as file:
        file.write(b"\x01" * 2**24)
        before, mapped = psutil.Process().memory_info().shared, content.map_file(file)
    with content.releasing_pages():
        assert np.frombuffer(mapped, np.uint8).all()
        wait_until(lambda: psutil.Process().memory_info().shared < before + 2**23, 5)
        assert np.frombuffer(mapped, np.uint8).all()


@pytest.mark.parametrize("last", ["id 7", "id 7 ", "", "x" * 60 + "b", "new"])
def test_distinct_texts_match_arrows(last):
    texts = [f"id {n}" for n in range(3000)]
    column = pa.chunked_array([texts[:100], [], [*texts[100:], "x" * 60 + "a", last]], pa.string())[1:]
    ours, expected = dictionary_encode(column), column.combine_chunks().dictionary_encode()
    assert ours.dictionary.to_pylist() == expected.dictionary.to_pylist()
    assert ours.indices == expected.indices


def test_words_are_found_among_many_texts():
    texts = [*map(str, range(12_000)), *AMONG_QUANTITIES, *map(str.upper, AMONG_QUANTITIES), "nulls", "é"]
    array = pa.array(["", *texts])[1:]
    assert is_in(array, AMONG_QUANTITIES).tolist() == [text in AMONG_QUANTITIES for text in texts]
    found = is_in(array, AMONG_QUANTITIES, any_case=True)
    assert found.tolist() == [text.lower() in AMONG_QUANTITIES for text in texts]


def test_categories_are_merged_as_their_match_keys_say(files):
    draw = random.Random(0)
    pieces = ["a", "A", "b", " ", ".", "É", "é", "\N{FULLWIDTH LATIN SMALL LETTER A}", "TRUE", "true", "7"]
    cells = [
        cell for _ in range(2000) if (cell := "".join(draw.choices(pieces, k=draw.randint(1, 4))).strip())
    ]
    labels = list(map(written_label, cells))
    commonest = {}
    for name in sorted(dict.fromkeys(labels), key=labels.count, reverse=True):
        commonest.setdefault(match_key(name), name)
    text = "\n".join(["kind,n", *(f"{cell},1" for cell in cells)])
    column = files.read(text, types={"kind": "categorical"}).table["kind"].chunk(0)
    assert column.to_pylist() == [commonest[match_key(name)] for name in labels]
    assert column.dictionary.to_pylist() == sort_labels(commonest.values())
