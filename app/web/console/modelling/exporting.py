"""The page that offers a model as a file."""

from typing import Literal

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import InvalidInput, Problem
from app.http.routing import ResourcesDep
from app.interop.onnx.routes import NotInstalled, export_model
from app.models.routes import LoadedModel
from app.models.service import get_model
from app.schemas import RequestBody
from app.web.console.forms.form import QueryForm
from app.web.console.pages import render_page
from app.web.console.routing import needs, page_router

router = page_router()


class _ExportChoice(RequestBody):
    format: Literal["onnx", "leafpath"] = "onnx"


@router.get("/console/models/{model_id}/export", **needs(Scope.SCORE))
def show_formats(model_id: str, request: Request, model: LoadedModel, resources: ResourcesDep) -> Response:
    return render_page(request, "modelling/export", details=get_model(resources.db, model_id), model=model)


@router.get("/console/models/{model_id}/export/file", **needs(Scope.SCORE))
async def save_export(
    model_id: str, request: Request, form: QueryForm, model: LoadedModel, resources: ResourcesDep
) -> Response:
    """Send the API's export, which itself asks for `train` where the format needs that."""
    try:
        return await export_model(model_id, request, form.read(_ExportChoice).format)
    except (InvalidInput, NotInstalled) as refusal:
        problem: Problem = refusal
    details = await run_in_threadpool(get_model, resources.db, model_id)
    return render_page(request, "modelling/export", problem, form, details=details, model=model)
