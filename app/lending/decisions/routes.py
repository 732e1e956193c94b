"""The API that makes, searches, exports and replays decisions."""

from io import BytesIO
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from app.auth.scopes import Scope
from app.errors import Conflict, InvalidInput, NotFound
from app.http.fast_path import DirectRoute, JsonBytes, optional_header
from app.http.heavy_requests import ExportResponse
from app.http.idempotency import check_key
from app.http.routing import ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.lending.decisions import alternatives, export, service
from app.lending.decisions.alternatives import StoredApplication
from app.lending.decisions.decision import Submission, parse_request
from app.lending.decisions.replay import replay, shadow
from app.lending.decisions.schemas import (
    PREFIX,
    Decision,
    DecisionCounterfactualRequest,
    DecisionCounterfactuals,
    DecisionRequest,
    DecisionWhatIf,
    DryRun,
    ExportQuery,
    RecordedDecision,
    Replay,
    SearchQuery,
    Shadow,
)
from app.lending.decisions.tables import index_digest
from app.pagination import Page

AllValues = Annotated[bool, Query(description="List every category in the replayed steps and rules.")]

deciding_router = APIRouter(tags=["Decisions"], route_class=DirectRoute)
router = guarded_router(PREFIX, "Decisions")

_DECIDE = operation(Scope.SCORE, NotFound, Conflict, limit="max_decision_size", heavy=False)
_DECIDE["openapi_extra"]["parameters"] = [
    optional_header("idempotency-key", "Within a deployment, the same key and body give the same decision."),
    {
        "name": "dry_run",
        "in": "query",
        "schema": {"type": "boolean", "default": False},
        "description": "Answer 200 with what would be decided, and store nothing.",
    },
]
_DECIDE["responses"][200] = {"model": DryRun, "description": "The answer to a dry run."}
_AS_OFFERED = DecisionCounterfactualRequest.model_validate({})
_EXPORT = operation(Scope.TRAIN)
_EXPORT["responses"][200] = {
    "content": {kind: {"schema": {"type": "string"}} for kind in export.MEDIA_TYPES.values()}
}


@deciding_router.post(
    "/v1/deployments/{name}/decisions",
    summary="Decide on an application",
    status_code=201,
    response_model=Decision,
    **_DECIDE,
)
async def create_decision(name: str, body: DecisionRequest, request: Request) -> Response:
    """Answers once the decision is on disk. A repeat gets the header `Idempotent-Replayed: true`."""
    if request.scope["query_string"] and _is_dry_run(request):
        return JsonBytes(await get_services(request).decisions.dry_run(name, body))
    idempotency_key = request.headers.get("idempotency-key")
    key_digest = None if idempotency_key is None else _digest_key(name, idempotency_key)
    submission = Submission(await request.body(), body, key_digest, reporting_key(request))
    stored = await get_services(request).decisions.submit(name, submission)
    headers = {"Location": f"{PREFIX}/{stored.id}"}
    if stored.new_outcome is None:
        headers["Idempotent-Replayed"] = "true"
    else:
        get_services(request).metrics.decisions[stored.new_outcome].inc()
    return Response(stored.answer, 201, headers, "application/json")


@router.get(
    "",
    summary="Search decisions",
    response_model=Page[RecordedDecision],
    **operation(Scope.TRAIN, or_scope=Scope.REVIEW),
)
def search_decisions(search: Annotated[SearchQuery, Query()], resources: ResourcesDep) -> Response:
    """A page of large decisions may end before `limit`. Only the last page has no `next_cursor`."""
    page = service.search_decisions(resources.db, search)
    body = BytesIO()  # a list of parts, joined, would take twice the memory
    body.write(b'{"items":[')
    for position, decision in enumerate(page.items):
        body.writelines([b"," if position else b"", orjson.dumps(decision)])
    body.write(b'],"next_cursor":%b}' % orjson.dumps(page.next_cursor))
    return Response(body.getvalue(), media_type="application/json")


@router.get("/export", summary="Download decisions", response_class=StreamingResponse, **_EXPORT)
def export_decisions(
    query: Annotated[ExportQuery, Query()], request: Request, resources: ResourcesDep
) -> StreamingResponse:
    """Streams all matches, oldest first. `jsonl` has every field; `csv` leaves out paths and notices."""
    chunks = export.export(resources.db, query)
    return ExportResponse(request, chunks, export.MEDIA_TYPES[query.format], f"decisions.{query.format}")


