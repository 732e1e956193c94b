"""The responses when no route matches: a redirect without the trailing slash, a 405 or a 404."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import iter_route_contexts

from app.errors import Problem
from app.http.problems import WrongMethod, as_problem, problem_response
from app.http.routing import route_path


def add_unmatched_handlers(app: FastAPI, formats: Mapping[str, Callable[[Problem], Response]]) -> None:
    """Install the handlers. Call this after adding all the routes.

    `formats` maps the first segment of a path to the function that formats errors under it.
    """
    routes = [
        (route.path_regex, route.methods)
        for route in iter_route_contexts(app.routes)
        if route.methods and not str(route.path).endswith(":path}")  # a catch-all serves only an error page
    ]

    def find_methods(path: str) -> set[str]:
        return {method for pattern, methods in routes if pattern.match(path) for method in methods}

    async def handle(request: Request, error: Exception) -> Response:
        path, problem = route_path(request.scope), as_problem(error)
        if path != "/" and path.endswith("/") and find_methods(path.rstrip("/")):
            # FastAPI's own redirect names a scheme and a host, which behind a proxy may be the wrong ones.
            query = request.scope["query_string"].decode("latin-1")
            return RedirectResponse(quote(path.rstrip("/")) + (query and f"?{query}"))
        response = formats.get(path[1:].partition("/")[0], problem_response)(problem)
        if isinstance(problem, WrongMethod):
            methods = find_methods(path) or {"GET"}  # the static files have no routes
            response.headers["Allow"] = ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))
        return response

    app.router.redirect_slashes = False
    for status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        app.add_exception_handler(status, handle)
