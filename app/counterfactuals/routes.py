"""The API of a model's counterfactuals, what-if curves and partial dependence."""

from functools import partial
from typing import Annotated

import orjson
from fastapi import Query, Response

from app.auth.scopes import Scope
from app.counterfactuals import curves, service
from app.counterfactuals.schemas import (
    CounterfactualRequest,
    Counterfactuals,
    PartialDependence,
    PartialDependenceQuery,
    WhatIf,
    WhatIfRequest,
)
from app.counterfactuals.training_rows import sample_training_rows
from app.errors import Conflict, NotFound
from app.http.fast_path import JsonBytes
from app.http.routing import ResourcesDep, guarded_router, operation
from app.models.routes import LoadedModel

router = guarded_router("/v1/models", "Counterfactuals")


@router.post(
    "/{model_id}/counterfactuals",
    summary="Find the cheapest changes that reach a goal",
    response_model=Counterfactuals,
    **operation(Scope.SCORE, NotFound, Conflict),
)
def find_counterfactuals(
    body: CounterfactualRequest, model: LoadedModel, resources: ResourcesDep
) -> Response:
    """The search is exact for up to two changes, and every alternative is scored again. Nothing is stored."""
    return JsonBytes(service.find_counterfactuals(model, body, resources.settings))


@router.post(
    "/{model_id}/what-if",
    summary="Get a row's answer for every value of one feature",
    response_model=WhatIf,
    **operation(Scope.SCORE, NotFound, Conflict),
)
def get_what_if(body: WhatIfRequest, model: LoadedModel) -> Response:
    """The curve is exact: the answer is constant within each segment. Nothing is stored."""
    return JsonBytes(orjson.dumps(curves.what_if(model, body.row, body.feature)))


@router.get(
    "/{model_id}/partial-dependence",
    summary="Get the mean answer for every value of one feature",
    response_model=PartialDependence,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def get_partial_dependence(
    model_id: str,
    query: Annotated[PartialDependenceQuery, Query()],
    model: LoadedModel,
    resources: ResourcesDep,
) -> Response:
    """The mean is over the training rows. Without them it is approximated, as `method` says."""
    read_rows = partial(sample_training_rows, resources, model_id, model)
    return JsonBytes(orjson.dumps(curves.partial_dependence(model, query.feature, query.method, read_rows)))
