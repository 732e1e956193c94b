"""Hooks for schemathesis. Random ids and bodies seldom pass the first check, so most cases get real ones."""

import os
from random import Random

import schemathesis

from tests.http.examples import example_of, with_exact_unions

MODEL_IDS = os.environ["FUZZ_MODEL_IDS"].split()
SMALL_DATASET_ID = os.environ["FUZZ_DATASET_ID"]
REAL_FIELDS = {"dataset_id", "model_id", "model_ids", "target", "bad_class", "rows", "row", "applicant"}

random = Random(os.environ["FUZZ_SEED"])
operations_seen = set()
requests_seen = set()


def use_real_value():
    return random.random() < 0.8


@schemathesis.hook
def before_load_schema(context, raw_schema):
    raw_schema.update(with_exact_unions(raw_schema))


@schemathesis.hook
def before_call(context, case, kwargs):
    operation = case.operation
    document = operation.schema.raw_schema
    spec = document["paths"][operation.path][operation.method]
    in_path = [parameter for parameter in spec.get("parameters", []) if parameter["in"] == "path"]
    content = spec.get("requestBody", {}).get("content", {}).get("application/json")
    if operation.label not in operations_seen and case.method.lower() == operation.method:
        # An operation's first case is the example of the docs page, so that it succeeds under any seed.
        operations_seen.add(operation.label)
        case.path_parameters = {parameter["name"]: parameter["example"] for parameter in in_path}
        case.query, case.headers = {}, {}
        if content:
            case.body, case.media_type = example_of(document, content["schema"]), "application/json"
        return
    for parameter in in_path:
        if parameter["schema"]["type"] == "string" and use_real_value():
            case.path_parameters[parameter["name"]] = real_value(parameter, case.method)
    if content and isinstance(case.body, dict) and use_real_value():
        example = example_of(document, content["schema"])
        if example.get("dataset_id"):  # on the demo's own, most of the test's time would go to training
            example = example | {"dataset_id": SMALL_DATASET_ID}
        blended = blend(case.body, example)
        # Many cases blend to the same request, which would only repeat a job. Those are sent as generated.
        request = repr(
            (operation.label, case.method, case.path_parameters, case.query, case.headers, blended)
        )
        if request not in requests_seen:
            requests_seen.add(request)
            case.body = blended


def real_value(parameter, method):
    takes_any_model = parameter["name"] in ("model_id", "model_name") and method != "DELETE"
    return random.choice(MODEL_IDS) if takes_any_model and random.random() < 0.5 else parameter["example"]


def blend(generated, example):
    """Return the example, with some fields replaced by generated ones."""
    return example | {
        name: value
        for name, value in generated.items()
        if random.random() < (0.1 if name in REAL_FIELDS else 0.5)
    }
