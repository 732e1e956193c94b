"""The demo's ids in the OpenAPI examples, so that "Try it out" works with no editing."""

from app.demo.resources import SPARE, DemoResources, Json
from app.predictions.schemas import EXAMPLE_APPLICANT
from leafpath import Result

_TO_DELETE = "demo spare, to try deleting"
_TO_CANCEL = "demo spare, to try cancelling"


def make_spares(demo: DemoResources) -> dict[str, Json]:
    """Create resources for the examples that delete, cancel or change, so that those break no other.

    Lists show the newest first, so each spare is made before the real resources of its kind.
    """
    dataset_id = demo.dataset(_TO_DELETE)["id"]
    to_cancel = {"job_id": demo.cancelled_job_id(_TO_CANCEL)}
    job_id, model_id = demo.cancelled_job_id(_TO_DELETE), demo.model(_TO_DELETE, "cart")["id"]
    name = demo.deployment(SPARE, demo.tree.id)
    to_change = {"name": demo.deployment(f"{SPARE}-to-change", demo.forest.id)}
    to_delete = {
        "dataset_id": dataset_id,
        "model_id": model_id,
        "job_id": job_id,
        "batch_id": demo.batch(model_id, dataset_id)["id"],
        "decision_batch_id": demo.decision_batch(dataset_id)["id"],
        "name": name,
        "decision_id": demo.decision(SPARE, EXAMPLE_APPLICANT)["id"],
        "preview_id": demo.preview(model_id, dataset_id)["id"],
        "evaluation_id": demo.evaluation([model_id], dataset_id)["id"],
    }
    to_review = {"decision_id": demo.decision(f"{SPARE}-to-review", EXAMPLE_APPLICANT, review=None).id}
    return {
        "cancel": to_cancel,
        "delete": to_delete,
        "put": to_change,
        "rollback": to_change,
        "review": to_review,
    }


def fill_in_examples(openapi: Json, demo: DemoResources, spares: dict[str, Json], decision: Result) -> None:
    """Set each path parameter's and each request body's example to one of the demo's resources."""
    # The example only reports again what is already on record, since any other report would be made up.
    repayments = [{"decision_id": loan.id, "went_bad": False}] if (loan := demo.repaid_loan()) else []
    defaults = _default_values(demo) | {
        "decision_id": decision["id"],
        "outcomes": repayments,
        "by": "age",
    }
    special = spares | {
        "rules": {"model_id": demo.rules.id},
        "pruning": {"model_id": demo.tree.id},
        "loss": {"model_id": demo.scorecard.id},
        "scorecard": {"model_id": demo.scorecard.id},
    }
    for address, operations in openapi["paths"].items():
        for method, operation in operations.items():
            values = defaults | special.get(method, special.get(address.rpartition("/")[2], {}))
            for parameter in operation.get("parameters", []):
                if parameter["in"] == "path" or parameter.get("required"):
                    parameter["example"] = values[parameter["name"]]
    for schema in openapi["components"]["schemas"].values():
        for example in schema.get("examples", []):
            example.update({field: defaults[field] for field in example.keys() & defaults})


def _default_values(demo: DemoResources) -> Json:
    dataset_id, model_id = demo.loans.id, demo.forest.id
    model_ids = [demo.tree.id, model_id]
    return {
        "model_ids": model_ids,
        "evaluation_id": demo.evaluation(model_ids, dataset_id)["id"],
        "dataset_id": dataset_id,
        "model_id": model_id,
        "model_name": model_id,
        "model_version": "1",
        "tree": 0,
        "feature": "credit_score",
        "job_id": demo.forest.job_id,
        "batch_id": demo.batch(model_id, dataset_id)["id"],
        "decision_batch_id": demo.decision_batch(dataset_id)["id"],
        "key_id": demo.key(_TO_DELETE)["id"],
        "name": demo.deployment_name,
        "version": 1,
        "extract_id": demo.extract()["id"],
        "preview_id": demo.preview(model_id, dataset_id)["id"],
    }
