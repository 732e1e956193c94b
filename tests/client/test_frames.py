"""DataFrames in and out."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from leafpath import ApiError, Client
from leafpath.frames import to_rows
from leafpath.values import to_json
from tests.servers import ADMIN_KEY

N_ROWS = 400
LONG_ID = 2**60 + 1


@pytest.fixture(scope="module")
def typed():
    """Every column but the index takes four values, and is needed to predict `y`."""
    rng = np.random.default_rng(0)
    moments = pd.to_datetime(["2024-01-31 00:00", "2024-03-01 12:30", "2025-01-01 00:00", None])
    choices = {
        "category": pd.Categorical(["own", "rent", "öther", None]),
        "coded": pd.Categorical([10, 20, 30, None]),
        "count": pd.array([1, 2, 3, None], "Int64"),
        "long": pd.array([LONG_ID, LONG_ID + 1, LONG_ID + 2, None], "Int64"),
        "single": np.array([0.35, 0.1, 0.7, np.nan], np.float32),
        "double": pd.array([0.1, 0.2, 0.3, None], "Float64"),
        "flag": pd.array([True, False, True, None], "boolean"),
        "text": pd.array(["007", "070", "700", None], "string"),
        "day": moments,
        "zoned": moments.tz_localize("Asia/Tokyo"),
        "month": moments.to_period("M"),
        "wait": pd.to_timedelta([1, 2.5, 3, None], "D"),
    }
    codes = rng.integers(4, size=(len(choices), N_ROWS))
    frame = pd.DataFrame(
        {name: values[row] for (name, values), row in zip(choices.items(), codes, strict=True)}
    )
    frame["y"] = (codes % 2).sum(axis=0) > 6
    frame.iloc[-1, :-1] = frame.iloc[0, :-1]
    return frame.set_axis(pd.Index(LONG_ID + rng.permutation(N_ROWS), name="loan_id"))


def train_on_all(leafpath, dataset, frame):
    features = [name for name in frame.columns if name != "y"]
    model = leafpath.train(
        dataset, target="y", algorithm="random_forest", features=features, holdout=None, params={"n_trees": 9}
    )
    assert all(model.importance.impurity[name] > 0 for name in features)
    return model


def test_types_survive_an_upload_and_score_alike_in_every_form(leafpath, typed):
    dataset = leafpath.upload(typed)
    assert_frame_equal(leafpath.read_dataset(dataset), typed, check_categorical=False)
    kinds = {column.name: column.type for column in dataset.columns}
    assert [kinds[name] for name in ("coded", "count", "long", "day")] == [
        "categorical",
        "numeric",
        "categorical",
        "date",
    ]
    model = train_on_all(leafpath, dataset, typed)
    scores = leafpath.predict(model, typed)
    assert scores.index.equals(typed.index) and scores.index.name == "loan_id"
    assert list(scores) == ["prediction", "probability_false", "probability_true", "rule", "notices"]
    assert scores["prediction"].dtype == bool and (scores["prediction"] == typed["y"]).mean() > 0.9
    assert not scores["notices"].str.contains("not seen|outside").any()
    assert_frame_equal(leafpath.predict(model, dataset).set_axis(typed.index), scores)
    both = ["paths", "contributions"]
    explained = leafpath.predict(model, typed, explain=both)
    assert_frame_equal(explained[list(scores)], scores)
    assert_frame_equal(leafpath.predict(model, dataset, explain=both).set_axis(typed.index), explained)
    for row in (typed.iloc[3], typed.iloc[3].to_dict(), to_rows(typed)[3]):
        assert leafpath.predict(model, row).probabilities["true"] == scores["probability_true"].iloc[3]


def test_columns_that_parquet_cannot_hold_score_alike_too(leafpath):
    rng = np.random.default_rng(0)
    choices = {
        "mixed": np.array([1, "3+", 2.5, None], object),
        "huge": np.array([2**70, 2**70 + 1, 2**70 + 2, None], object),
        "band": pd.cut([1, 5, 9, np.nan], [0, 3, 6, 9]),
        "price": np.array([Decimal("1.10"), Decimal("2.25"), Decimal("3.00"), None]),
        "opened": np.array([date(2020, 1, 1), date(2021, 1, 1), date(2022, 1, 1), None]),
        "branch": np.array([UUID(int=1), UUID(int=2), UUID(int=3), None]),
        7: np.array([1.0, 2, 3, np.nan]),
    }
    codes = rng.integers(4, size=(len(choices), N_ROWS))
    codes[:, -1] = 3  # a last row with no values at all is still a row
    frame = pd.DataFrame(
        {name: values[row] for (name, values), row in zip(choices.items(), codes, strict=True)}
    )
    frame["y"] = pd.array([*(codes % 2).sum(axis=0)[:-1] + 0.5, None], "Float64")
    dataset = leafpath.upload(frame)
    model = train_on_all(leafpath, dataset, frame.rename(columns=str))
    assert_frame_equal(leafpath.predict(model, frame), leafpath.predict(model, dataset))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float32(0.35), 0.35),
        (np.datetime64("2024-01-31T12:00:00.000000000"), "2024-01-31T12:00:00"),
        (np.timedelta64(90, "s"), 90.0),
        ([np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")], [None] * 5),
        ({np.int64(1): np.True_, False: np.array([LONG_ID])}, {"1": True, "false": [LONG_ID]}),
        (Decimal(LONG_ID), LONG_ID),
    ],
)
def test_a_value_becomes_json(value, expected):
    assert repr(to_json(value)) == repr(expected)


def test_any_index_and_kept_columns_come_back(leafpath, model, loans):
    expected = leafpath.predict(model, loans)["probability_bad"].to_numpy()
    nested = loans.set_index(["housing", "purpose"]).assign(
        prediction=pd.array([LONG_ID] * len(loans), "Int64")
    )
    for frame in (nested, loans.set_axis([0] * len(loans)), loans.rename(columns=str.upper)):
        scores = leafpath.predict(model.id, frame, keep_columns=frame.columns[-1:], explain=[])
        assert scores.index.equals(frame.index) and scores.iloc[:, 0].array.equals(frame.iloc[:, -1].array)
        assert scores["probability_bad"].tolist() == expected.tolist() and "rule" not in scores
        assert scores.columns.is_unique
    both = ["paths", "contributions"]
    none, one = (leafpath.predict(model, loans[:n], explain=both, keep_columns="loan_id") for n in (0, 1))
    pd.testing.assert_frame_equal(none, one[:0])
    assert one["loan_id"].tolist() == loans.index[:1].tolist()


def test_a_careless_frame_is_refused_by_its_cause(leafpath, model, loans):
    for frame, error, cause in [
        (loans.drop(columns="income"), ApiError, "income"),
        (loans[["outcome"]], ApiError, "income"),
        (loans.assign(income=np.inf), ApiError, "Infinity"),
        (pd.concat([loans, loans[["income"]]], axis=1), ValueError, "more than one column 'income'"),
        (loans.to_numpy(), TypeError, "Give a DataFrame"),
    ]:
        with pytest.raises(error, match=cause):
            leafpath.predict(model, frame)
    with pytest.raises(ApiError, match=r"column 'income'.*Is it 'incomes'\?"):
        leafpath.predict(model, loans.rename(columns={"income": "incomes"}))
    with pytest.raises(ValueError, match=r"no column 'incme' to keep\. Is it 'income'\?"):
        leafpath.predict(model, loans, keep_columns="incme")
    with pytest.raises(ValueError, match="Series has more than one field 'income'"):
        leafpath.decide("any", pd.concat([loans, loans[["income"]] * 2], axis=1).iloc[0])
    with pytest.raises(TypeError, match="`upload` takes a file"):
        leafpath.decide_batch("any", "loans.csv")
    with pytest.raises(TypeError, match="Call `upload` first"):
        leafpath.train(loans, target="outcome", algorithm="cart")
    with pytest.raises(ValueError, match="one row"):
        leafpath.decide("any", loans)


def test_a_large_frame_goes_in_chunks_with_a_score_key_and_an_error_names_its_row(start_server, loans):
    server = start_server(max_prediction_rows=100)
    with Client(server.url, ADMIN_KEY, on_notice=None) as admin:
        dataset = admin.upload(loans)
        model = admin.train(dataset, target="outcome", algorithm="cart")
        expected, key = (
            admin.predict(model, dataset).set_axis(loans.index),
            admin.create_key(name="scorer").key,
        )
    with Client(server.url, key, on_notice=None) as scorer:
        assert_frame_equal(scorer.predict(model.id, loans), expected)
        spoilt = loans.astype({"income": object})
        spoilt.loc[loans.index[333], "income"] = "plenty"
        with pytest.raises(
            ApiError, match=f"Row 333 .index '{loans.index[333]}'., column 'income'"
        ) as raised:
            scorer.predict(model.id, spoilt)
    assert [(fault.row, fault.field) for fault in raised.value.errors] == [(333, "income")]


def test_a_frame_is_assessed_as_live_decisions_would_be_and_nothing_is_left(leafpath, deployment, loans):
    frame, before = loans.iloc[40:0:-1], leafpath.list_datasets(limit=1)
    assessed = leafpath.decide_batch(deployment, frame, keep_columns=["outcome"])
    live = [leafpath.decide(deployment, frame.loc[[label]], dry_run=True) for label in frame.index[:5]]
    assert assessed.index.equals(frame.index) and assessed["input_outcome"].equals(frame["outcome"])
    assert assessed[["outcome", "score"]].head().to_numpy().tolist() == [
        [each.outcome, each.score] for each in live
    ]
    assert leafpath.list_datasets(limit=1) == before
    assert deployment.name not in [batch.deployment for batch in leafpath.list_decision_batches()]


def test_a_file_is_read_with_the_servers_types(leafpath):
    frame = leafpath.read_dataset(
        leafpath.upload(b"zip;day;amount\n" + b"01234;31.01.2024;1,5\n04321;;\n" * 3)
    )
    assert frame.head(1).to_numpy().tolist() == [["01234", pd.Timestamp("2024-01-31"), 1.5]]
    assert [dtype.kind for dtype in frame.dtypes] == ["O", "M", "f"] and frame["amount"].isna().sum() == 3
