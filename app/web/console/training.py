"""The form that trains a model, and the progress of jobs."""

import json

from fastapi import Request, Response
from starlette.datastructures import FormData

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
from app.web.console.forms import SubmittedForm, from_json, read_settings, settings_of, text_of, validate
from app.web.console.routing import needs, page_router, redirect, render_page

_PARAMS = {str(algorithm): settings_of(params, f"{algorithm}.") for algorithm, params in PARAMS.items()}
_ON_THE_FORM = {"dataset_id", "target", "algorithm", "params", "name", "holdout", "exclude", "group_column"}
_OTHER_SETTINGS = settings_of(
    ModelRequest, only=[name for name in ModelRequest.model_fields if name not in _ON_THE_FORM]
)

router = page_router()


@router.get("/console/datasets/{dataset_id}/train", **needs(Scope.TRAIN))
def training_form(dataset_id: str, request: Request, resources: ResourcesDep) -> Response:
    form = FormData(algorithm="cart", holdout="20")
    return _show_form(request, get_dataset(resources.db, dataset_id), form)


@router.post("/console/datasets/{dataset_id}/train", **needs(Scope.TRAIN))
def train(dataset_id: str, request: Request, form: SubmittedForm, resources: ResourcesDep) -> Response:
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
    resources.db.release_reserve()
    subject_id = cancel_job(resources.db, job_id).subject_id
    return redirect(f"/console/{'models' if subject_id.startswith('model') else 'comparisons'}/{subject_id}")


def _read_request(dataset_id: str, form: FormData) -> ModelRequest:
    algorithm, held_out = text_of(form, "algorithm"), from_json(text_of(form, "holdout"))
    fraction = held_out / 100 if isinstance(held_out, int | float) and 0 <= held_out < 100 else held_out
    fields = {
        **read_settings(form, _OTHER_SETTINGS),
        "dataset_id": dataset_id,
        "target": text_of(form, "target"),
        "algorithm": algorithm,
        "params": read_settings(form, _PARAMS.get(algorithm, [])),
        "name": text_of(form, "name").strip() or None,
        "holdout": None if fraction == 0 else {"fraction": fraction},
        "group_column": from_json(text_of(form, "group_column") or "null"),
        "exclude": form.getlist("exclude"),
    }
    return validate(ModelRequest, fields)


def _show_form(
    request: Request, dataset: Dataset, form: FormData, problem: Problem | None = None
) -> Response:
    # As JSON, so that no column's name can be taken for false.
    groupings = [{"id": json.dumps(column.name), "name": column.name} for column in dataset.columns]
    groupings.append({"id": "false", "name": "No column"})
    return render_page(
        request,
        "train",
        problem,
        dataset=dataset,
        form=form,
        params=_PARAMS,
        further=_OTHER_SETTINGS,
        groupings=groupings,
    )
