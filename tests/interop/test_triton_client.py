"""Triton's own client must get the answers of `/v1`."""

import json

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from tests.api import answer
from tests.interop.rows import loan_rows, scores_of, spoil
from tests.predictions.applicants import FEATURES
from tests.servers import ADMIN_KEY

KEY = {"Authorization": f"Bearer {ADMIN_KEY}"}

both_modes = pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])


@pytest.fixture
def triton(server):
    with InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def tensor(name, values, binary=True):
    return InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype)).set_data_from_numpy(
        values, binary
    )


def infer(triton, name, rows, binary=True, **options):
    """Send what the model's metadata asks for."""
    metadata = triton.get_model_metadata(name, options.get("model_version", ""), KEY)
    inputs = []
    for each in metadata["inputs"]:
        values = [row[each["name"]] for row in rows]
        texts = np.array([value or "" for value in values], object)
        inputs.append(
            tensor(each["name"], texts if each["datatype"] == "BYTES" else np.array(values, float), binary)
        )
    outputs = None if binary else [InferRequestedOutput(each["name"], False) for each in metadata["outputs"]]
    return triton.infer(name, inputs, outputs=outputs, headers=dict(KEY), **options)


def texts(result, name):
    return [text.decode() if isinstance(text, bytes) else text for text in result.as_numpy(name)]


def assert_same(api, model, rows, result):
    expected = api.predict(model, rows, max_paths=1)
    if model["classes"]:
        assert result.as_numpy("probabilities").tolist() == scores_of(expected)
        assert json.loads(result.get_output("probabilities")["parameters"]["classes"]) == model["classes"]
    assert texts(result, "prediction") == [each["prediction"] for each in expected]
    assert texts(result, "rule") == [each["paths"][0]["rule"] for each in expected]
    assert list(map(bool, texts(result, "notices"))) == [bool(each["notices"]) for each in expected]


@both_modes
def test_hmeq_with_missing_values_and_unseen_categories(api, triton, shared, public_rows, binary):
    content = (shared / "data/hmeq.csv").read_bytes()
    model = api.train(content, target="BAD", algorithm="random_forest", params={"n_trees": 20})
    rows = public_rows("hmeq.csv")[:1000]
    rows += spoil(rows, model["features"])
    assert_same(api, model, rows, infer(triton, model["id"], rows, binary))


@pytest.mark.parametrize(
    "request_",
    [
        {"target": "loss"},
        {"target": "grade", "algorithm": "c50", "params": {"trials": 3}},
        {"algorithm": "c50", "params": {"rules": True}},
        {"prepare": [{"step": "fill", "columns": ["job", "income"], "method": "random"}]},
    ],
    ids=["regression", "boosted", "rules", "prepared"],
)
def test_every_kind_of_model_in_both_modes(api, triton, train_on_loans, request_):
    model, rows = train_on_loans(**request_), spoil(loan_rows(), FEATURES)
    for binary in (True, False):
        for some in (rows, rows[:1], []):
            assert_same(api, model, some, infer(triton, model["id"], some, binary))


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_a_compressed_request(api, triton, forest, algorithm):
    result = infer(
        triton, forest["id"], loan_rows(), request_compression_algorithm=algorithm, request_id="é1"
    )
    assert_same(api, forest, loan_rows(), result)
    assert result.get_response()["id"] == "é1"


@pytest.fixture(scope="module")
def stepped(api):
    """A tree that splits `x` at 0.35 and `n` at 10.5."""
    x, n = np.tile([0.3, 0.4], 100), np.repeat([10, 11], 100)
    model = api.train({"x": x, "n": n, "y": (x > 0.35) + 2.5 * (n > 10)}, task="regression", holdout=None)
    assert {node["condition"]["threshold"] for node in api.nodes(model)[1:]} == {0.35, 10.5}
    return model


