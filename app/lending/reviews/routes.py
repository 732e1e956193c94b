"""The API that reviews decisions."""

import orjson
from fastapi import Response

from app.auth.scopes import Scope
from app.errors import Conflict, NotFound
from app.http.fast_path import JsonBytes
from app.http.idempotency import idempotent
from app.http.routing import ResourcesDep, guarded_router, operation
from app.lending.decisions.schemas import PREFIX, RecordedDecision
from app.lending.decisions.service import get_decision
from app.lending.decisions.tables import ReviewRecord
from app.lending.reviews import service
from app.lending.reviews.schemas import ReviewRequest

router = guarded_router(PREFIX, "Decisions")


@router.post(
    "/{decision_id}/review",
    summary="Close a referral, or override a decision",
    response_model=RecordedDecision,
    dependencies=[idempotent(ReviewRecord, lambda resources, made: get_decision(resources.db, made, None))],
    **operation(Scope.REVIEW, NotFound, Conflict, heavy=False),
)
def review_decision(decision_id: str, body: ReviewRequest, resources: ResourcesDep) -> Response:
    """Sets `review` and `final_outcome`, and leaves the rest as it was. A second review gets a 409."""
    return JsonBytes(orjson.dumps(service.review_decision(resources.db, decision_id, body)))
