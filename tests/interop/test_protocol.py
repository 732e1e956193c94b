"""The protocol's bodies as other clients write them, and malformed ones."""

import gzip
import json
import struct

import pytest

from tests.api import Api, answer
from tests.interop.rows import loan_rows

LENGTH = "Inference-Header-Content-Length"


@pytest.fixture(scope="module")
def model(api):
    return api.train({"x": [1, 2] * 30, "y": ["low", "high"] * 30})


@pytest.fixture(scope="module")
def post(client, model):
    def post(body, raw=None, **headers):
        head = body if isinstance(body, bytes) else json.dumps(body).encode()
        stated = {} if raw is None else {LENGTH: str(len(head))}
        return client.post(
            f"/v2/models/{model['id']}/infer", content=head + (raw or b""), headers=stated | headers
        )

    return post


def x(**changes):
    return {"name": "x", "shape": [2], "datatype": "FP64", "data": [1, 2], **changes}


def binary_x(size, **changes):
    return x(data=None, parameters={"binary_data_size": size}, **changes)


def error(response, status=400):
    assert response.headers["content-type"] == "application/json"
    [(field, message)] = answer(response, status).items()
    assert field == "error"
    return message


def test_a_data_frame_as_mlserver_encodes_it(api, client, forest):
    rows = loan_rows(30)
    inputs = [
        {
            "name": name,
            "shape": [30, 1],
            "datatype": "BYTES" if name in ("job", "insured", "opened") else "FP64",
            "parameters": {"content_type": "datetime"} if name == "opened" else None,
            "data": [row[name] for row in rows],
        }
        for name in rows[0]
    ]
    body = {"parameters": {"content_type": "pd", "headers": None}, "inputs": inputs, "outputs": None}
    response = client.post(f"/v2/models/{forest['id']}/infer", json=body)
    result = answer(response)
    assert result["id"] == response.headers["x-request-id"]
    assert [each["name"] for each in result["outputs"]] == ["prediction", "probabilities", "rule", "notices"]
    expected = [share for each in api.predict(forest, rows) for share in each["probabilities"].values()]
    assert (result["outputs"][1]["shape"], result["outputs"][1]["data"]) == ([30, 2], expected)


def test_a_column_of_mixed_objects_as_mlserver_encodes_it(post):
    mixed = x(
        shape=[3, 1], datatype="BYTES", data=["1", '"2"', "null"], parameters={"content_type": "pd_json"}
    )
    plain = x(shape=[3], data=[1, 2, None])
    assert answer(post({"inputs": [mixed]}))["outputs"] == answer(post({"inputs": [plain]}))["outputs"]
    assert "not JSON" in error(post({"inputs": [mixed | {"data": ["1", "two", "3"]}]}))


def test_outputs_come_as_asked_and_an_outputs_own_choice_wins(post):
    outputs = [{"name": "probabilities"}, {"name": "prediction", "parameters": {"binary_data": False}}]
    inputs = [x(shape=[2, 1], data=[[1], [2]])]
    response = post({"parameters": {"binary_data_output": True}, "inputs": inputs, "outputs": outputs})
    end = int(response.headers[LENGTH])
    probabilities, prediction = json.loads(response.content[:end])["outputs"]
    assert prediction["data"] == ["low", "high"] and "data" not in probabilities
    assert [share > 0.5 for share in struct.unpack("<4d", response.content[end:])] == [
        False,
        True,
        True,
        False,
    ]


def test_a_number_labelled_fp32_in_json_loses_no_digits(post):
    result = answer(post({"inputs": [x(datatype="FP32", data=[1.4999999999, 1e300])]}))
    assert result["outputs"][0]["data"] == ["low", "high"]


def test_the_health_bodies(server, model):
    stranger = server.client_with(None)
    assert answer(stranger.get("/v2/health/live")) == {"live": True}
    assert answer(stranger.get("/v2/health/ready")) == {"live": True, "ready": True}
    assert answer(stranger.get(f"/v2/models/{model['id']}/ready")) == {"name": model["id"], "ready": True}


