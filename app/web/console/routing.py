"""The route class of pages, which checks a request's origin and session before reading its body."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from app.auth.scopes import Scope
from app.errors import Forbidden, Problem, Unauthorized
from app.http.body_limits import UPLOAD_LIMIT, LimitedRequest
from app.http.heavy_requests import end_turn, take_turn
from app.http.problems import as_problem, problem_headers
from app.http.routing import route_path
from app.http.services import get_services
from app.web.console.sessions import find_key_digest
from app.web.rendering import render
from app.web.routing import security_headers

COOKIE = "leafpath_session"
SIGN_IN = "/console/sign-in"

_SAFE_METHODS = ("GET", "HEAD")
_HEADERS = security_headers(
    "style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'"
)


def needs(scope: Scope | None, limit: str = "max_json_size") -> dict[str, Any]:
    """Return the arguments for a page's decorator. Give the scope that the API needs for the same thing."""
    return {"openapi_extra": {"x-scope": scope, "x-limit": limit}}


def may_train(request: Request) -> bool:
    """Return whether the signed-in key has at least the `train` scope."""
    return "auth" in request.scope and request.auth.scope.covers(Scope.TRAIN)


def render_page(request: Request, template: str, problem: Problem | None = None, **context: Any) -> Response:
    """Render a console template. With a `problem`, the response has that problem's status."""
    page = render(
        f"console/{template}.html",
        root=request.scope["root_path"],
        path=quote(route_path(request.scope)),
        caller_scope=request.auth.scope if "auth" in request.scope else None,
        may_train=may_train(request),
        problem=problem,
        **context,
    )
    if problem:
        return HTMLResponse(page, problem.status, {**_HEADERS, **problem_headers(problem)})
    return HTMLResponse(page, headers=_HEADERS)


def redirect(address: str) -> Response:
    return RedirectResponse(address, HTTPStatus.SEE_OTHER)


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if not self.openapi_extra:
            raise TypeError(f"{self.path} names no scope: pass **needs(...) to its decorator")
        scope, limit_setting = self.openapi_extra["x-scope"], self.openapi_extra["x-limit"]
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method not in _SAFE_METHODS:
                    _refuse_other_origins(request)
                if scope:
                    await _admit(request, scope)
                limited = LimitedRequest(request, limit_setting)
                if scope:  # those without a key must not fill the queue
                    await take_turn(limited, is_upload=limit_setting == UPLOAD_LIMIT)
                return await handle(limited)
            except Unauthorized:
                path = route_path(request.scope)
                wanted = request.method in _SAFE_METHODS and path != "/"
                return redirect(f"{SIGN_IN}?{urlencode({'then': path})}" if wanted else SIGN_IN)
            except Exception as error:
                return render_page(request, "problem", as_problem(error))
            finally:
                end_turn(request)

        return guarded


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


def _refuse_other_origins(request: Request) -> None:
    """Raise a 403 if the form came from another site, going by headers that no page can set.

    Unlike a CSRF token, the headers arrive before the body. Over plain HTTP, browsers send only `Origin`.
    """
    if site := request.headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:
        is_ours = request.headers.get("origin", "").partition("://")[2] == request.url.netloc
    if not is_ours:
        raise Forbidden(
            "The form was not sent from this console, so nothing was done. Open the page and send it again. "
            "A proxy in between must pass the Host header on, or be trusted and send X-Forwarded-Host."
        )


async def _admit(request: Request, needed: Scope) -> None:
    """Raise unless the session's key has the scope `needed` and is within its rate limit."""
    services, token = get_services(request), request.cookies.get(COOKIE)
    key_digest = token and await run_in_threadpool(find_key_digest, services.resources.db, token)
    if not key_digest:
        raise Unauthorized("Sign in.")
    # Known first, so that the page that refuses a lesser scope still has its menu.
    request.scope["auth"] = await services.keyring.admit(key_digest, Scope.SCORE)
    await services.keyring.admit(key_digest, needed)
    services.keyring.rate_limit.spend(key_digest)
