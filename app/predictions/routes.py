from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import ValidationError

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound, TooLarge
from app.http.routing import GuardedRoute, operation
from app.models.model import Model
from app.predictions.contributions import add_contributions
from app.predictions.schemas import PredictionRequest, Predictions
from app.predictions.scoring import count_paths, predict
from app.schemas import invalid_input
from app.settings import PREFIX, Settings

# Up to this many rows and paths, scoring takes less time than handing it to a thread would save.
_QUICK_WORK = 32
# Weighing this many nodes, for contributions or to choose among paths, takes as long as wording one path.
_NODES_A_PATH = 1000


class _DirectRoute(APIRoute):
    """Calls the endpoint at once: FastAPI's own handling of parameters takes longer than scoring a row."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            try:
                body = PredictionRequest.model_validate_json(await request.body())
            except ValidationError as error:
                raise invalid_input(error.errors(include_input=False)) from None
            response: Response = await self.endpoint(**request.path_params, body=body, request=request)
            return response

        return handle


class _ScoringRoute(GuardedRoute, _DirectRoute):
    pass


router = APIRouter(prefix="/v1/models", tags=["Predictions"], route_class=_ScoringRoute)


@router.post(
    "/{model_id}/predictions",
    summary="Predict, with the path to each leaf",
    response_model=Predictions,
    **operation(Scope.SCORE, NotFound, Conflict),
)
async def create_predictions(model_id: str, body: PredictionRequest, request: Request) -> Response:
    """A row's result never depends on the other rows. Nothing is stored."""
    state = request.app.state
    model = await state.models.get(model_id)
    n_rows, settings = len(body.rows), state.resources.settings
    fewest_paths, most_paths = count_paths(model, body.paths_wanted)
    _check_rows(n_rows, settings)
    _check_paths(n_rows * fewest_paths, settings)
    work = n_rows * (1 + most_paths + model.most_paths // _NODES_A_PATH)
    if "contributions" in body.explain:
        _check_contributions(n_rows, model, settings)
        work += n_rows * model.trees.n_nodes // _NODES_A_PATH if model.has_explainer else _QUICK_WORK + 1
    if work <= _QUICK_WORK:
        response = _answer(model_id, model, body, settings)
    else:
        response = await run_in_threadpool(_answer, model_id, model, body, settings)
    state.metrics.rows_scored["predictions"] += n_rows
    return response


def _check_rows(n_rows: int, settings: Settings) -> None:
    if n_rows > settings.max_prediction_rows:
        raise TooLarge(
            f"The request has {n_rows:,} rows; the limit is {settings.max_prediction_rows:,}. "
            f"Send fewer, use a batch prediction, or raise {PREFIX}MAX_PREDICTION_ROWS."
        )


def _check_paths(n_paths: int, settings: Settings) -> None:
    if n_paths > settings.max_prediction_paths:
        raise TooLarge(
            f"The request asks for at least {n_paths:,} paths; the limit is "
            f"{settings.max_prediction_paths:,}. Send fewer rows, lower `max_paths`, "
            f"or raise {PREFIX}MAX_PREDICTION_PATHS."
        )


def _check_contributions(n_rows: int, model: Model, settings: Settings) -> None:
    model.check_explainable()
    n_nodes, limit = model.trees.n_nodes, settings.max_explained_nodes
    if n_rows * n_nodes > limit:
        raise TooLarge(
            f"Contributions for these rows would visit {n_rows * n_nodes:,} nodes; the limit is {limit:,}. "
            f"Send at most {limit // n_nodes:,} rows, use a batch prediction, "
            f"or raise {PREFIX}MAX_EXPLAINED_NODES."
        )


def _answer(model_id: str, model: Model, body: PredictionRequest, settings: Settings) -> Response:
    encoded = model.encoder.encode_rows(body.rows)
    predictions = predict(model, encoded, body.paths_wanted)
    if "contributions" in body.explain:
        predictions = add_contributions(predictions, model, encoded.matrix, body.explain_class)
    rows, n_paths = [], 0
    for prediction in predictions:
        n_paths += len(prediction.get("paths", ()))  # with C5.0, only scoring tells how many there are
        _check_paths(n_paths, settings)
        # Each row becomes bytes at once, which take a fraction of the memory of its objects.
        rows.append(orjson.Fragment(orjson.dumps(prediction)))
    return Response(orjson.dumps({"model_id": model_id, "predictions": rows}), media_type="application/json")
