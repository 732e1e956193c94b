"""The route that scores rows."""

from functools import partial
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.chunked_json import JSON_CHUNK_BYTES
from app.http.fast_path import DirectRoute, JsonBytes
from app.http.heavy_requests import take_turn
from app.http.routing import operation
from app.http.services import get_services
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.predictions.bulk_parsing import parse_with_columns
from app.predictions.contributions import write_contributions
from app.predictions.limits import (
    MAX_INLINE_WORK,
    NODES_PER_PATH,
    check_contributions,
    check_paths,
    check_rows,
    path_work,
)
from app.predictions.response import write_predictions
from app.predictions.schemas import PredictionRequest, Predictions
from app.predictions.scoring import count_paths
from app.settings import Settings
from app.tabular.encoding.fast_path import Columns


class _PredictionRoute(DirectRoute):
    """A route that parses a long body into columns, once it is that request's turn."""

    load_long = staticmethod(parse_with_columns)

    async def read_body(self, request: Request) -> BaseModel:
        if len(await request.body()) >= JSON_CHUNK_BYTES:
            await take_turn(request)
        return await super().read_body(request)


router = APIRouter(prefix="/v1/models", tags=["Predictions"], route_class=_PredictionRoute)


@router.post(
    "/{model_id}/predictions",
    summary="Predict, with the path to each leaf",
    response_model=Predictions,
    **operation(Scope.SCORE, NotFound, Conflict, heavy=False),
)
async def create_predictions(model_id: str, body: PredictionRequest, request: Request) -> Response:
    """Score the rows. A row's result never depends on the other rows, and nothing is stored."""
    services = get_services(request)
    model = await services.models.get(model_id)
    n_rows, settings = len(body.rows), services.resources.settings
    min_paths, max_paths = count_paths(model, body.paths_wanted)
    check_rows(n_rows, settings)
    check_paths(n_rows * min_paths, settings)
    work = n_rows * (1 + max_paths * path_work(model) + model.max_paths_per_row // NODES_PER_PATH)
    if "contributions" in body.explain:
        check_contributions(n_rows, model, settings)
        work += n_rows * model.trees.n_nodes // NODES_PER_PATH if model.has_explainer else MAX_INLINE_WORK + 1
    writer = partial(_write_rows, model, body, settings)
    if work > MAX_INLINE_WORK:
        await take_turn(request)
        response = await run_in_threadpool(lambda: _respond(model_id, writer(body.rows)))
    elif "contributions" in body.explain or isinstance(body.rows, Columns):
        response = _respond(model_id, writer(body.rows))
    else:
        key = model_id, body.paths_wanted, body.all_values
        response = _respond(model_id, await services.micro_batcher.write(key, writer, body.rows))
    services.metrics.rows_scored["predictions"].inc(n_rows)
    return response


def _respond(model_id: str, predictions: list[bytes]) -> Response:
    parts = predictions or [b""]
    parts[0] = b'{"model_id":%b,"predictions":[%b' % (orjson.dumps(model_id), parts[0])
    parts[-1] += b"]}"  # wrapping the joined text instead would copy it again
    return JsonBytes(b",".join(parts))


def _write_rows(model: Model, body: PredictionRequest, settings: Settings, rows: Any) -> list[bytes]:
    """Return the JSON of each row's prediction, with the explanations that `body` asks for."""
    encoder = model.encoder
    encoded = encoder.encode_columns(rows.by_name) if isinstance(rows, Columns) else encoder.encode_rows(rows)
    size = AnswerSize(settings, "Send fewer rows, ask for less explanation, use a batch prediction")
    predictions = write_predictions(
        model, encoded, body.paths_wanted, settings, size, all_values=body.all_values
    )
    if "contributions" not in body.explain:
        return predictions
    for row, contributions in enumerate(write_contributions(model, encoded.matrix, body.explain_class)):
        size.add(len(contributions))
        predictions[row] = b'%b,"contributions":%b}' % (predictions[row][:-1], contributions)
    return predictions
