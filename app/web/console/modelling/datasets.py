"""The pages that upload a file, and show how it was read."""

from fastapi import Request, Response

from app.auth.scopes import Scope
from app.datasets import service
from app.datasets.routes import UploadTurn
from app.datasets.schemas import Dataset, RowQuery
from app.errors import Problem
from app.http.routing import Paging, ResourcesDep
from app.infra.resources import Resources
from app.pagination import PageQuery
from app.schemas import Name, RequestBody
from app.tabular.reading.options import ReadOptions
from app.web.console.forms.form import Form, PostedForm
from app.web.console.forms.settings import settings_of
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router

# The other options have controls of their own, since a tab or an empty text can't be typed.
READ_OPTIONS = settings_of(
    ReadOptions,
    only=[name for name in ReadOptions.model_fields if name not in ("separator", "quote", "types")],
)
_UNTYPABLE = {"tab": "\t", "space": " ", "none": ""}
_N_SHOWN_ROWS = 10

router = page_router()


class _Naming(RequestBody):
    name: Name | None = None


@router.get("/console/datasets", **needs(Scope.TRAIN))
def list_datasets(request: Request, page: Paging, resources: ResourcesDep) -> Response:
    return _show_list(request, resources, page, Form())


@router.post("/console/datasets", **needs(Scope.TRAIN, limit="max_upload_size"))
def upload(request: Request, form: PostedForm, resources: ResourcesDep, _: UploadTurn) -> Response:
    try:
        return redirect(f"/console/datasets/{create_dataset(resources, form).id}")
    except Problem as problem:
        return _show_list(request, resources, PageQuery(), form, problem)


@router.get("/console/datasets/{dataset_id}", **needs(Scope.TRAIN))
def show_dataset(dataset_id: str, request: Request, resources: ResourcesDep) -> Response:
    rows = service.get_rows(resources, dataset_id, RowQuery(limit=_N_SHOWN_ROWS)).items
    return render_page(
        request, "modelling/dataset", dataset=service.get_dataset(resources.db, dataset_id), rows=rows
    )


def create_dataset(resources: Resources, form: Form) -> Dataset:
    """Store the file of an upload form."""
    file, name = form.file("file"), form.read(_Naming).name
    marks = {key: _UNTYPABLE.get(form.text(key), form.text(key) or None) for key in ("separator", "quote")}
    options = form.read(ReadOptions, **marks)
    return service.create_dataset(resources, file.file, file.filename or "", name, options)


def _show_list(
    request: Request, resources: Resources, page: PageQuery, form: Form, problem: Problem | None = None
) -> Response:
    datasets = service.list_datasets(resources.db, page)
    return render_page(request, "modelling/datasets", problem, page=datasets, form=form, options=READ_OPTIONS)
