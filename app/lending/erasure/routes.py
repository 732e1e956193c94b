"""The API that erases decisions."""

from app.auth.scopes import Scope
from app.errors import NotFound
from app.http.routing import ResourcesDep, guarded_router, operation
from app.lending.decisions.schemas import PREFIX
from app.lending.erasure import service
from app.lending.erasure.schemas import Erasure, ErasureRequest

router = guarded_router(PREFIX, "Decisions")


@router.delete(
    "/{decision_id}", summary="Erase one decision", status_code=204, **operation(Scope.ADMIN, NotFound)
)
def erase_decision(decision_id: str, resources: ResourcesDep) -> None:
    service.erase_decision(resources, decision_id)


@router.post("/erase", summary="Erase decisions by date or reference", **operation(Scope.ADMIN, NotFound))
def erase_decisions(body: ErasureRequest, resources: ResourcesDep) -> Erasure:
    """Erasure can't be undone, so try it with `dry_run` first. If the call is cut short, send it again."""
    return service.erase_matching(resources, body)
