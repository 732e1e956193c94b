"""The form that imports a model."""

from fastapi import Request, Response

from app.auth.scopes import Scope
from app.datasets.routes import UploadTurn
from app.datasets.schemas import Dataset
from app.datasets.service import get_dataset
from app.errors import Problem
from app.http.routing import ResourcesDep
from app.infra.resources import Resources
from app.models.importing.schemas import ImportOptions
from app.models.importing.service import import_model
from app.schemas import Name, RequestBody
from app.web.console.forms.form import Form, PostedForm
from app.web.console.forms.settings import settings_of
from app.web.console.modelling.names import dataset_choices
from app.web.console.modelling.target_values import ColumnValue, list_values, read_target_map
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router

_OPTIONS = settings_of(
    ImportOptions,
    "options",
    only=["classes", "positive_class", "feature_names", "missing", "n_iterations", "class_weighted"],
)

router = page_router()


class _ImportRequest(RequestBody):
    name: Name | None = None
    options: ImportOptions


@router.get("/console/models/import", **needs(Scope.TRAIN))
def import_form(request: Request, resources: ResourcesDep) -> Response:
    return _show_form(request, resources, Form())


@router.post("/console/models/import", **needs(Scope.TRAIN, limit="max_upload_size"))
def import_file(request: Request, form: PostedForm, resources: ResourcesDep, _: UploadTurn) -> Response:
    try:
        file, options = form.file("file"), form.collect(ImportOptions, "options", "options")
        form.key_of_path["where"] = "options.where"
        for number in range(len(options.get("where", ()))):  # a row filter's faults lack the prefix
            form.key_of_path[f"where.{number}"] = form.key_of_path[f"options.where.{number}"]
        options["positive_class"] = form.text("options.positive_class") or None
        options["target_map"] = read_target_map(form, _reference(resources, form)[1], "target_map")
        form.key_of_path["options.target_map"] = "target_map"
        body = form.read(_ImportRequest, options=options)
        return redirect(f"/console/models/{import_model(resources, file.file, body.name, body.options).id}")
    except Problem as problem:
        return _show_form(request, resources, form, problem)


def _reference(resources: Resources, form: Form) -> tuple[Dataset | None, list[ColumnValue]]:
    """Return the chosen reference data, and the values of its target."""
    if not form.text("options.dataset_id"):
        return None, []
    dataset = get_dataset(resources.db, form.text("options.dataset_id"))
    return dataset, list_values(resources, dataset, form.exact("options.target"))


def _show_form(
    request: Request, resources: Resources, form: Form, problem: Problem | None = None
) -> Response:
    dataset, values = _reference(resources, form)
    return render_page(
        request,
        "modelling/import",
        problem,
        form,
        options=_OPTIONS,
        datasets=dataset_choices(resources),
        dataset=dataset,
        target_values=values,
    )
