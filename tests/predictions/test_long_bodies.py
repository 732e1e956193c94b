"""A long body is parsed in pieces. It must give what its rows give in a short one."""

import json

import numpy as np
import pytest

from app.interop.protocol.long_tensors import parse_with_arrays
from app.predictions.bulk_parsing import parse_with_columns
from tests.api import answer, to_csv

N_ROWS = 3000
ROWS = [{"id": 10**18 + row, "age": [25, 31.5, None][row % 3], "Job": "a},{"} for row in range(3)]
SAFE_ROWS = [row | {"Job": job} for row, job in zip(ROWS, ["a", None, "é"], strict=True)]


@pytest.fixture(scope="module")
def model(api):
    columns = {"age": [20, 30, 40, -9] * 30, "job": ["a", "b", "é"] * 40, "y": ["bad", "good"] * 60}
    dataset_id = api.upload(to_csv(columns), missing_values=["-9"])
    return api.train(dataset_id, prepare=[{"step": "fill", "columns": "age", "method": "median"}])


def long_with(last):
    return SAFE_ROWS * (N_ROWS // 3) + [last]


def test_even_rows_are_read_as_columns():
    body = json.dumps({"explain": [], "rows": long_with(ROWS[0]), "max_paths": 2}, indent=1).encode()
    request = parse_with_columns(body)
    columns = request.pop("rows").by_name
    assert request == {"explain": [], "max_paths": 2}
    np.testing.assert_equal(columns["age"][-4:], [25, 31.5, np.nan, 25])
    assert columns["id"][:2] == [10**18, 10**18 + 1]


@pytest.mark.parametrize(
    "last",
    [
        *(
            {**ROWS[0], "age": age}
            for age in (-9, -9.0, 99, "30", "NA", "old", True, [1], 2**53 + 1, 10**400)
        ),
        *({**ROWS[0], "Job": job} for job in ("pilot", 1, 1.0, False, {"a": 1})),
        dict(reversed(ROWS[0].items())),
        {"age": 25, "job": "b"},
        {"id": 1, "age": 25},
        {**ROWS[0], "JOB": "b"},
        {},
    ],
)
def test_a_row_is_answered_as_if_alone(api, model, last):
    alone, among = api.post_rows(model, [last]), api.post_rows(model, long_with(last))
    if alone.is_success:
        assert json.dumps(answer(among)["predictions"][-1]) == json.dumps(alone.json()["predictions"][0])
    else:
        assert answer(among, 422)["errors"] == [fault | {"row": N_ROWS} for fault in alone.json()["errors"]]


@pytest.mark.parametrize(
    "layout",
    [
        '{"rows": %s, "rows": [{"age": 1}]}',
        '{"a": {"rows": %s}, "rows": []}',
        '[{"rows": %s}]',
        '{"x\\"rows": %s}',
    ],
)
def test_rows_in_another_place_are_not_taken_for_the_rows(layout):
    body = layout % json.dumps(SAFE_ROWS * 1000)
    assert parse_with_columns(body.encode()) == json.loads(body)


@pytest.mark.parametrize("rows", [ROWS * 1000, [{}] * 30_000, [{"a": [{"b": 1}, {"b": 2}]}] * 3000])
def test_what_only_looks_like_the_end_of_a_row_is_read_rightly(rows):
    found = parse_with_columns(json.dumps({"rows": rows}).encode())["rows"]
    if not isinstance(found, list):
        np.testing.assert_equal(found.by_name, {name: [row[name] for row in rows] for name in rows[0]})
    assert len(found) == len(rows)


def tensors(datatype, last, n_before):
    ages = ("25," if "INT" in datatype else "25.000001,") * n_before + last
    age = f'{{"name": "age", "shape": [{n_before + 1}], "data": [{ages}], "datatype": "{datatype}"}}'
    job = {"name": "job", "shape": [n_before + 1], "datatype": "BYTES", "data": ["a"] * (n_before + 1)}
    return f'{{"id": "1", "inputs": [{age}, {json.dumps(job)}]}}'.encode()


def test_a_long_tensor_of_floats_is_read_as_an_array():
    data = parse_with_arrays(tensors("FP64", "null", 10_000)).inputs[0].data
    assert isinstance(data, np.ndarray)
    np.testing.assert_equal(data, [25.000001] * 10_000 + [np.nan])


@pytest.mark.parametrize("datatype", ["FP64", "FP32", "INT64"])
@pytest.mark.parametrize(
    "last",
    ["-9", "99.0999984741211", "null", "NaN", "true", '"1"', "[1]", "1073741952", str(2**53 + 1), "1,"],
)
def test_a_tensors_value_is_answered_as_if_in_a_short_one(client, model, datatype, last):
    def outcome(n_before):
        response = client.post(f"/v2/models/{model['id']}/infer", content=tensors(datatype, last, n_before))
        if response.is_success:
            return [output["data"][-1] for output in response.json()["outputs"]]
        return response.json()["error"].replace(f"Row {n_before}", "").partition(" at line")[0]

    assert outcome(9000) == outcome(1)
