"""The routes that train, import, list, fetch and delete models."""

from typing import Annotated, Literal

import orjson
from fastapi import Depends, File, Form, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from pydantic import ValidationError

from app.auth.scopes import Scope
from app.datasets.routes import UploadTurn, refuse_other_fields
from app.errors import Conflict, NotFound
from app.http.body_limits import check_json_limits
from app.http.idempotency import idempotent
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.models import service
from app.models.importing import service as importing
from app.models.importing.schemas import ImportOptions
from app.models.model import Model
from app.models.planning.request import ModelRequest
from app.models.schemas import ModelDetails, ModelSummary, RuleSet
from app.models.tables import ModelRecord
from app.models.views.answer_size import AnswerSize
from app.models.views.rules import describe_rules, draw_rules
from app.pagination import Page
from app.schemas import Name, invalid_input

router = guarded_router("/v1/models", "Models")

RulesFormat = Literal["json", "text"]

_ONCE = idempotent(ModelRecord, lambda resources, made: service.get_model(resources.db, made), router.prefix)
_OPTIONS_HELP = "\n".join(
    [
        'A JSON object, such as `{"classes": ["good", "bad"], "dataset_id": "…", "target": "outcome"}`.',
        "",
        *(f"- `{name}`: {field.description}" for name, field in ImportOptions.model_fields.items()),
    ]
)
_RULES_OPERATION = operation(Scope.SCORE, NotFound, Conflict)
_RULES_OPERATION["responses"][200] = {"content": {"text/plain": {"schema": {"type": "string"}}}}


async def load_model(model_id: str, request: Request) -> Model:
    """Return the model that the address names, so that a handler in a thread need not await it."""
    model: Model = await get_services(request).models.get(model_id)
    return model


LoadedModel = Annotated[Model, Depends(load_model)]
"""A dependency on the addressed model. It refuses a model that is not ready."""


@router.post(
    "",
    summary="Train a model",
    status_code=202,
    dependencies=[_ONCE],
    **operation(Scope.TRAIN, NotFound, Conflict),
)
def create_model(body: ModelRequest, response: Response, resources: ResourcesDep) -> ModelDetails:
    """Start a training job. Wait for `job_id`, then get the model. An invalid request is refused at once."""
    model = service.create_model(resources, body)
    response.headers["Location"] = f"{router.prefix}/{model.id}"
    return model


@router.post(
    "/import",
    summary="Import a model",
    status_code=202,
    dependencies=[Depends(refuse_other_fields), _ONCE],
    **operation(Scope.TRAIN, NotFound, Conflict, limit="max_upload_size"),
)
def import_model(
    resources: ResourcesDep,
    _: UploadTurn,
    response: Response,
    file: Annotated[
        UploadFile,
        File(description="LightGBM text, XGBoost JSON or UBJSON, a list of trees, or Leafpath's own export."),
    ],
    name: Annotated[Name | None, Form(examples=[""])] = None,
    options: Annotated[str, Form(description=_OPTIONS_HELP)] = "{}",
) -> ModelDetails:
    """Import a model that was trained elsewhere. Wait for `job_id`, then get the model.

    The format is told by the content. A file that is damaged, or whose scores can't be reproduced, is refused
    at once.
    """
    check_json_limits(options.encode(errors="replace"), resources.settings)
    try:
        parsed = ImportOptions.model_validate_json(options)
    except ValidationError as error:
        raise invalid_input([{**each, "loc": ("options", *each["loc"])} for each in error.errors()]) from None
    model = importing.import_model(resources, file.file, name, parsed)
    response.headers["Location"] = f"{router.prefix}/{model.id}"
    return model


@router.get("", summary="List models", **operation(Scope.TRAIN))
def list_models(page: Paging, resources: ResourcesDep) -> Page[ModelSummary]:
    return service.list_models(resources.db, page)


@router.get("/{model_id}", summary="Get a model, with its metrics", **operation(Scope.SCORE, NotFound))
def get_model(model_id: str, resources: ResourcesDep) -> ModelDetails:
    return service.get_model(resources.db, model_id)


@router.get("/{model_id}/rules", summary="Get a rule set", response_model=RuleSet, **_RULES_OPERATION)
async def get_rules(
    model_id: str,
    request: Request,
    resources: ResourcesDep,
    rules_format: Annotated[RulesFormat, Query(alias="format")] = "json",
) -> Response:
    """Return the rules of a `c50` model that was trained with `params.rules`."""
    model = await get_services(request).models.get(model_id)
    size = AnswerSize(resources.settings, "See the rules in the model's report")
    return await run_in_threadpool(_render_rules, model, rules_format, size)


@router.delete(
    "/{model_id}", summary="Delete a model", status_code=204, **operation(Scope.TRAIN, NotFound, Conflict)
)
async def delete_model(model_id: str, request: Request, resources: ResourcesDep) -> None:
    """Delete the model. This process stops scoring with it at once, and every other within 2 seconds."""
    await run_in_threadpool(service.delete_model, resources, model_id)
    get_services(request).models.forget(model_id)


def _render_rules(model: Model, rules_format: RulesFormat, size: AnswerSize) -> Response:
    if rules_format == "text":
        return PlainTextResponse(draw_rules(model, size))
    return Response(orjson.dumps(describe_rules(model, size, all_values=True)), media_type="application/json")