@router.get(
    "/{decision_id}",
    summary="Get a decision, with its inputs",
    response_model=RecordedDecision,
    **operation(Scope.SCORE, NotFound, heavy=False),
)
def get_decision(decision_id: str, request: Request, resources: ResourcesDep) -> Response:
    """A `score` key finds only the decisions that it made."""
    return _json(service.get_decision(resources.db, decision_id, _confined_key(request)))


@router.post(
    "/{decision_id}/replay",
    summary="Score a decision again, and compare",
    response_model=Replay,
    **operation(Scope.TRAIN, NotFound),
)
async def replay_decision(
    decision_id: str, request: Request, resources: ResourcesDep, all_values: AllValues = False
) -> Response:
    """Assesses the stored inputs with the stored version again. Nothing is stored."""
    decision, body, record = await run_in_threadpool(service.find_with_version, resources.db, decision_id)
    version = await get_services(request).versions.load(record, by_challenger=decision.by_challenger)
    return _json(await run_in_threadpool(replay, decision, body, version, all_values=all_values))


@router.get(
    "/{decision_id}/shadow",
    summary="Get what the version's other side would have decided",
    response_model=Shadow,
    **operation(Scope.TRAIN, NotFound, Conflict),
)
async def get_decision_shadow(decision_id: str, request: Request, resources: ResourcesDep) -> Response:
    """Gives the challenger's assessment, or the champion's if the challenger decided."""
    decision, body, record = await run_in_threadpool(service.find_with_version, resources.db, decision_id)
    if record.challenger_id is None:
        raise Conflict(f"Version {record.version}, which made the decision, has no challenger.")
    version = await get_services(request).versions.load(record, by_challenger=not decision.by_challenger)
    return _json(await run_in_threadpool(shadow, decision, body, version))


async def _load_application(decision_id: str, request: Request, resources: ResourcesDep) -> StoredApplication:
    reader = _confined_key(request)
    decision, body, record = await run_in_threadpool(
        service.find_with_version, resources.db, decision_id, reader
    )
    version = await get_services(request).versions.load(record)
    return StoredApplication(parse_request(body.request).applicant, version.sides, decision.by_challenger)


DecidedApplication = Annotated[StoredApplication, Depends(_load_application)]


@router.post(
    "/{decision_id}/counterfactuals",
    summary="Find the cheapest changes that would be approved",
    response_model=DecisionCounterfactuals,
    **operation(Scope.SCORE, NotFound),
)
def find_decision_counterfactuals(
    decided: DecidedApplication, resources: ResourcesDep, body: DecisionCounterfactualRequest = _AS_OFFERED
) -> Response:
    """Uses the whole policy of the decision's own version. A `score` key finds only its own decisions."""
    return _json(alternatives.find_counterfactuals(decided, body, resources.settings))


@router.get(
    "/{decision_id}/what-if",
    summary="Get the decision for every value of one field",
    response_model=DecisionWhatIf,
    **operation(Scope.TRAIN, NotFound, or_scope=Scope.REVIEW),
)
def get_decision_what_if(feature: str, decided: DecidedApplication) -> Response:
    """Uses the whole policy of the decision's own version. Nothing is stored."""
    return _json(alternatives.what_if(decided.assessor, decided.applicant, feature))


def _is_dry_run(request: Request) -> bool:
    """Return the query's `dry_run`. Anything like it is a 422, since ignoring that would log a decision."""
    given = [
        (name, value.lower()) for name, value in request.query_params.multi_items() if "dry" in name.lower()
    ]
    match given:
        case [] | [("dry_run", "false" | "0")]:
            return False
        case [("dry_run", "true" | "1")]:
            return True
    raise InvalidInput.at("dry_run", "Write `dry_run=true` or `dry_run=false`, once. Nothing was decided.")


def _digest_key(name: str, key: str) -> bytes:
    check_key(key)
    return index_digest(f"{name}/{key}")


def reporting_key(request: Request) -> str | None:
    """Return the digest of the caller's API key, if it may report repayments only of its own decisions."""
    return None if request.auth.scope.covers(Scope.TRAIN) else request.auth.digest


def _confined_key(request: Request) -> str | None:
    """Return the digest of the caller's API key, if that key may see only its own decisions."""
    return request.auth.digest if request.auth.scope is Scope.SCORE else None


def _json(body: object) -> Response:
    return Response(orjson.dumps(body), media_type="application/json")
