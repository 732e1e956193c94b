"""One upload of each format, always named table.csv. tests/tabular/reading has the many forms of each."""

import hashlib
import io

import pandas as pd
import pytest

from tests.api import Api
from tests.datasets.conftest import Uploads
from tests.tabular.reading.samples import CSV, FILES, SAS, SAS_ZIP, TABLE, save_statistical


@pytest.mark.parametrize("case", ["CSV", "gzip", "zip", "xlsx", "xls", "Parquet", "JSON Lines"])
def test_each_format_gives_the_same_table(uploads, case):
    assert uploads.accepted((FILES | {"CSV": CSV})[case])["values"] == TABLE


def test_the_checksum_is_right_with_an_idempotency_key(client):
    content, headers = b"a,b\n1,2\n", {"Idempotency-Key": "an upload's checksum"}
    dataset = client.post("/v1/datasets", files={"file": content}, headers=headers).json()
    assert dataset["sha256"] == hashlib.sha256(content).hexdigest()


def test_options_reach_the_reader_and_its_decisions_come_back(uploads):
    content = "Loans\ntown~debt\nŁódź~1,5\nBrno~-9\n".encode("cp1250")
    dataset = uploads.accepted(content, encoding="windows-1250", separator="~", missing_values=[-9])
    assert dataset["values"] == {"town": ["Łódź", "Brno"], "debt": [1.5, None]}
    assert {"encoding": "cp1250", "header_row": 2, "decimal": ","}.items() <= dataset["read_as"].items()
    assert dataset["codes"] == ["lines_above_table"]
    assert dataset["columns"][1]["spelling"]["missing_values"] == ["-9"]


def test_pandas_periods_are_dates_in_a_process_that_has_written_none(uploads):
    content = pd.DataFrame({"month": pd.PeriodIndex(["2019-03", None, "1969-12"], freq="M")}).to_parquet()
    assert uploads.accepted(content)["values"] == {"month": ["2019-03-01", None, "1969-12-01"]}


@pytest.fixture(scope="module")
def forked(start_module_server):
    """Each SAS, Stata or SPSS file needs a new reader, which this server starts quickly."""
    return start_module_server()


def test_statistical_files_are_read_or_refused(forked):
    uploads = Uploads(forked.client)
    assert uploads.accepted(SAS_ZIP.read_bytes())["values"]["home"] == ["rent", "own", "rent"]
    assert "SAS file is damaged or cut short" in uploads.refused(SAS[:-100])
    for kind in "xpt 8", "Stata 15", "sav":
        assert uploads.accepted(save_statistical(kind, {"x": [1.5, 2]}))["values"] == {"x": [1.5, 2]}


def test_a_batch_gives_each_feature_the_labels_or_codes_that_it_was_trained_on(forked):
    api = Api(forked.client)
    labels = {"variable_value_labels": {"home": {1: "rent", 2: "own"}}}
    columns = {"home": [1, 2] * 30, "y": ["bad", "good"] * 30}
    for training, homes in (save_statistical("sav", columns, **labels), [1, 2, 7, 8]), (columns, [1, 2]):
        batch = api.upload(save_statistical("sav", {"home": homes}, **labels))
        rows = pd.read_csv(io.BytesIO(api.score_batch(api.train(training), batch)))
        assert list(rows["prediction"][:2]) == ["bad", "good"]


PUBLIC_DATA = {
    "adult_train.csv": (38_878, "income"),
    "adult_test.csv": (9_720, "income"),
    "adult_prepared_train.csv": (38_878, "income"),
    "adult_prepared_test.csv": (9_720, "income"),
    "churn.csv": (5_000, "churn"),
    "risk.csv": (246, "risk"),
    "red_wines.csv": (1_599, "quality"),
    "iris.csv": (150, "Species"),
    "german_credit.csv": (1_000, "credit_risk"),
    "hmeq.csv": (5_960, "BAD"),
    "housing.csv": (20_640, "median_house_value"),
    "letter.csv": (20_000, "Letter"),
    "bank-additional.csv": (4_119, "y"),
    "crx.data": (691, "column_16"),
    "taiwan_credit.xlsx": (30_000, "default payment next month"),
}


@pytest.mark.parametrize("name", PUBLIC_DATA)
def test_public_data_uploads_with_no_options_and_trains(uploads, client, wait_for_job, shared, name):
    rows, target = PUBLIC_DATA[name]
    dataset = uploads.send((shared / "data" / name).read_bytes()).raise_for_status().json()
    assert dataset["rows"] == rows
    request = {"dataset_id": dataset["id"], "target": target, "algorithm": "cart", "params": {"max_depth": 4}}
    if name == "red_wines.csv":  # six whole numbers could as well be classes
        request["task"] = "regression"
    model = client.post("/v1/models", json=request).raise_for_status().json()
    wait_for_job(model["job_id"])
    assert client.get(f"/v1/models/{model['id']}").json()["size"]["leaves"] > 1
