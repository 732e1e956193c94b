"""The form that trains a model, and the progress of jobs."""

from fastapi import Request, Response

from app.auth.scopes import Scope
from app.datasets.schemas import Dataset
from app.datasets.service import get_dataset
from app.errors import Problem
from app.http.routing import ResourcesDep
from app.jobs.schemas import Job
from app.jobs.service import cancel_job, get_job
from app.models.planning.params import PARAMS
from app.models.planning.request import ModelRequest
from app.models.service import create_model
from app.web.console.forms.form import Form, PostedForm
from app.web.console.forms.settings import settings_of
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router

_PARAMS = {str(algorithm): settings_of(params, algorithm) for algorithm, params in PARAMS.items()}

router = page_router()


@router.get("/console/datasets/{dataset_id}/train", **needs(Scope.TRAIN))
def training_form(dataset_id: str, request: Request, resources: ResourcesDep) -> Response:
    form = Form({"algorithm": "cart", "holdout.fraction": "0.2"})
    return _show_form(request, get_dataset(resources.db, dataset_id), form)


@router.post("/console/datasets/{dataset_id}/train", **needs(Scope.TRAIN))
def train(dataset_id: str, request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    dataset = get_dataset(resources.db, dataset_id)
    try:
        return redirect(f"/console/models/{create_model(resources, _read_request(dataset_id, form)).id}")
    except Problem as problem:
        return _show_form(request, dataset, form, problem)


@router.get("/console/jobs/{job_id}", **needs(Scope.TRAIN))
def poll_job(job_id: str, resources: ResourcesDep) -> Job:
    return get_job(resources, job_id)


@router.post("/console/jobs/{job_id}/cancel", **needs(Scope.TRAIN))
def cancel(job_id: str, resources: ResourcesDep) -> Response:
    subject_id = cancel_job(resources.db, job_id).subject_id
    return redirect(f"/console/{'models' if subject_id.startswith('model') else 'comparisons'}/{subject_id}")


def _read_request(dataset_id: str, form: Form) -> ModelRequest:
    params = next((each for name, each in PARAMS.items() if name == form.text("algorithm")), None)
    given = params and form.collect(params, form.text("algorithm"), "params")
    return form.read(ModelRequest, dataset_id=dataset_id, params=given)


def _show_form(request: Request, dataset: Dataset, form: Form, problem: Problem | None = None) -> Response:
    return render_page(request, "modelling/train", problem, form, dataset=dataset, params=_PARAMS)
