"""The pages that upload a file, and show how it was read."""

from fastapi import Request, Response
from starlette.datastructures import FormData, UploadFile

from app.auth.scopes import Scope
from app.datasets import service
from app.datasets.routes import UploadTurn
from app.datasets.schemas import Dataset, RowQuery
from app.errors import InvalidInput, Problem
from app.http.routing import Paging, ResourcesDep
from app.infra.resources import Resources
from app.pagination import PageQuery
from app.schemas import Name, RequestBody
from app.tabular.reading.options import ReadOptions
from app.web.console.forms import EMPTY_FORM, SubmittedForm, read_settings, settings_of, text_of, validate
from app.web.console.routing import needs, page_router, redirect, render_page

_OPTIONS = settings_of(ReadOptions)
_N_SHOWN_ROWS = 10

router = page_router()


class _Naming(RequestBody):
    name: Name | None


@router.get("/console/datasets", **needs(Scope.TRAIN))
def list_datasets(request: Request, page: Paging, resources: ResourcesDep) -> Response:
    return _show_list(request, resources, page, EMPTY_FORM)


@router.post("/console/datasets", **needs(Scope.TRAIN, limit="max_upload_size"))
def upload(request: Request, form: SubmittedForm, resources: ResourcesDep, _: UploadTurn) -> Response:
    try:
        return redirect(f"/console/datasets/{_create(resources, form).id}")
    except Problem as problem:
        return _show_list(request, resources, PageQuery(), form, problem)


@router.get("/console/datasets/{dataset_id}", **needs(Scope.TRAIN))
def show_dataset(dataset_id: str, request: Request, resources: ResourcesDep) -> Response:
    rows = service.get_rows(resources, dataset_id, RowQuery(limit=_N_SHOWN_ROWS)).items
    return render_page(request, "dataset", dataset=service.get_dataset(resources.db, dataset_id), rows=rows)


def _create(resources: Resources, form: FormData) -> Dataset:
    file = form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise InvalidInput.at("file", "Choose a file to upload.")
    name = validate(_Naming, {"name": text_of(form, "name").strip() or None}).name
    options = validate(ReadOptions, read_settings(form, _OPTIONS))
    return service.create_dataset(resources, file.file, file.filename, name, options)


def _show_list(
    request: Request, resources: Resources, page: PageQuery, form: FormData, problem: Problem | None = None
) -> Response:
    datasets = service.list_datasets(resources.db, page)
    return render_page(request, "datasets", problem, page=datasets, form=form, options=_OPTIONS)
