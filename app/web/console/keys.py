"""The pages that list, create and revoke API keys."""

from datetime import timedelta

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool

from app.audit.service import current_actor
from app.auth import service
from app.auth.schemas import KeyRequest
from app.auth.scopes import Scope
from app.errors import Problem
from app.http.routing import Paging, ResourcesDep
from app.http.services import get_services
from app.pagination import PageQuery
from app.web.console.cookies import delete_cookie, set_cookie
from app.web.console.forms.form import Form, PostedForm
from app.web.console.pages import Confirmation, confirm, redirect, render_page
from app.web.console.routing import needs, page_router

# The server keeps no secret, so the browser carries a new one across the redirect.
_NEW_KEY_COOKIE, _NEW_KEY_LIFETIME = "leafpath_new_key", timedelta(minutes=1)

router = page_router()


@router.get("/console/keys", **needs(Scope.ADMIN))
def list_keys(request: Request, page: Paging, resources: ResourcesDep) -> Response:
    keys, secret = service.list_keys(resources.db, page), request.cookies.get(_NEW_KEY_COOKIE)
    response = render_page(request, "keys", None, Form({"scope": Scope.SCORE}), page=keys, secret=secret)
    if secret:
        delete_cookie(request, response, _NEW_KEY_COOKIE)
    return response


@router.post("/console/keys", **needs(Scope.ADMIN))
def create_key(request: Request, form: PostedForm, resources: ResourcesDep) -> Response:
    try:
        key = service.create_key(resources.db, form.read(KeyRequest))
    except Problem as problem:
        keys = service.list_keys(resources.db, PageQuery())
        return render_page(request, "keys", problem, form, page=keys, secret=None)
    response = redirect("/console/keys")
    set_cookie(request, response, _NEW_KEY_COOKIE, key.key, _NEW_KEY_LIFETIME)
    return response


@router.get("/console/keys/{key_id}/revoke", **needs(Scope.ADMIN))
def confirm_revocation(key_id: str, request: Request, resources: ResourcesDep) -> Response:
    key = service.get_key(resources.db, key_id)
    effects = [
        f"Whoever uses this {key.scope} key is refused within 2 seconds, in the API and in the console.",
        "It can't be restored. It stays in the list of keys, and in the audit log.",
    ]
    if current_actor.get().key_id == key.id:
        effects.insert(0, "You are signed in with this key, so your session ends.")
    question = f"Revoke the key “{key.name}”?"
    return confirm(request, Confirmation(question, "Revoke the key", "/console/keys", effects))


@router.post("/console/keys/{key_id}/revoke", **needs(Scope.ADMIN))
async def revoke_key(key_id: str, request: Request, resources: ResourcesDep) -> Response:
    await run_in_threadpool(service.revoke_key, resources.db, key_id)
    await get_services(request).keyring.reload()
    return redirect("/console/keys")
