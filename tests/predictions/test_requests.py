"""Tests of requests for predictions: what is refused, and empty and large ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api import Api, answer

COLUMNS = {"age": [20, 30, 40] * 30, "job": ["a", "b"] * 45, "y": ["bad", "good", "good"] * 30}
ROW = {"age": 25, "job": "a"}


@pytest.fixture(scope="module")
def model(api):
    return api.train(COLUMNS, algorithm="random_forest")


@pytest.mark.parametrize(
    ("rows", "options", "row", "field", "words"),
    [
        ([ROW, {"job": "a"}], {}, 1, "age", "absent"),
        ([{**ROW, "age": "old"}], {}, 0, "age", "'old' can't be read"),
        ([{**ROW, "job": ["a"]}], {}, 0, "job", "one value"),
        ([{**ROW, "age": 10**400}], {}, 0, "age", "too large"),
        ([[25, "a"]], {}, None, "rows.0", "object"),
        (ROW, {}, None, "rows", "array"),
        ([ROW], {"explain": ["path"]}, None, "explain.0", "'paths'"),
        ([ROW], {"max_paths": 0}, None, "max_paths", "1"),
        ([ROW], {"max_path": 1}, None, "max_path", "Did you mean 'max_paths'?"),
    ],
)
def test_a_bad_request_is_refused_with_its_place(api, model, rows, options, row, field, words):
    [error] = answer(api.post_rows(model, rows, **options), 422)["errors"]
    assert (error["row"], error["field"]) == (row, field)
    assert words in error["message"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"rows": [{"age": 1e999, "job": "a"}]}']
)
def test_a_body_that_is_not_such_json_is_refused(client, model, body):
    assert client.post(f"/v1/models/{model['id']}/predictions", content=body).status_code == 422


def test_a_key_and_a_model_are_needed(api, server, model):
    assert Api(server.client_with(None)).post_rows(model, [ROW]).status_code == 401
    assert api.post_rows({"id": "nothing"}, [ROW]).status_code == 404


def test_no_rows_give_no_predictions(api, model):
    assert api.predict(model, []) == api.predict(model, [], explain=["contributions"]) == []


def test_a_large_request_gives_each_row_its_own_result(api, model):
    rows = [{"age": age, "job": "b"} for age in range(15, 45)]
    alone = [api.predict(model, [row])[0] for row in rows]
    assert len(alone[0]["paths"]) == 3
    assert api.predict(model, rows * 100) == alone * 100


def test_limits_are_named_and_a_tiny_cache_still_serves_every_model(start_server):
    api = Api(start_server(max_prediction_rows=10, max_prediction_paths=200, model_cache_size=1).client)
    models = [api.train(COLUMNS, algorithm="random_forest", seed=seed) for seed in range(3)]

    assert "MAX_PREDICTION_ROWS" in answer(api.post_rows(models[0], [ROW] * 11), 413)["detail"]
    assert (
        "MAX_PREDICTION_PATHS" in answer(api.post_rows(models[0], [ROW] * 3, max_paths=None), 413)["detail"]
    )
    expected = [api.predict(model, [ROW] * 2, max_paths=None) for model in models]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda model: api.predict(model, [ROW] * 2, max_paths=None), models * 10)
        assert list(answers) == expected * 10
