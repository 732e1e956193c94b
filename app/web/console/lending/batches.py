"""The pages that apply a deployment's active version to a whole dataset."""

from contextlib import suppress

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.datasets.service import get_dataset
from app.errors import NotFound, Problem
from app.http.routing import Paging, ResourcesDep
from app.infra.resources import Resources
from app.jobs.service import get_job
from app.lending.batches import routes as api
from app.lending.batches.schemas import DecisionBatch, DecisionBatchRequest
from app.lending.batches.tables import DecisionBatchRecord
from app.lending.deployments.service import get_deployment
from app.pagination import PageQuery
from app.predictions.batches.service import list_batches
from app.web.console.forms.form import Form, PostedForm
from app.web.console.modelling.names import dataset_choices, dataset_name
from app.web.console.pages import Confirmation, confirm, redirect, render_page
from app.web.console.routing import needs, page_router

_BATCH = "/console/batch-decisions/{decision_batch_id}"

router = page_router()
router.get(f"{_BATCH}/file", **needs(Scope.TRAIN))(api.download_decision_batch)


@router.get("/console/deployments/{name}/batches", **needs(Scope.TRAIN))
def batch_form(name: str, request: Request, page: Paging, resources: ResourcesDep) -> Response:
    return _show_form(request, resources, name, page, Form())


@router.post("/console/deployments/{name}/batches", **needs(Scope.TRAIN))
async def start_batch(name: str, request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    try:
        batch = await api.create_decision_batch(
            name, form.read(DecisionBatchRequest), request, Response(), resources
        )
    except Problem as problem:
        return await run_in_threadpool(_show_form, request, resources, name, PageQuery(), form, problem)
    return redirect(_BATCH.format(decision_batch_id=batch.id))


@router.get(_BATCH, **needs(Scope.TRAIN))
def show_batch(decision_batch_id: str, request: Request, resources: ResourcesDep) -> Response:
    batch = api.get_decision_batch(decision_batch_id, resources)
    job, name = get_job(resources, batch.job_id), dataset_name(resources, batch.dataset_id)
    return render_page(request, "lending/jobs/batch", batch=batch, job=job, dataset_name=name)


@router.get(f"{_BATCH}/delete", **needs(Scope.TRAIN))
def confirm_delete(decision_batch_id: str, request: Request, resources: ResourcesDep) -> Response:
    batch = api.get_decision_batch(decision_batch_id, resources)
    effects = [
        "Its file of outcomes and reasons goes.",
        f"The dataset stays, and so does {batch.deployment}.",
    ]
    back = _BATCH.format(decision_batch_id=batch.id)
    return confirm(request, Confirmation("Delete this batch?", "Delete the batch", back, effects))


@router.post(f"{_BATCH}/delete", **needs(Scope.TRAIN))
def delete(decision_batch_id: str, resources: ResourcesDep) -> Response:
    name = api.get_decision_batch(decision_batch_id, resources).deployment
    api.delete_decision_batch(decision_batch_id, resources)
    return redirect(f"/console/deployments/{name}/batches")


def _show_form(
    request: Request,
    resources: Resources,
    name: str,
    page: PageQuery,
    form: Form,
    problem: Problem | None = None,
) -> Response:
    columns = []
    with suppress(NotFound):
        columns = [each.name for each in get_dataset(resources.db, form.text("dataset_id")).columns]
    return render_page(
        request,
        "lending/jobs/batches",
        problem,
        form,
        name=name,
        active=get_deployment(resources.db, name),
        datasets=dataset_choices(resources),
        columns=columns,
        page=list_batches(resources.db, DecisionBatchRecord, DecisionBatch, page, deployment=name),
    )
