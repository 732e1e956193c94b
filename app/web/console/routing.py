"""The route class of pages, which checks a request's origin and session before reading its body."""

import re
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from app.auth.scopes import Scope
from app.errors import Forbidden, Unauthorized
from app.http.body_limits import UPLOAD_LIMIT, LimitedRequest
from app.http.heavy_requests import end_turn, take_turn
from app.http.problems import as_problem
from app.http.routing import route_path
from app.http.services import get_services
from app.web.console.pages import redirect, render_page
from app.web.console.sessions import COOKIE, find_key_digest

SIGN_IN = "/console/sign-in"

_SAFE_METHODS = ("GET", "HEAD")
# With this header, the page's script sends a form and shows the answer without leaving the page.
_IN_PLACE = "x-in-place"
# Signing in leads to the page that offers a download. The download itself would leave the sign-in form open.
_PAGES_OF_DOWNLOADS = [
    (re.compile(r"^(/console/deployments/[^/]+)/report/file$"), r"\1/policy"),
    (re.compile(r"(?<!^/console/deployments)(/report)?/file$"), ""),
]


def needs(scope: Scope | None, or_scope: Scope | None = None, limit: str = "max_json_size") -> dict[str, Any]:
    """Return the arguments for a page's decorator. Give the scopes that the API needs for the same thing."""
    return {"openapi_extra": {"x-scope": scope, "x-or-scope": or_scope, "x-limit": limit}}


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        if not self.openapi_extra:
            raise TypeError(f"{self.path} names no scope: pass **needs(...) to its decorator")
        scope, limit_setting = self.openapi_extra["x-scope"], self.openapi_extra["x-limit"]
        or_scope = self.openapi_extra["x-or-scope"]
        frees_space = self.path.endswith(("/delete", "/cancel"))
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method not in _SAFE_METHODS:
                    _refuse_other_origins(request)
                if scope:
                    await _admit(request, scope, or_scope)
                limited = LimitedRequest(request, limit_setting)
                if scope:  # those without a key must not fill the queue
                    await take_turn(limited, is_upload=limit_setting == UPLOAD_LIMIT)
                if frees_space and request.method not in _SAFE_METHODS:
                    get_services(request).resources.db.release_reserve()
                return _for_script(request, await handle(limited))
            except Unauthorized:
                return _ask_to_sign_in(request)
            except Exception as error:
                return render_page(request, "problem", as_problem(error), sign_in=None)
            finally:
                end_turn(request)

        return guarded


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)


def _for_script(request: Request, response: Response) -> Response:
    """Return a redirect in a form that the page's script can read. `fetch` would follow a 303 unseen."""
    if _IN_PLACE in request.headers and response.status_code == HTTPStatus.SEE_OTHER:
        response.status_code = HTTPStatus.NO_CONTENT
        del response.headers["content-length"]
    return response


def _ask_to_sign_in(request: Request) -> Response:
    """Answer a request without a session. A form that is sent in place stays as it was filled in."""
    if _IN_PLACE in request.headers:
        problem = Unauthorized("Your session has ended, so nothing was done.")
        return render_page(request, "problem", problem, sign_in=SIGN_IN)
    path = route_path(request.scope)
    for download, page in _PAGES_OF_DOWNLOADS:
        path = download.sub(page, path)
    address = quote(path) + (f"?{request.url.query}" if request.url.query else "")
    is_wanted = request.method in _SAFE_METHODS and address != "/"
    return redirect(f"{SIGN_IN}?{urlencode({'then': address})}" if is_wanted else SIGN_IN)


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


async def _admit(request: Request, needed: Scope, or_scope: Scope | None) -> None:
    """Raise unless the session's key has the scope `needed` and is within its rate limit."""
    services, token = get_services(request), request.cookies.get(COOKIE)
    key_digest = token and await run_in_threadpool(find_key_digest, services.resources.db, token)
    if not key_digest:
        raise Unauthorized("Sign in.")
    # Known first, so that the page that refuses a lesser scope still has its menu.
    request.scope["auth"] = await services.keyring.admit(key_digest, Scope.SCORE)
    await services.keyring.admit(key_digest, needed, or_scope)
    services.keyring.rate_limit.spend(key_digest)
