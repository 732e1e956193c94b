"""The pages that make a dataset of a deployment's loans whose repayment is known."""

from fastapi import Request, Response

from app.auth.scopes import Scope
from app.errors import Problem
from app.http.routing import Paging, ResourcesDep
from app.infra.resources import Resources
from app.jobs.service import get_job
from app.lending.deployments.service import get_deployment
from app.lending.retraining import service
from app.lending.retraining.schemas import ExtractRequest
from app.pagination import PageQuery
from app.web.console.forms.form import Form, PostedForm, QueryForm
from app.web.console.lending.choices import read_period
from app.web.console.modelling.names import dataset_name
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router

router = page_router()


@router.get("/console/deployments/{name}/retraining", **needs(Scope.TRAIN))
def extract_form(
    name: str, request: Request, page: Paging, form: QueryForm, resources: ResourcesDep
) -> Response:
    return _show_form(request, resources, name, page, form)


@router.post("/console/deployments/{name}/retraining", **needs(Scope.TRAIN))
def start_extract(name: str, request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    try:
        extract = service.create_extract(resources, name, form.read(ExtractRequest, **read_period(form)))
    except Problem as problem:
        return _show_form(request, resources, name, PageQuery(), form, problem)
    return redirect(f"/console/extracts/{extract.id}")


@router.get("/console/extracts/{extract_id}", **needs(Scope.TRAIN))
def show_extract(extract_id: str, request: Request, resources: ResourcesDep) -> Response:
    extract = service.get_extract(resources, extract_id)
    job, name = get_job(resources, extract.job_id), dataset_name(resources, extract.dataset_id or "")
    return render_page(request, "lending/jobs/extract", extract=extract, job=job, dataset_name=name)


def _show_form(
    request: Request,
    resources: Resources,
    name: str,
    page: PageQuery,
    form: Form,
    problem: Problem | None = None,
) -> Response:
    get_deployment(resources.db, name)
    extracts = service.list_extracts(resources.db, page, deployment=name)
    return render_page(request, "lending/monitoring/retraining", problem, form, name=name, page=extracts)
