"""The API of plots, and of a single tree in any format."""

from typing import Annotated, Any

from fastapi import Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from app.auth.scopes import Scope
from app.counterfactuals.schemas import WhatIfRequest
from app.errors import Conflict, InvalidInput, NotFound
from app.evaluations.schemas import PerformanceQuery
from app.evaluations.service import get_evaluation, get_performance
from app.http.routing import ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.lending.decisions.routes import DecidedApplication
from app.lending.monitoring.routes import get_monitoring
from app.lending.monitoring.schemas import MonitoringQuery
from app.models.routes import LoadedModel
from app.models.schemas import Tree
from app.models.service import get_model
from app.models.views.answer_size import AnswerSize
from app.models.views.tree_json import write_tree
from app.models.views.tree_text import draw_text
from app.web.plots import bars, curves, dependence, service
from app.web.plots.dot import write_dot
from app.web.plots.drawing.svg import Picture
from app.web.plots.outline import Outline, outline_tree
from app.web.plots.schemas import (
    ContributionsRequest,
    DriftQuery,
    PartialDependencePictureQuery,
    PathRequest,
    RegionsRequest,
    TreeQuery,
    WhatIfPictureRequest,
)
from app.web.plots.tree import draw_tree
from app.web.routing import security_headers

SVG, DOT = "image/svg+xml", "text/vnd.graphviz"

tree_router = guarded_router("/v1/models", "Models")
router = guarded_router("/v1", "Pictures")

TreeNumber = Annotated[int, Path(description="The tree's number, from 0. A single tree is tree 0.")]
PerformanceOptions = Annotated[PerformanceQuery, Query()]

_MODEL = "/models/{model_id}/pictures"


def _svg_operation(scope: Scope, *other_types: str, or_scope: Scope | None = None) -> dict[str, Any]:
    described = operation(scope, NotFound, Conflict, or_scope=or_scope)
    content = {media_type: {"schema": {"type": "string"}} for media_type in (SVG, *other_types)}
    described["responses"][200] = {"content": content}
    return {**described}


def _plot_operation(scope: Scope, *other_types: str, or_scope: Scope | None = None) -> dict[str, Any]:
    return {**_svg_operation(scope, *other_types, or_scope=or_scope), "response_class": Response}


def _svg(picture: Picture) -> Response:
    return Response(str(picture.svg()), media_type=f"{SVG}; charset=utf-8", headers=security_headers())


def _tree(outline: Outline, tree_format: str) -> Response:
    if tree_format == "dot":
        return Response(write_dot(outline), media_type=DOT, headers=security_headers())
    return _svg(draw_tree(outline))


@tree_router.get(
    "/{model_id}/trees/{tree}",
    summary="Get one tree",
    response_model=Tree,
    **_svg_operation(Scope.SCORE, DOT, "text/plain"),
)
def get_tree(
    tree: TreeNumber, query: Annotated[TreeQuery, Query()], model: LoadedModel, resources: ResourcesDep
) -> Response:
    if query.format in ("svg", "dot"):
        return _tree(outline_tree(model, tree, query.depth), query.format)
    if query.depth:
        raise InvalidInput.at("depth", "Only `svg` and `dot` are cut at a depth. Leave `depth` out.")
    size = AnswerSize(resources.settings, "Ask for `svg` or `dot` with a `depth`")
    if query.format == "text":
        return PlainTextResponse(draw_text(model, tree, size))
    return Response(write_tree(model, tree, size), media_type="application/json")


@router.post(
    f"{_MODEL}/path", summary="Draw a tree with a row's path lit up", **_plot_operation(Scope.SCORE, DOT)
)
def draw_path(body: PathRequest, model: LoadedModel) -> Response:
    """The path is followed to its leaf, even below `depth`. Nothing is stored."""
    return _tree(
        outline_tree(model, body.tree, body.depth, model.encoder.encode_rows([body.row])), body.format
    )


@router.post(
    f"{_MODEL}/contributions", summary="Draw one prediction's contributions", **_plot_operation(Scope.SCORE)
)
def draw_contributions(body: ContributionsRequest, model: LoadedModel) -> Response:
    return _svg(bars.draw_contributions(model, model.encoder.encode_rows([body.row]), body.explain_class))


@router.post(
    f"{_MODEL}/regions", summary="Draw decision regions over two features", **_plot_operation(Scope.TRAIN)
)
def draw_regions(
    model_id: str, body: RegionsRequest, model: LoadedModel, resources: ResourcesDep
) -> Response:
    return _svg(service.regions(resources, model_id, model, body))


@router.post(
    f"{_MODEL}/what-if", summary="Draw a row's answer over one feature", **_plot_operation(Scope.SCORE)
)
def draw_what_if(body: WhatIfPictureRequest, model: LoadedModel) -> Response:
    return _svg(dependence.draw_what_if(model, body.row, body.feature, body.label))


@router.get(
    f"{_MODEL}/partial-dependence",
    summary="Draw the mean answer over one feature",
    **_plot_operation(Scope.TRAIN),
)
async def draw_partial_dependence(
    model_id: str,
    query: Annotated[PartialDependencePictureQuery, Query()],
    model: LoadedModel,
    request: Request,
    resources: ResourcesDep,
) -> Response:
    version = await get_services(request).versions.get(query.deployment) if query.deployment else None
    assessor = version.assessor if version else None
    return _svg(await run_in_threadpool(service.mean_curve, resources, model_id, model, query, assessor))


