"""Put the demo's ids into the OpenAPI document, so that "Try it out" works as it stands."""

from app.demo.stock import DEPLOYMENT, Json, Stock
from app.predictions.schemas import EXAMPLE_APPLICANT

_SPARE = "demo spare, to try deleting"


def fill_in_examples(openapi: Json, stock: Stock, model: Json) -> None:
    """What deletes or cancels gets spares of its own, so that trying it breaks no other example."""
    model_ids = [stock.model("demo tree", "cart")["id"], model["id"]]
    usual = {
        "model_ids": model_ids,
        "evaluation_id": stock.evaluation(model_ids, stock.loans["id"])["id"],
        "dataset_id": stock.loans["id"],
        "model_id": model["id"],
        "model_name": model["id"],
        "model_version": "1",
        "tree": 0,
        "job_id": model["job_id"],
        "batch_id": stock.batch(model["id"], stock.loans["id"])["id"],
        "key_id": stock.key(_SPARE)["id"],
        "name": DEPLOYMENT,
        "version": 1,
        "decision_id": stock.decision(DEPLOYMENT, "A-1001", EXAMPLE_APPLICANT)["id"],
        "preview_id": stock.preview(DEPLOYMENT, model["id"], stock.loans["id"])["id"],
    }
    to_cancel = usual | {"job_id": stock.cancelled_job_id("demo spare, to try cancelling")}
    rule_set = usual | {"model_id": stock.model("demo rules", "c50", rules=True)["id"]}
    by_ending = {"cancel": to_cancel, "rules": rule_set, "pruning": usual | {"model_id": model_ids[0]}}
    to_delete = usual | _spares(stock, model["id"])
    for address, operations in openapi["paths"].items():
        for method, operation in operations.items():
            values = to_delete if method == "delete" else by_ending.get(address.rpartition("/")[2], usual)
            for parameter in operation.get("parameters", []):
                if parameter["in"] == "path":
                    parameter["example"] = values[parameter["name"]]
    for schema in openapi["components"]["schemas"].values():
        for example in schema.get("examples", []):
            example.update({field: usual[field] for field in example.keys() & usual})


def _spares(stock: Stock, lasting_model_id: str) -> Json:
    dataset_id, model_id = stock.dataset(_SPARE)["id"], stock.model(_SPARE, "cart")["id"]
    return {
        "dataset_id": dataset_id,
        "model_id": model_id,
        "job_id": stock.cancelled_job_id(_SPARE),
        "batch_id": stock.batch(model_id, dataset_id)["id"],
        "name": stock.deployment("spare", lasting_model_id)["name"],
        "decision_id": stock.decision(DEPLOYMENT, "spare", EXAMPLE_APPLICANT)["id"],
        "preview_id": stock.preview(DEPLOYMENT, model_id, dataset_id)["id"],
        "evaluation_id": stock.evaluation([model_id], dataset_id)["id"],
    }
