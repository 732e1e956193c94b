"""Checks that apply to every operation in the OpenAPI document."""

import re

import pytest

OPEN_PATHS = re.compile(r"/healthz|/readyz|/v2/health/live|/v2/.*/ready")
SCOPES = ["score", "review", "train", "admin"]


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


@pytest.fixture(scope="module")
def operations(document):
    paths = document["paths"].items()
    return [(method.upper(), path, spec) for path, methods in paths for method, spec in methods.items()]


def test_every_operation_has_a_summary_and_typed_responses(operations):
    for method, path, spec in operations:
        assert spec["summary"] != spec["operationId"].replace("_", " ").title(), f"{method} {path}"
        assert any(status.startswith("2") for status in spec["responses"]), f"{method} {path}"
        for status, response in spec["responses"].items():
            content = response.get("content", {})
            assert content or status == "204", (method, path, status)
            assert all(media.get("schema") for media in content.values()), (method, path, status)
            errors = "application/json" if path.startswith("/v2") else "application/problem+json"
            assert status < "400" or list(content) == [errors], (method, path, status)


def test_the_main_job_comes_first_and_in_order(document, operations):
    assert document["tags"][0]["name"] == "Main job"
    steps = [(method, path) for method, path, spec in operations if spec["tags"] == ["Main job"]]
    assert steps == [
        ("POST", "/v1/datasets"),
        ("POST", "/v1/models"),
        ("GET", "/v1/jobs/{job_id}"),
        ("GET", "/v1/models/{model_id}"),
        ("POST", "/v1/models/{model_id}/predictions"),
        ("PUT", "/v1/deployments/{name}"),
        ("POST", "/v1/deployments/{name}/decisions"),
    ]


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = [inner for name, inner in value.items() if name not in ("x-exact", "examples")]
    for inner in value if isinstance(value, list) else ():
        yield from objects_in(inner)


def test_no_schema_has_a_form_that_breaks_a_client_generator(document):
    for name, schema in document["components"]["schemas"].items():
        assert name.isalnum() and schema["title"] == name
    for schema in objects_in(document):
        assert not schema.keys() & {"oneOf", "allOf", "prefixItems", "patternProperties", "const"}, schema
        assert schema.get("anyOf", [{}, {"type": "null"}])[1:] == [{"type": "null"}], schema
        if fields := schema.get("properties"):
            assert not [each for each in fields.values() if isinstance(each.get("default"), dict)], schema
            assert "null" not in [each.get("type") for each in fields.values()], schema


def test_every_reference_resolves(client, document):
    names = set(re.findall(r'"#/components/schemas/([^"]+)"', client.get("/openapi.json").text))
    assert "ProblemDetails" in names
    assert names <= set(document["components"]["schemas"])
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"


@pytest.mark.database
def test_every_operation_refuses_no_key_and_a_lesser_scope(server, client_with_scope, operations):
    stranger = server.client_with(None)
    holders = {scope: client_with_scope(scope) for scope in SCOPES}
    for method, path, spec in operations:
        if OPEN_PATHS.fullmatch(path):
            continue
        url = re.sub(r"\{\w+\}", "0", path)
        assert stranger.request(method, url).status_code == 401, (method, path)
        for scope, holder in holders.items():
            status = holder.request(method, url).status_code
            assert str(status) in spec["responses"], (method, path, status)
            is_allowed = spec["x-scope"] == "score" or scope in (
                "admin",
                spec["x-scope"],
                spec.get("x-or-scope"),
            )
            assert (status != 403) == is_allowed, (method, path, scope)


def test_a_score_key_can_only_predict_decide_and_read_by_id(operations):
    for method, path, spec in operations:
        if spec.get("x-scope") == "score" and path.startswith("/v1"):
            assert path.startswith(("/v1/models/{", "/v1/decisions/{")) or path.endswith(
                ("/decisions", "/outcomes")
            ), path
            about_a_row = (
                "/predictions",
                "/decisions",
                "/outcomes",
                "/pictures/path",
                "/pictures/contributions",
                "/counterfactuals",
                "/what-if",
            )
            assert method == "GET" or path.endswith(about_a_row), (method, path)
        if path.startswith("/v1/keys"):
            assert spec["x-scope"] == "admin", (method, path)
