"""Put the demo's ids into the OpenAPI document, so that "Try it out" works as it stands."""

from app.demo.resources import SPARE, DemoResources, Json
from app.predictions.schemas import EXAMPLE_APPLICANT

_TO_DELETE = "demo spare, to try deleting"
_TO_CANCEL = "demo spare, to try cancelling"


def make_spares(stock: DemoResources) -> dict[str, Json]:
    """What deletes or cancels gets spares of its own, so that trying it breaks no other example.

    Lists show the newest first, so each spare is made before the real things of its kind.
    """
    dataset_id = stock.dataset(_TO_DELETE)["id"]
    to_cancel = {"job_id": stock.cancelled_job_id(_TO_CANCEL)}
    job_id, model_id = stock.cancelled_job_id(_TO_DELETE), stock.model(_TO_DELETE, "cart")["id"]
    name = stock.deployment(SPARE, stock.tree["id"])
    to_delete = {
        "dataset_id": dataset_id,
        "model_id": model_id,
        "job_id": job_id,
        "batch_id": stock.batch(model_id, dataset_id)["id"],
        "name": name,
        "decision_id": stock.decision(SPARE, EXAMPLE_APPLICANT)["id"],
        "preview_id": stock.preview(model_id, dataset_id)["id"],
        "evaluation_id": stock.evaluation([model_id], dataset_id)["id"],
    }
    return {"cancel": to_cancel, "delete": to_delete}


def fill_in_examples(openapi: Json, stock: DemoResources, spares: dict[str, Json], decision: Json) -> None:
    # A repayment goes by the id, because each try of the example decision adds one with the same reference.
    repayments = [{"decision_id": decision["id"], "went_bad": False}]
    usual = _usual_values(stock) | {"decision_id": decision["id"], "outcomes": repayments}
    special = spares | {"rules": {"model_id": stock.rules["id"]}, "pruning": {"model_id": stock.tree["id"]}}
    for address, operations in openapi["paths"].items():
        for method, operation in operations.items():
            values = usual | special.get(method, special.get(address.rpartition("/")[2], {}))
            for parameter in operation.get("parameters", []):
                if parameter["in"] == "path":
                    parameter["example"] = values[parameter["name"]]
    for schema in openapi["components"]["schemas"].values():
        for example in schema.get("examples", []):
            example.update({field: usual[field] for field in example.keys() & usual})


def _usual_values(stock: DemoResources) -> Json:
    dataset_id, model_id = stock.loans["id"], stock.forest["id"]
    model_ids = [stock.tree["id"], model_id]
    return {
        "model_ids": model_ids,
        "evaluation_id": stock.evaluation(model_ids, dataset_id)["id"],
        "dataset_id": dataset_id,
        "model_id": model_id,
        "model_name": model_id,
        "model_version": "1",
        "tree": 0,
        "job_id": stock.forest["job_id"],
        "batch_id": stock.batch(model_id, dataset_id)["id"],
        "key_id": stock.key(_TO_DELETE)["id"],
        "name": stock.deployment_name,
        "version": 1,
        "preview_id": stock.preview(model_id, dataset_id)["id"],
    }