@pytest.mark.parametrize(
    ("tensor", "raw", "cause"),
    [
        (x(shape=[3]), None, "doesn't fit"),
        (x(shape=[2, 1], data=[[1], [2, 3]]), None, "not FP64"),
        (x(shape=[1, 2**63]), None, "one matrix of the shape [rows, 1]"),
        (x(shape=[2, 0], data=[]), None, "[rows] or [rows, 1]"),
        (x(shape=[-1]), None, "shape"),
        (x(shape=[]), None, "shape"),
        (x(shape=[1] * 1000), None, "shape"),
        (x(datatype="FP128"), None, "datatype"),
        (x(data=[1, "2"]), None, "not FP64"),
        (x(datatype="INT32", data=[1, 2.5]), None, "not INT32"),
        (x(datatype="BYTES", data=["1", {}]), None, "not BYTES"),
        (x(data=[1, float("inf")]), None, "Row 1, field 'x': Infinity"),
        (x(datatype="FP32", data=[1, 10**400]), None, "Row 1, field 'x'"),
        (x(datatype="BYTES", data=["1", "many"]), None, "Row 1, field 'x'"),
        (x(data=None), None, "needs either"),
        (x(parameters={"binary_data_size": 16}), bytes(16), "needs either"),
        (x(parameters={"content_type": "base64"}), None, "content_type"),
        (x(), b"left over", "9 follow the JSON"),
        (binary_x(16), None, "add up to 16 bytes"),
        (binary_x(2**63), bytes(16), "add up to"),
        (binary_x(-1), bytes(16), "binary_data_size"),
        (binary_x(15), bytes(15), "take 16"),
        (binary_x(8, datatype="BYTES"), b"\xff\xff\xff\xff1234", "must hold 2 texts"),
        (binary_x(7, datatype="BYTES"), b"\x01\0\0\x001\0\0", "must hold 2 texts"),
        (binary_x(12, datatype="BYTES"), bytes(12), "must hold 2 texts"),
        (binary_x(9, datatype="BYTES"), b"\0\0\0\0\x01\0\0\0\xff", "not UTF-8 at element 1"),
    ],
)
def test_a_malformed_tensor_is_a_400_that_names_the_cause(post, tensor, raw, cause):
    assert cause in error(post({"inputs": [tensor]}, raw))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "Invalid JSON"),
        (b"[" * 100_000, "LEAFPATH_MAX_JSON_DEPTH"),
        (b'{"id": "\\ud800"}', "Invalid JSON"),
        ({"inputs": []}, "inputs"),
        ({"inputs": [x(), x()]}, "twice"),
        ({"inputs": [x(), x(name="z", shape=[3])]}, "3 rows"),
        ({"inputs": [x(name="a"), x(name="b")]}, "no input 'x'"),
        ({"inputs": [x()], "outputs": [{"name": "probability"}]}, "from prediction, probabilities"),
        (
            {"inputs": [x()], "outputs": [{"name": "rule", "parameters": {"classification": 2}}]},
            "classification",
        ),
    ],
    ids=range(9),
)
def test_a_malformed_request_is_a_400_that_names_the_cause(post, body, cause):
    assert cause in error(post(body))


@pytest.mark.parametrize("length", ["-1", "1e3", "", "99999", "9" * 5000], ids=lambda text: text[:6])
def test_a_wrong_json_length_is_a_400(post, length):
    assert LENGTH in error(post({"inputs": [x()]}, **{LENGTH: length}))


def test_a_damaged_or_unknown_compression_is_a_400(post):
    packed = gzip.compress(json.dumps({"inputs": [x()]}).encode())
    for body, encoding in [(packed[:-4], "gzip"), (packed * 2, "gzip"), (b"{}", "gzip"), (packed, "br")]:
        assert "Content-Encoding" in error(post(body, **{"Content-Encoding": encoding}))


def test_a_numeric_matrix_is_refused_for_a_model_with_words(client, forest):
    body = {"inputs": [x(shape=[1, 6], data=[1, 30, 1, 2, 0, 20240105])]}
    assert "'job' holds words" in error(client.post(f"/v2/models/{forest['id']}/infer", json=body))


def test_every_error_has_the_protocols_form(start_server):
    server = start_server("--no-worker", max_json_size="1KiB")
    client, stranger = server.client, server.client_with(None)
    dataset_id = Api(client).upload({"x": [1, 2] * 30, "y": ["low", "high"] * 30})
    address = f"/v2/models/{answer(Api(client).post_model(dataset_id), 202)['id']}"
    body = {"inputs": [x()]}

    refused = stranger.post(f"{address}/infer", json=body)
    assert "Bearer" in error(refused, 401) and refused.headers["www-authenticate"] == "Bearer"
    assert "not trained yet" in error(client.post(f"{address}/infer", json=body), 409)
    assert "not ready" in error(stranger.get(f"{address}/ready"), 409)
    assert "only version" in error(client.post(f"{address}/versions/2/infer", json=body), 404)
    assert "no deployment 'nobody'" in error(client.get("/v2/models/nobody"), 404)
    assert "nothing at this address" in error(client.post("/v2/repository/index"), 404)
    for content, encoding in [(bytes(1025), "identity"), (gzip.compress(bytes(100_000)), "gzip")]:
        response = client.post(f"{address}/infer", content=content, headers={"Content-Encoding": encoding})
        assert "LEAFPATH_MAX_JSON_SIZE" in error(response, 413)


def test_the_limit_on_rows_is_checked_before_any_is_read(post):
    assert "LEAFPATH_MAX_PREDICTION_ROWS" in error(post({"inputs": [x(shape=[2**63])]}), 413)


def test_a_length_left_over_from_another_request_is_named_as_the_cause(client, model):
    body = {"inputs": [{"name": "x", "shape": [1], "datatype": "FP64", "data": [1]}]}
    response = client.post(f"/v2/models/{model['id']}/infer", json=body, headers={LENGTH: "20"})
    assert response.status_code == 400 and LENGTH in response.json()["error"]
