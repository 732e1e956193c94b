"""Every operation gets the boundary values of every input: no 500, and no answer outside the schema.

Each request is the example of the docs page with one field changed, so that it gets past the other checks.
tests/http/fuzzing.py changes many at once, and at random.
"""

import json
from collections import deque
from urllib.parse import quote

from app.demo.loans import loans_csv
from tests.api import Api, answer
from tests.cli.test_demo import wait_for_greeting
from tests.http.boundary_values import Schemas
from tests.http.examples import example_of, with_exact_unions

N_LOANS = 200
MAY_NEVER_SUCCEED = {
    ("post", "/v1/models/import"),  # its file is a table, not a model
}
JSON, FORM = "application/json", "multipart/form-data"
METHODS = ["get", "put", "post", "patch", "delete"]  # in this order, so that little is read after it has gone
MODEL_PARAMETERS = {"model_id", "model_name"}
QUICK_PARAMS = {"random_forest": {"n_trees": 4}, "gradient_boosting": {"n_trees": 4}}


def few_loans():
    return b"".join(loans_csv().splitlines(keepends=True)[: N_LOANS + 1])


def upload_few_loans(client):
    return Api(client).upload(few_loans())


def models_of_every_kind(client, loans):
    api = Api(client)
    api.train(loans, target="income", algorithm="random_forest", params={"n_trees": 3})
    api.train(loans, target="housing", algorithm="c50", params={"trials": 2}, holdout=None)
    api.train(loans, target="outcome", algorithm="gradient_boosting", params={"n_trees": 4})
    models = answer(client.get("/v1/models"))["items"]
    return [model["id"] for model in models if model["status"] == "ready"]


def internal_errors(client):
    failed = answer(client.get("/v1/jobs", params={"status": "failed", "limit": 1000}))["items"]
    return [job for job in failed if "internal error" in job["error"]]


class Operation:
    """One operation of the document. A request to it is a dict, such as {"path": {...}, "body": ...}."""

    def __init__(self, client, document, schemas, address, method):
        self.address, self.method, self.faults = address, method, []
        self._client, self._schemas = client, schemas
        self._spec = document["paths"][address][method]
        self._starts_job = "202" in self._spec["responses"]
        self._parameters = self._spec.get("parameters", [])
        self._content = self._spec.get("requestBody", {}).get("content", {})
        self.example = {"path": {}, "query": {}, "header": {}}
        self._fields = schemas.resolve(self._content.get(JSON, {}).get("schema", {})).get("properties", {})
        for each in self._parameters:
            if each["in"] == "path" or each.get("required"):
                self.example[each["in"]][each["name"]] = each["example"]
        if JSON in self._content:
            self.example["body"] = example_of(document, self._content[JSON]["schema"])
        elif FORM in self._content:
            self.example["form"] = {"file": few_loans()}

    def use_dataset(self, dataset_id):
        """Have the example's job, if it starts one, work on that dataset and grow few trees."""
        if "dataset_id" in self._fields and self._starts_job:
            self.example["body"] = self.example["body"] | {"dataset_id": dataset_id}
        if "algorithm" in self._fields:
            self.example["body"]["params"] = QUICK_PARAMS.get(self.example["body"]["algorithm"], {})

    def send_example(self, model_ids):
        """Return whether the example succeeds, for its own kind of model or for another."""
        return any(map(self.send, [self.example, *self._kin(model_ids)]))

    def send_boundary_values(self, model_ids):
        """Send each change to the example or its kin, which take turns until one accepts what is allowed."""
        kin = deque(self._kin(model_ids))
        for request in kin:
            self.send(request)
        for place, change, is_allowed in self._changes():
            if not (kin and self._starts_job):  # one job for a change is enough
                self.send(_changed(self.example, place, change))
            elif not is_allowed:
                self.send(_changed(kin[0], place, change))
            if not (kin and is_allowed):
                continue
            for _ in range(len(kin) if "params" in change or not self._starts_job else 1):
                if self.send(_changed(kin[0], place, change)):
                    kin.rotate("params" not in change)  # an algorithm's parameters come one after another
                    break
                kin.rotate()
        if self._content:
            for raw in (b"", b"{", b"\xff"):
                self.send(self.example | {"raw": raw})

    def send(self, request):
        """Note any fault of the answer, and return whether it is a success."""
        path = {name: quote(_as_text(value), safe="") for name, value in request["path"].items()}
        headers = {name: _as_text(value).encode() for name, value in request["header"].items()}
        options = {"params": request["query"], "headers": headers}
        if "raw" in request:
            headers["Content-Type"], options["content"] = next(iter(self._content)), request["raw"]
        elif "form" in request:
            options["files"] = {name: _as_part(value) for name, value in request["form"].items()}
        elif "body" in request:
            headers["Content-Type"], options["content"] = JSON, json.dumps(request["body"])
        response = self._client.request(self.method, self.address.format(**path), **options)
        if fault := self._find_fault(response):
            self.faults.append(f"{self.method} {self.address}: {fault:.300}, for {request!r:.600}")
        if response.status_code == 202:  # or the queue would fill, and refuse the rest
            self._client.get(f"/v1/jobs/{response.json()['job_id']}", params={"wait": 120})
        return response.is_success

    def _kin(self, model_ids):
        """Return the example as it would be for other kinds of model."""
        if "algorithm" in self._fields:
            algorithms = self._schemas.resolve(self._fields["algorithm"])["enum"]
            changes = ({"algorithm": each, "params": QUICK_PARAMS.get(each, {})} for each in algorithms)
            return [_changed(self.example, "body", change) for change in changes]
        names = MODEL_PARAMETERS & self.example["path"].keys() if self.method != "delete" else ()
        return [_changed(self.example, "path", {name: each}) for name in names for each in model_ids]

    def _changes(self):
        """Yield where each change goes, the change, and whether the schema allows it."""
        for each in self._parameters:
            is_valid = self._schemas.validator(each["schema"]).is_valid
            for value in self._schemas.variants(each["schema"]):
                if _can_carry(each["in"], value):
                    yield each["in"], {each["name"]: value}, each["in"] == "query" and is_valid(value)
        for media_type, place in (JSON, "body"), (FORM, "form"):
            if schema := self._content.get(media_type, {}).get("schema"):
                plain = self.example[place] if place == "body" else {"file": "x"}
                for body in self._schemas.variants(schema, plain):
                    if isinstance(body, dict):
                        yield place, _difference(plain, body), self._schemas.validator(schema).is_valid(body)
                    elif place == "body":
                        yield place, body, False

    def _find_fault(self, response):
        responses, status = self._spec["responses"], response.status_code
        documented = responses.get(str(status), responses.get("default"))
        if status >= 500 or documented is None:
            return f"the status is {status}: {response.text}"
        if missing := [name for name in documented.get("headers", ()) if name not in response.headers]:
            return f"the answer lacks {missing}"
        content = {_bare(kind): each for kind, each in documented.get("content", {}).items()}
        media_type = _bare(response.headers.get("content-type", ""))
        if content and media_type not in content:
            return f"a {status} has the type {media_type!r}"
        if content and media_type.endswith("json"):
            validator = self._schemas.validator(content[media_type].get("schema", {}))
            for error in validator.iter_errors(answer(response, status)):
                return f"{error.instance_path} is outside the schema: {error.message}"
        return None


