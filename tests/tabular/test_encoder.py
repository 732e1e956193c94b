"""The encoder gives a value the same meaning in a JSON row, in JSON columns and in a table."""

import json
import math
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.errors import InvalidInput
from app.tabular.encoding.encoder import Encoder
from app.tabular.preparation.steps import FillStep
from app.tabular.profile import profile_column
from app.tabular.values.column_format import ColumnFormat

TABLE = pa.table(
    {
        "rate": pa.array([10.5, 83.7, None, 20.0]),
        "home": pa.array(["rent", "own", None, "boat"]).dictionary_encode(),
        "band": pa.array(["10", "2", "10", "true"]).dictionary_encode(),
        "applied.on": pa.array([date(2024, 1, 2), date(2024, 2, 1), None, date(2024, 3, 1)]),
    }
)
FORMATS = {
    "rate": ColumnFormat(unit="%", missing_values=("-9",)),
    "applied.on": ColumnFormat(day_first=True),
}
ROW = {"rate": 83.7, "home": "own", "band": "2", "applied.on": "2024-02-01"}


@pytest.fixture(scope="module")
def encoder():
    profiles = [profile_column(name, TABLE[name].chunk(0)) for name in TABLE.column_names]
    for profile in profiles:
        profile.spelling = FORMATS.get(profile.name, ColumnFormat())
    fitted = Encoder.fit(TABLE.slice(0, 3), profiles)
    return Encoder.from_json(json.loads(json.dumps(fitted.to_json(), allow_nan=False)))


def observed(encoded, row):
    return [encoded.observed(row, feature) for feature in range(len(ROW))]


def test_only_the_training_rows_shape_the_features(encoder):
    rate, home, band, applied = encoder.features
    assert (rate.min, rate.max) == (10.5, 83.7)
    assert (home.categories, band.categories) == (("own", "rent"), ("2", "10"))
    assert applied.display(applied.max) == "2024-02-01"


def test_training_columns(encoder):
    rate, home, _, applied = encoder.training_columns(TABLE.slice(0, 3))
    np.testing.assert_array_equal(rate, [10.5, 83.7, np.nan])
    np.testing.assert_array_equal(home, np.array([1, 0, -1], dtype=np.int32), strict=True)
    np.testing.assert_array_equal(applied, [19724, 19754, np.nan])


@pytest.mark.parametrize(
    "row",
    [
        ROW,
        {"applied.on": "01/02/2024", "band": 2.0, "home": " OWN", "rate": "83.7%", "extra": [1]},
        {"RATE ": " 83,7 %", "Home": "own.", "band": 2, "Applied.On": "1 Feb 2024"},
    ],
)
def test_a_row_means_the_same_however_it_is_spelled_or_sent(encoder, row):
    for encoded in encoder.encode_rows([row]), encoder.encode_table(pa.Table.from_pylist([row])):
        assert encoded.matrix.tolist() == [[83.7, 0, 0, 19754]]
        assert observed(encoded, 0) == list(ROW.values())
        assert encoded.notices(0) == []


@pytest.mark.parametrize("missing", [None, "", " ", "NA", "n/a", math.nan])
def test_missing_values(encoder, missing):
    encoded = encoder.encode_rows([dict.fromkeys(ROW, missing)])
    assert np.isnan(encoded.matrix).all()
    assert (observed(encoded, 0), encoded.notices(0)) == ([None] * 4, [])


@pytest.mark.parametrize("marker", [-9, -9.0, "-9.00"])
def test_a_value_declared_missing_at_upload_is_missing_at_scoring(encoder, marker):
    rows = [ROW | {"rate": marker}]
    assert encoder.encode_rows(rows).observed(0, 0) is None
    assert encoder.encode_table(pa.Table.from_pylist(rows)).observed(0, 0) is None


def test_notices_stay_on_their_row(encoder):
    rows = [ROW, ROW | {"home": "Boat", "rate": 99.0}, ROW]
    for encoded in encoder.encode_rows(rows), encoder.encode_table(pa.Table.from_pylist(rows)):
        assert encoded.rows_with_notices() == [1]
        assert [(n.code, n.field) for n in encoded.notices(1)] == [
            ("out_of_range", "rate"),
            ("unseen_category", "home"),
        ]
        assert observed(encoded, 1)[:2] == [99, "Boat"]
        assert np.isnan(encoded.matrix).tolist() == [[False] * 4, [False, True, False, False], [False] * 4]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("rate", value) for value in ("high", [1], {}, math.inf, "inf", "1e999", 10**400, True, "5 kg")),
        ("home", ["own"]),
        ("applied.on", "31/02/2024"),
        ("applied.on", 12),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_wrong_value_is_refused_by_row_and_field(encoder, field, value):
    with pytest.raises(InvalidInput) as refusal:
        encoder.encode_rows([ROW, ROW | {field: value}])
    assert [(fault.row, fault.field) for fault in refusal.value.errors] == [(1, field)]


def test_an_absent_or_twice_spelled_feature_is_refused(encoder):
    rest = {name: value for name, value in ROW.items() if name != "home"}
    with pytest.raises(InvalidInput, match="Row 0, field 'home': The field is absent"):
        encoder.encode_rows([rest])
    with pytest.raises(InvalidInput, match="More than one field"):
        encoder.encode_rows([rest | {"HOME": "own", "Home": "rent"}])


ODD_VALUES = [
    None,
    math.nan,
    math.inf,
    True,
    2,
    2.0,
    -9,
    1e9,
    10**400,
    "own",
    " OWN",
    "boat",
    "20%",
    "NA",
    [1],
]
ODD_CELLS = st.tuples(st.integers(0, 99), st.sampled_from(list(ROW)), st.sampled_from(ODD_VALUES))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(ODD_CELLS, max_size=4), st.booleans(), st.sampled_from([str, str.upper]))
def test_many_rows_encode_alike_as_columns(encoder, odd_cells, as_array, spell):
    encoder = Encoder([replace(encoder.features[0], spelling=ColumnFormat()), *encoder.features[1:]])
    rows = [ROW | {"rate": 10.5 + row / 2} for row in range(100)]
    for row, name, value in odd_cells:
        rows[row][name] = value
    columns = {spell(name): [row[name] for row in rows] for name in ROW}
    if as_array and all(type(row["rate"]) is float for row in rows):
        columns[spell("rate")] = np.array(columns[spell("rate")])

    def outcome(encode, values):
        try:
            encoded = encode(values)
        except InvalidInput as problem:
            return problem.detail, problem.errors
        return encoded.matrix.tobytes(), encoded.flags

    assert outcome(encoder.encode_columns, columns) == outcome(encoder.encode_rows, rows)


@pytest.mark.parametrize("method", ["median", "mean", "mode", "random"])
def test_a_weight_counts_in_a_fill_as_copies_of_the_row_do(method):
    def fit(values, weights):
        table = pa.table({"x": pa.array(values, pa.float64())})
        step = FillStep(step="fill", columns=["x"], method=method)
        profile = profile_column("x", table["x"].chunk(0))
        return Encoder.fit(table, [profile], [step], weights=weights).features[0].operations

    weighted = fit([1, 1, 2, 8, None], np.array([1.0, 1, 1, 5, 1]))
    assert weighted == fit([1, 1, 2, *[8] * 5, None], None) != fit([1, 1, 2, 8, None], None)
