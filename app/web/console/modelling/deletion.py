"""The pages that delete a dataset, a model, a comparison or a scored file, after saying what goes."""

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.datasets import service as datasets
from app.errors import Conflict
from app.evaluations import service as evaluations
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.jobs.service import delete_subject
from app.lending.deployments.schemas import DeploymentQuery
from app.lending.deployments.service import list_deployments
from app.models import service as models
from app.predictions.batches.schemas import Batch
from app.predictions.batches.service import get_batch
from app.predictions.batches.tables import BatchRecord
from app.web.console.modelling.names import model_name
from app.web.console.pages import Confirmation, confirm, may, redirect
from app.web.console.routing import needs, page_router
from app.web.formatting import counted
from app.web.plots.service import display_name

router = page_router()


@router.get("/console/datasets/{dataset_id}/delete", **needs(Scope.TRAIN))
def confirm_dataset(dataset_id: str, request: Request, resources: ResourcesDep) -> Response:
    dataset = datasets.get_dataset(resources.db, dataset_id)
    effects = [
        f"Its {counted(dataset.rows, 'row')} and the uploaded file, {dataset.file_name}, go for good.",
        "Models that were made from it stay, and keep scoring. They can't be trained on it again.",
        "Comparisons and scored files stay, with any columns that were copied into them.",
    ]
    if deployments := datasets.deployments_using(resources.db, dataset.id):
        effects.append(
            f"A model of {_named_deployments(deployments)} was made from it, so this needs an admin key."
        )
    question, back = f"Delete the dataset “{dataset.name}”?", f"/console/datasets/{dataset.id}"
    return confirm(request, Confirmation(question, "Delete the dataset", back, effects))


@router.post("/console/datasets/{dataset_id}/delete", **needs(Scope.TRAIN))
def delete_dataset(dataset_id: str, request: Request, resources: ResourcesDep) -> Response:
    datasets.delete_dataset(resources, dataset_id, even_if_deployed=may(request, Scope.ADMIN))
    return redirect("/console/datasets")


@router.get("/console/models/{model_id}/delete", **needs(Scope.TRAIN))
def confirm_model(model_id: str, request: Request, resources: ResourcesDep) -> Response:
    details = models.get_model(resources.db, model_id)
    if users := list_deployments(resources.db, DeploymentQuery(model_id=details.id)).items:
        raise Conflict(
            f"“{display_name(details)}” can't be deleted. A version of "
            f"{_named_deployments([each.name for each in users])} uses it, and needs it for rollbacks and "
            "replays even while another version is active."
        )
    effects = [
        "The model, its metrics and its report go for good.",
        f"Programs that score with {details.id} get an error from then on.",
        "Its dataset, its comparisons and the files that it scored stay.",
    ]
    question, back = f"Delete the model “{display_name(details)}”?", f"/console/models/{details.id}"
    return confirm(request, Confirmation(question, "Delete the model", back, effects))


@router.post("/console/models/{model_id}/delete", **needs(Scope.TRAIN))
async def delete_model(model_id: str, request: Request, resources: ResourcesDep) -> Response:
    await run_in_threadpool(models.delete_model, resources, model_id)
    get_services(request).models.forget(model_id)
    return redirect("/console/models")


@router.get("/console/comparisons/{evaluation_id}/delete", **needs(Scope.TRAIN))
def confirm_comparison(evaluation_id: str, request: Request, resources: ResourcesDep) -> Response:
    evaluation = evaluations.get_evaluation(resources.db, evaluation_id)
    effects = [
        f"The figures, curves and tests of its {counted(len(evaluation.model_ids), 'model')} go for good.",
        "The models and the dataset stay.",
    ]
    back = f"/console/comparisons/{evaluation.id}"
    return confirm(request, Confirmation("Delete this comparison?", "Delete the comparison", back, effects))


@router.post("/console/comparisons/{evaluation_id}/delete", **needs(Scope.TRAIN))
def delete_comparison(evaluation_id: str, resources: ResourcesDep) -> Response:
    evaluations.delete_evaluation(resources, evaluation_id)
    return redirect("/console/comparisons")


@router.get("/console/results/{batch_id}/delete", **needs(Scope.TRAIN))
def confirm_result(batch_id: str, request: Request, resources: ResourcesDep) -> Response:
    batch = get_batch(resources.db, BatchRecord, Batch, batch_id)
    effects = [
        f"Its {counted(batch.rows or 0, 'row')} of predictions go for good.",
        "The model and the dataset that was scored stay.",
    ]
    back = f"/console/results/{batch.id}"
    return confirm(request, Confirmation("Delete this scored file?", "Delete the file", back, effects))


@router.post("/console/results/{batch_id}/delete", **needs(Scope.TRAIN))
def delete_result(batch_id: str, resources: ResourcesDep) -> Response:
    model_id = get_batch(resources.db, BatchRecord, Batch, batch_id).model_id
    delete_subject(resources, BatchRecord, batch_id)
    return redirect(
        f"/console/models/{model_id}/score" if model_name(resources, model_id) else "/console/models"
    )


def _named_deployments(names: list[str]) -> str:
    return f"the deployment{'s' * (len(names) > 1)} {', '.join(names)}"
