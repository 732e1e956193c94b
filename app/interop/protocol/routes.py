"""The routes under /v2."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.errors import Conflict, NotFound, Unavailable
from app.http import health
from app.http.heavy_requests import take_turn
from app.http.routing import ResourcesDep
from app.http.services import get_services
from app.infra import logs
from app.interop.protocol.inputs import JSON_LENGTH_HEADER, read_columns
from app.interop.protocol.lookup import ServedModel, check_ready, find_served
from app.interop.protocol.outputs import (
    ScoredRows,
    SelectedOutput,
    choose_outputs,
    describe_model,
    write_response,
)
from app.interop.protocol.routing import (
    InferenceRoute,
    KeyedRoute,
    OpenRoute,
    documented_errors,
    protocol_operation,
)
from app.interop.protocol.schemas import (
    InferenceRequest,
    InferenceResponse,
    ModelMetadata,
    ModelReady,
    ServerLive,
    ServerMetadata,
    ServerReady,
)
from app.models.views.answer_size import AnswerSize
from app.predictions.limits import MAX_INLINE_WORK, NODES_PER_PATH, check_paths, check_rows, path_work

_TAG = "Open Inference Protocol"
_BINARY = "application/octet-stream"

inference_router = APIRouter(prefix="/v2/models", tags=[_TAG], route_class=InferenceRoute)
_metadata_router = APIRouter(prefix="/v2", tags=[_TAG], route_class=KeyedRoute)
_health_router = APIRouter(prefix="/v2", tags=[_TAG], route_class=OpenRoute)
ROUTERS = [inference_router, _metadata_router, _health_router]

ModelName = Annotated[str, Path(description="A model's id or a deployment's name.")]
ModelVersion = Annotated[str, Path(description="A deployment's version. A model has only version 1.")]

_NOT_READY = documented_errors([NotFound, Conflict, Unavailable])
_INFERENCE = protocol_operation()
_INFERENCE["responses"][200] = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}


@inference_router.post(
    "/{model_name}/infer", summary="Score tensors", response_model=InferenceResponse, **_INFERENCE
)
async def infer(model_name: ModelName, body: InferenceRequest, request: Request) -> Response:
    """Score rows, without making or storing a decision. The body may also contain binary tensors.

    `probabilities` are the model's own. A deployment adds the `calibrated_probability` that it decides by.
    """
    return await _infer(await _find(request, model_name), body, request)


@inference_router.post(
    "/{model_name}/versions/{model_version}/infer",
    summary="Score tensors with one version",
    response_model=InferenceResponse,
    **_INFERENCE,
)
async def infer_with_version(
    model_name: ModelName, model_version: ModelVersion, body: InferenceRequest, request: Request
) -> Response:
    return await _infer(await _find(request, model_name, model_version), body, request)


@_metadata_router.get(
    "/", include_in_schema=False, **protocol_operation()
)  # as the protocol's OpenAPI has it
@_metadata_router.get("", summary="Describe the server", **protocol_operation())
async def get_server_metadata(request: Request) -> ServerMetadata:
    return ServerMetadata(name="leafpath", version=request.app.version, extensions=["binary_tensor_data"])


@_metadata_router.get("/models/{model_name}", summary="Describe a model's tensors", **protocol_operation())
async def get_model_metadata(model_name: ModelName, request: Request) -> ModelMetadata:
    return describe_model(await _find(request, model_name))


@_metadata_router.get(
    "/models/{model_name}/versions/{model_version}",
    summary="Describe one version's tensors",
    **protocol_operation(),
)
async def get_version_metadata(
    model_name: ModelName, model_version: ModelVersion, request: Request
) -> ModelMetadata:
    return describe_model(await _find(request, model_name, model_version))


@_health_router.get("/health/live", summary="Check that the server is live")
async def check_server_live() -> ServerLive:
    return ServerLive(live=True)


@_health_router.get(
    "/health/ready", summary="Check that the server is ready", responses=documented_errors([Unavailable])
)
def check_server_ready(resources: ResourcesDep) -> ServerReady:
    health.check_database(resources)
    return ServerReady(live=True, ready=True)


@_health_router.get("/models/{model_name}/ready", summary="Check that a model is ready", responses=_NOT_READY)
def check_model_ready(model_name: ModelName, resources: ResourcesDep) -> ModelReady:
    check_ready(resources.db, model_name, None)
    return ModelReady(name=model_name, ready=True)


@_health_router.get(
    "/models/{model_name}/versions/{model_version}/ready",
    summary="Check that one version is ready",
    responses=_NOT_READY,
)
def check_version_ready(
    model_name: ModelName, model_version: ModelVersion, resources: ResourcesDep
) -> ModelReady:
    check_ready(resources.db, model_name, model_version)
    return ModelReady(name=model_name, ready=True)


async def _find(request: Request, name: str, version: str | None = None) -> ServedModel:
    services = get_services(request)
    return await find_served(name, version, services.resources.db, services.models, services.versions)


async def _infer(served: ServedModel, body: InferenceRequest, request: Request) -> Response:
    services, wanted, n_rows = get_services(request), choose_outputs(served, body), body.n_rows
    check_rows(n_rows, services.resources.settings)
    check_paths(n_rows if "rule" in wanted else 0, services.resources.settings)
    size = AnswerSize(services.resources.settings, "Send fewer rows, ask for fewer `outputs`")
    rule_work = path_work(served.model) if "rule" in wanted else 1
    if n_rows * (1 + rule_work + served.model.max_paths_per_row // NODES_PER_PATH) <= MAX_INLINE_WORK:
        response = _score(served, body, wanted, size)
    else:
        await take_turn(request)
        response = await run_in_threadpool(_score, served, body, wanted, size)
    services.metrics.rows_scored["inference_protocol"].inc(n_rows)
    return response


def _score(
    served: ServedModel, body: InferenceRequest, wanted: dict[str, SelectedOutput], size: AnswerSize
) -> Response:
    encoder = served.model.encoder
    scored = ScoredRows(served.model, encoder.encode_columns(read_columns(body, encoder)), size)
    response_id = logs.request_id.get().decode() if body.id is None else body.id
    head, raw = write_response(served, response_id, wanted, scored)
    if not raw:
        return Response(head, media_type="application/json")
    headers = {JSON_LENGTH_HEADER: str(len(head))}
    return Response(b"".join([head, *raw]), headers=headers, media_type=_BINARY)
