"""The route that exports a model."""

from importlib.util import find_spec
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import Conflict, Forbidden, NotFound, Problem
from app.http.routing import guarded_router, operation
from app.http.services import get_services
from app.models.importing.archive import write_archive
from app.models.model import Model

MEDIA_TYPE = "application/octet-stream"


class NotInstalled(Problem):
    status, slug, title = 501, "not-installed", "An optional package is not installed"


router = guarded_router("/v1/models", "Models")

_EXPORT = operation(Scope.SCORE, NotFound, Conflict, NotInstalled)
_EXPORT["responses"][200] = {"content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


@router.get("/{model_id}/export", summary="Export a model", response_class=Response, **_EXPORT)
async def export_model(
    model_id: str,
    request: Request,
    file_format: Annotated[Literal["onnx", "leafpath"], Query(alias="format")] = "onnx",
) -> Response:
    """Export a model as one file.

    - `onnx` takes one raw input per feature. Run it with ONNX Runtime 1.24 or later.
    - `leafpath` is the whole model, with its metrics and reference data, for `POST /v1/models/import` on
      another server. It needs the scope `train`.
    """
    services = get_services(request)
    if file_format == "leafpath" and not request.auth.scope.covers(Scope.TRAIN):
        raise Forbidden("This export describes the training data. Use a key with the scope 'train'.")
    model = await services.models.get(model_id)
    if file_format == "leafpath":
        content = await run_in_threadpool(write_archive, services.resources, model_id, model)
    else:
        content = await run_in_threadpool(_export, model_id, model)
    headers = {"Content-Disposition": f'attachment; filename="{model_id}.{file_format}"'}
    return Response(content, media_type=MEDIA_TYPE, headers=headers)


def _export(model_id: str, model: Model) -> bytes:
    if find_spec("onnx") is None:
        raise NotInstalled("The server lacks the package `onnx`. Install Leafpath with its extra `onnx`.")
    from app.interop.onnx.export import to_onnx

    return to_onnx(model_id, model)
