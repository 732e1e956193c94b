"""The routes under /v1/keys."""

from typing import NoReturn

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from app.auth import service
from app.auth.schemas import Key, KeyRequest, NewKey
from app.auth.scopes import Scope
from app.auth.tables import KeyRecord
from app.errors import Conflict, NotFound
from app.http.idempotency import idempotent
from app.http.routing import Paging, ResourcesDep, guarded_router, operation
from app.http.services import get_services
from app.infra.resources import Resources
from app.pagination import Page

router = guarded_router("/v1/keys", "Keys")


def _refuse_repeat(_: Resources, key_id: str) -> NoReturn:
    raise Conflict(
        f"An earlier request with this Idempotency-Key made {key_id}, whose secret can't be shown again. "
        "Revoke that key, and create another."
    )


@router.post(
    "",
    summary="Create a key",
    status_code=201,
    dependencies=[idempotent(KeyRecord, _refuse_repeat)],
    **operation(Scope.ADMIN, Conflict),
)
def create_key(body: KeyRequest, resources: ResourcesDep) -> NewKey:
    return service.create_key(resources.db, body)


@router.get("", summary="List keys", **operation(Scope.ADMIN))
def list_keys(page: Paging, resources: ResourcesDep) -> Page[Key]:
    return service.list_keys(resources.db, page)


@router.get("/{key_id}", summary="Get a key", **operation(Scope.ADMIN, NotFound))
def get_key(key_id: str, resources: ResourcesDep) -> Key:
    return service.get_key(resources.db, key_id)


@router.delete(
    "/{key_id}", summary="Revoke a key", status_code=204, **operation(Scope.ADMIN, NotFound, heavy=False)
)
async def revoke_key(key_id: str, request: Request, resources: ResourcesDep) -> None:
    """Revoke a key. Every process refuses it within 2 seconds, and it stays in the list of keys."""
    await run_in_threadpool(service.revoke_key, resources.db, key_id)
    await get_services(request).keyring.reload()
