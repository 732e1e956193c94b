"""Reading a column's days and times apart must agree with the rule for one date, which scoring uses."""

from itertools import product

import numpy as np
import pyarrow as pa

from app.tabular.reading.columns.cells import Cells
from app.tabular.reading.columns.date_columns import read_dates, read_in_parts
from app.tabular.reading.options import ReadOptions
from app.tabular.values.dates import date_readings

DAYS = [
    *("01/02/2024", "13/2/68", "2/13/24", "3. 4. 2024", "31JAN2024", "Jan 31, 2024", "Mon, 5 Feb 24"),
    *("Dec-2011", "20240131", "9999-12-31", "0001-01-01", "30/02/2024", "soon", "a\nb", ""),
]
TIMES = [
    *("", " 9:05", ", 12:30 AM", "T23:59:59.123456Z", ":10:11:12", " 24:00", " 00:10+02:00", " 23:00 -0530"),
    *(" 13:00 pm", " 10:61", " 10:00 sharp"),
]


def test_days_and_times_read_apart_give_the_same_moments():
    texts = [day + time for day, time in product(DAYS, TIMES)]
    by_day, by_month = read_in_parts(pa.array(texts, pa.large_string()), 2049)
    assert list(zip(by_day.tolist(), by_month.tolist(), strict=True)) == list(map(date_readings, texts))


def test_iso_moments_read_at_once_give_the_same_moments():
    days, times = ["1969-12-31", "2024-02-29"], ["T23:59", " 00:10:11", "T23:59:59.999999"]
    texts = list(map("".join, product(days, times, ["", "Z", "+02", "-0530", "-00:45"])))
    cells = Cells("at", pa.chunked_array([texts]), np.arange(len(texts)), ReadOptions(), None)
    assert read_dates(cells, True).values.to_pylist() == [date_readings(text)[0] for text in texts]
