"""The pages that score a whole file with a model, and download the result."""

from fastapi import Request, Response

from app.auth.scopes import Scope
from app.datasets.routes import UploadTurn
from app.datasets.service import get_dataset
from app.errors import Problem
from app.http.routing import ResourcesDep
from app.infra.resources import Resources
from app.jobs.service import get_job
from app.models.model import Model
from app.models.routes import LoadedModel
from app.models.service import get_model
from app.predictions.batches import service
from app.predictions.batches.routes import download_batch
from app.predictions.batches.schemas import Batch, BatchRequest
from app.predictions.batches.tables import BatchRecord
from app.web.console.forms.form import Form, PostedForm
from app.web.console.modelling.datasets import READ_OPTIONS, create_dataset
from app.web.console.modelling.names import LATEST, dataset_choices, dataset_name, model_name
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router

router = page_router()
router.add_api_route("/console/results/{batch_id}/file", download_batch, **needs(Scope.TRAIN))


@router.get("/console/models/{model_id}/score", **needs(Scope.TRAIN))
def choose_file(
    model_id: str, request: Request, model: LoadedModel, resources: ResourcesDep, dataset_id: str = ""
) -> Response:
    if dataset_id:
        return redirect(_options_address(resources, model_id, dataset_id))
    return _show_files(request, resources, model_id, model, Form())


@router.post("/console/models/{model_id}/score", **needs(Scope.TRAIN, limit="max_upload_size"))
def upload(
    model_id: str,
    request: Request,
    form: PostedForm,
    model: LoadedModel,
    resources: ResourcesDep,
    _: UploadTurn,
) -> Response:
    try:
        return redirect(_options_address(resources, model_id, create_dataset(resources, form).id))
    except Problem as problem:
        return _show_files(request, resources, model_id, model, form, problem)


@router.get("/console/models/{model_id}/score/{dataset_id}", **needs(Scope.TRAIN))
def options_form(
    model_id: str, dataset_id: str, request: Request, model: LoadedModel, resources: ResourcesDep
) -> Response:
    ids = [column.name for column in get_dataset(resources.db, dataset_id).columns if column.identifier]
    form = Form.showing(BatchRequest, {"keep_columns": ids, "explain": ["paths"], "format": "csv"})
    return _show_options(request, resources, model_id, model, dataset_id, form)


@router.post("/console/models/{model_id}/score/{dataset_id}", **needs(Scope.TRAIN))
def score(
    model_id: str,
    dataset_id: str,
    request: Request,
    form: PostedForm,
    model: LoadedModel,
    resources: ResourcesDep,
) -> Response:
    try:
        body = form.read(BatchRequest, dataset_id=dataset_id, explain=form.choices("explain"))
        return redirect(f"/console/results/{service.create_batch(resources, model_id, model, body).id}")
    except Problem as problem:
        return _show_options(request, resources, model_id, model, dataset_id, form, problem)


@router.get("/console/results/{batch_id}", **needs(Scope.TRAIN))
def show_result(batch_id: str, request: Request, resources: ResourcesDep) -> Response:
    batch = service.get_batch(resources.db, BatchRecord, Batch, batch_id)
    return render_page(
        request,
        "modelling/result",
        batch=batch,
        job=get_job(resources, batch.job_id),
        model_name=model_name(resources, batch.model_id),
        dataset_name=dataset_name(resources, batch.dataset_id),
    )


def _options_address(resources: Resources, model_id: str, dataset_id: str) -> str:
    model, dataset = get_model(resources.db, model_id), get_dataset(resources.db, dataset_id)
    return f"/console/models/{model.id}/score/{dataset.id}"


def _show_files(
    request: Request,
    resources: Resources,
    model_id: str,
    model: Model,
    form: Form,
    problem: Problem | None = None,
) -> Response:
    batches = service.list_batches(resources.db, BatchRecord, Batch, LATEST).items
    return render_page(
        request,
        "modelling/score",
        problem,
        form,
        details=get_model(resources.db, model_id),
        model=model,
        options=READ_OPTIONS,
        datasets=dataset_choices(resources),
        results=[batch for batch in batches if batch.model_id == model_id],
    )


def _show_options(
    request: Request,
    resources: Resources,
    model_id: str,
    model: Model,
    dataset_id: str,
    form: Form,
    problem: Problem | None = None,
) -> Response:
    details, dataset = get_model(resources.db, model_id), get_dataset(resources.db, dataset_id)
    return render_page(
        request, "modelling/score_options", problem, form, details=details, model=model, dataset=dataset
    )