@both_modes
@pytest.mark.parametrize(
    "dtype", ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "float16", "float32", "float64"]
)
def test_one_matrix_of_any_numeric_type(triton, stepped, dtype, binary):
    matrix = tensor("input-0", np.array([[0, 10], [1, 10], [0, 11], [1, 11]], dtype), binary)
    result = triton.infer(stepped["id"], [matrix], headers=dict(KEY))
    assert result.as_numpy("prediction").tolist() == [0, 1, 2.5, 3.5]


def test_bfloat16(triton, stepped):
    values = np.array([[0.25, 11], [0.5, 10]], triton_to_np_dtype("BF16"))
    matrix = InferInput("input-0", [2, 2], "BF16").set_data_from_numpy(values)
    assert triton.infer(stepped["id"], [matrix], headers=dict(KEY)).as_numpy("prediction").tolist() == [
        2.5,
        1,
    ]


@both_modes
def test_a_float32_on_a_threshold_goes_where_its_decimal_goes(triton, stepped, binary):
    on = np.float32(0.35)
    assert float(on) < 0.35
    x = np.array([np.nextafter(on, 0), on, np.nextafter(on, 1)], np.float32)
    inputs = [tensor("x", x, binary), tensor("n", np.full((3, 1), 10), binary)]
    assert triton.infer(stepped["id"], inputs, headers=dict(KEY)).as_numpy("prediction").tolist() == [0, 1, 1]


@both_modes
def test_booleans_and_numbers_as_categories(api, triton, binary):
    owns, branch = np.tile([True, False], 60), np.repeat([10, 20, 30], 40)
    table = {"owns": owns, "branch": branch, "y": np.where(owns & (branch == 20), "good", "bad")}
    model = api.train(api.upload(table, types={"branch": "categorical"}), holdout=None)
    inputs = [
        tensor("Branch", branch, binary),
        tensor("owns", owns, not binary),
        tensor("id", branch, binary),
    ]
    result = triton.infer(model["id"], inputs, headers=dict(KEY))
    assert texts(result, "prediction") == table["y"].tolist()


def test_health_needs_no_key_and_all_else_does(triton, forest):
    assert triton.is_server_live() and triton.is_server_ready()
    assert triton.is_model_ready(forest["id"]) and triton.is_model_ready(forest["id"], "1")
    assert not triton.is_model_ready(forest["id"], "2") and not triton.is_model_ready("nobody")
    assert triton.get_server_metadata(KEY)["extensions"] == ["binary_tensor_data"]
    with pytest.raises(InferenceServerException, match=r"^\[401\] Send an API key"):
        triton.get_model_metadata(forest["id"])


def test_a_deployment_gives_raw_and_calibrated_probabilities_and_records_nothing(
    api, client, triton, forest, train_on_loans
):
    tree, rows, address = train_on_loans(), loan_rows(20), "/v1/deployments/over-tensors"
    terms = {"bad_class": "bad", "policy": {"approve_below": 0.2, "decline_from": 0.6}}
    answer(client.put(address, json={**terms, "model_id": tree["id"], "calibration": "none"}))
    answer(client.put(address, json={**terms, "model_id": forest["id"], "calibration": "platt"}))

    active, first = (
        infer(triton, "over-tensors", rows),
        infer(triton, "over-tensors", rows, model_version="1"),
    )
    assert_same(api, forest, rows, active)
    assert_same(api, tree, rows, first)
    assert [each.get_response()["model_version"] for each in (first, active)] == ["1", "2"]
    assert [triton.is_model_ready("over-tensors", each) for each in ("", "1", "3", "x")] == [1, 1, 0, 0]
    assert answer(client.get("/v1/decisions", params={"deployment": "over-tensors"}))["items"] == []

    decisions = [answer(client.post(f"{address}/decisions", json={"applicant": row}), 201) for row in rows]
    raw, calibrated = active.as_numpy("probabilities")[:, 0], active.as_numpy("calibrated_probability")
    assert raw.tolist() == [each["raw_probability"] for each in decisions]
    assert calibrated == pytest.approx([each["probability"] for each in decisions], abs=1e-15)
    assert calibrated != pytest.approx(raw, abs=1e-3)
