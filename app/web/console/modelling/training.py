"""The form that trains a model."""

from fastapi import Request, Response

from app.auth.scopes import Scope
from app.datasets.schemas import Dataset
from app.datasets.service import get_dataset
from app.errors import Problem
from app.http.routing import ResourcesDep
from app.infra.resources import Resources
from app.models.algorithms import DESCRIPTIONS
from app.models.planning.params import PARAMS
from app.models.planning.request import ModelRequest
from app.models.service import create_model
from app.web.console.forms.form import Form, PostedForm
from app.web.console.forms.settings import settings_of
from app.web.console.modelling.names import dataset_choices
from app.web.console.modelling.target_values import list_values
from app.web.console.modelling.training_request import COLUMN_PREFIX, read_training_request
from app.web.console.pages import redirect, render_page
from app.web.console.routing import needs, page_router

_PARAMS = {str(algorithm): settings_of(params, algorithm) for algorithm, params in PARAMS.items()}
_FURTHER_SETTINGS = settings_of(ModelRequest, only=["task", "group_copies", "seed"])
_DEFAULTS = {"algorithm": "cart", "holdout": "random", "holdout.percent": "20"}

router = page_router()


@router.get("/console/datasets/{dataset_id}/train", **needs(Scope.TRAIN))
def training_form(dataset_id: str, request: Request, resources: ResourcesDep) -> Response:
    return _show_form(request, resources, get_dataset(resources.db, dataset_id), Form(_DEFAULTS))


@router.post("/console/datasets/{dataset_id}/train", **needs(Scope.TRAIN))
def train(dataset_id: str, request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    dataset = get_dataset(resources.db, dataset_id)
    try:
        body = read_training_request(form, dataset.id, list_values(resources, dataset, form.exact("target")))
        return redirect(f"/console/models/{create_model(resources, body).id}")
    except Problem as problem:
        return _show_form(request, resources, dataset, form, problem)


def _show_form(
    request: Request, resources: Resources, dataset: Dataset, form: Form, problem: Problem | None = None
) -> Response:
    values = list_values(resources, dataset, form.exact("target"))
    labels = [each.label for each in values if each.label is not None]
    if form.exact("positive_class") not in labels:  # it was a class of another target
        form["positive_class"] = ""
    _offer_categories(resources, dataset, form)
    return render_page(
        request,
        "modelling/train",
        problem,
        form,
        dataset=dataset,
        target_values=values,
        labels=labels,
        other_datasets={key: name for key, name in dataset_choices(resources).items() if key != dataset.id},
        groupings={COLUMN_PREFIX + name: name for name in dataset.profiles} | {"false": "No column"},
        strengths={name: each.strength for name, each in DESCRIPTIONS.items()},
        params=_PARAMS,
        further=_FURTHER_SETTINGS,
    )


def _offer_categories(resources: Resources, dataset: Dataset, form: Form) -> None:
    """List the categories of each column that was just chosen for an order, so that none has to be typed."""
    for row in form.rows("category_order"):
        name = form.exact(f"{row}.key")
        if name != form.exact(f"{row}.listed"):
            labels = (each.label for each in list_values(resources, dataset, name))
            form[f"{row}.value"], form[f"{row}.listed"] = "\n".join(filter(None, labels)), name