def _difference(plain, body):
    """Return the fields that differ, with `...` for each that is gone."""
    changed = {name: value for name, value in body.items() if repr(value) != repr(plain.get(name, ...))}
    return changed | dict.fromkeys(plain.keys() - body.keys(), ...)


def _changed(request, place, change):
    if isinstance(change, dict):
        change = {name: value for name, value in (request[place] | change).items() if value is not ...}
    return request | {place: change}


def _can_carry(place, value):
    if value is None or isinstance(value, dict) or (isinstance(value, list) and place != "query"):
        return False
    return {"path": value != "", "header": value != "\0"}.get(place, True)


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _as_part(value):
    return ("loans.csv", value) if isinstance(value, bytes) else (None, _as_text(value))


def _bare(media_type):
    return media_type.partition(";")[0]


def test_boundary_values_get_only_documented_answers(start_server):
    server = start_server("--demo", threads=1)
    wait_for_greeting(server)
    client = server.client
    loans = upload_few_loans(client)
    model_ids = models_of_every_kind(client, loans)
    document = with_exact_unions(answer(client.get("/openapi.json")))
    schemas = Schemas(document)
    operations = [
        Operation(client, document, schemas, address, method)
        for method in METHODS
        for address, methods in document["paths"].items()
        if method in methods
    ]
    for operation in operations:
        operation.use_dataset(loans)

    refused = {(each.method, each.address) for each in operations if not each.send_example(model_ids)}
    for operation in operations:
        operation.send_boundary_values(model_ids)
    for operation in operations:  # the lists now hold all that the boundary values made
        if operation.method == "get" and not operation.example["path"]:
            operation.send(operation.example)
    for address, methods in document["paths"].items():
        for method in {"patch", "trace"} - methods.keys():
            assert client.request(method, address.replace("{", "").replace("}", "")).status_code == 405

    faults = [fault for operation in operations for fault in operation.faults]
    assert not faults, "\n".join(faults)
    assert internal_errors(client) == []
    assert refused <= MAY_NEVER_SUCCEED, (
        "these refuse their own examples, so their boundary values prove little"
    )
