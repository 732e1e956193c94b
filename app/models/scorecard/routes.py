"""The route that returns a model's scorecard."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.routing import ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.infra.resources import Resources
from app.models.model import Model
from app.models.scorecard import service
from app.models.scorecard.schemas import Scorecard, ScorecardQuery
from app.models.views.answer_size import AnswerSize

router = guarded_router("/v1/models", "Models")

_OPERATION = operation(Scope.SCORE, NotFound, Conflict)
_OPERATION["responses"][200] = {"content": {"text/csv": {"schema": {"type": "string"}}}}


@router.get("/{model_id}/scorecard", summary="Get a scorecard", response_model=Scorecard, **_OPERATION)
async def get_scorecard(
    model_id: str, query: Annotated[ScorecardQuery, Query()], request: Request, resources: ResourcesDep
) -> Response:
    """Return the points by feature and bin of a boosted model with two classes and a `max_depth` of 1."""
    model = await get_services(request).models.get(model_id)
    return await run_in_threadpool(_render, resources, model_id, model, query)


def _render(resources: Resources, model_id: str, model: Model, query: ScorecardQuery) -> Response:
    card, is_csv = service.get_scorecard(resources, model_id, model, query), query.format == "csv"
    content = service.write_csv(card) if is_csv else card.model_dump_json().encode()
    AnswerSize(resources.settings, "Train with fewer features or categories").check(len(content))
    return Response(content, media_type="text/csv" if is_csv else "application/json")