@router.post(
    "/deployments/{name}/pictures/what-if",
    summary="Draw an applicant's decision over one field, with the cutoffs",
    **_plot_operation(Scope.TRAIN, or_scope=Scope.REVIEW),
)
async def draw_deployment_what_if(name: str, body: WhatIfRequest, request: Request) -> Response:
    """Uses the active version. Nothing is stored."""
    assessor = (await get_services(request).versions.get(name)).assessor
    return _svg(await run_in_threadpool(dependence.draw_policy_what_if, assessor, body.row, body.feature))


@router.get(
    "/decisions/{decision_id}/pictures/what-if",
    summary="Draw a stored decision over one field, with the cutoffs",
    **_plot_operation(Scope.TRAIN, or_scope=Scope.REVIEW),
)
def draw_decision_what_if(feature: str, decided: DecidedApplication) -> Response:
    return _svg(dependence.draw_policy_what_if(decided.assessor, decided.applicant, feature))


@router.get(f"{_MODEL}/importance", summary="Draw feature importance", **_plot_operation(Scope.SCORE))
def draw_importance(
    model_id: str, _: LoadedModel, resources: ResourcesDep, measure: bars.Measure | None = None
) -> Response:
    """Uses permutation importance by default, if the model has it."""
    return _svg(bars.draw_importance(get_model(resources.db, model_id), measure))


@router.get(f"{_MODEL}/oob-error", summary="Draw a forest's out-of-bag error", **_plot_operation(Scope.SCORE))
def draw_oob_error(model_id: str, _: LoadedModel, resources: ResourcesDep) -> Response:
    return _svg(curves.draw_oob_error(get_model(resources.db, model_id)))


@router.get(f"{_MODEL}/loss", summary="Draw a boosted model's loss curve", **_plot_operation(Scope.SCORE))
def draw_loss(model_id: str, _: LoadedModel, resources: ResourcesDep) -> Response:
    return _svg(curves.draw_loss(get_model(resources.db, model_id)))


@router.get(
    f"{_MODEL}/pruning", summary="Draw a CART tree's error by size or cp", **_plot_operation(Scope.SCORE)
)
def draw_pruning(
    model_id: str, _: LoadedModel, resources: ResourcesDep, against: curves.Against | None = None
) -> Response:
    """Plots against size by default if cross-validation chose the tree, and otherwise against cp."""
    return _svg(curves.draw_pruning(get_model(resources.db, model_id), against))


@router.get(f"{_MODEL}/confusion", summary="Draw the confusion matrix", **_plot_operation(Scope.TRAIN))
def draw_confusion(
    model_id: str, query: PerformanceOptions, model: LoadedModel, resources: ResourcesDep
) -> Response:
    return _svg(service.confusion(get_performance(resources, model_id, model, query)))


@router.get(f"{_MODEL}/roc", summary="Draw a model's ROC curve", **_plot_operation(Scope.TRAIN))
def draw_roc(
    model_id: str, query: PerformanceOptions, model: LoadedModel, resources: ResourcesDep
) -> Response:
    performance = get_performance(resources, model_id, model, query)
    return _svg(service.model_curves(curves.draw_roc, get_model(resources.db, model_id), performance))


@router.get(f"{_MODEL}/calibration", summary="Draw a model's calibration", **_plot_operation(Scope.TRAIN))
def draw_calibration(
    model_id: str, query: PerformanceOptions, model: LoadedModel, resources: ResourcesDep
) -> Response:
    performance = get_performance(resources, model_id, model, query)
    return _svg(service.model_curves(curves.draw_calibration, get_model(resources.db, model_id), performance))


@router.get(
    "/evaluations/{evaluation_id}/pictures/roc",
    summary="Draw the ROC curves of compared models",
    **_plot_operation(Scope.TRAIN),
)
def draw_compared_roc(evaluation_id: str, resources: ResourcesDep) -> Response:
    return _svg(
        service.compared_curves(resources, curves.draw_roc, get_evaluation(resources.db, evaluation_id))
    )


@router.get(
    "/evaluations/{evaluation_id}/pictures/calibration",
    summary="Draw the calibration of compared models",
    **_plot_operation(Scope.TRAIN),
)
def draw_compared_calibration(evaluation_id: str, resources: ResourcesDep) -> Response:
    return _svg(
        service.compared_curves(
            resources, curves.draw_calibration, get_evaluation(resources.db, evaluation_id)
        )
    )


@router.get(
    "/deployments/{name}/pictures/drift", summary="Draw a deployment's drift", **_plot_operation(Scope.TRAIN)
)
async def draw_drift(
    name: str, query: Annotated[DriftQuery, Query()], request: Request, resources: ResourcesDep
) -> Response:
    drift = service.require_drift(await get_monitoring(name, query, request, resources))
    return _svg(
        bars.draw_drift(drift) if query.feature is None else service.feature_shift(drift, query.feature)
    )


@router.get(
    "/deployments/{name}/pictures/scores",
    summary="Draw a deployment's scores beside training's",
    **_plot_operation(Scope.TRAIN),
)
async def draw_scores(
    name: str, query: Annotated[MonitoringQuery, Query()], request: Request, resources: ResourcesDep
) -> Response:
    return _svg(
        service.score_shift(service.require_drift(await get_monitoring(name, query, request, resources)))
    )
