"""A way past FastAPI's routing and exception layers, which take about as long as scoring a row."""

from collections.abc import Iterable

from fastapi import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from app.http.proxy import route_path
from app.http.routing import GuardedRoute


class Shortcut:
    """Middleware that calls the handlers of `routes` itself.

    A guarded route checks the key and answers its own errors, so it needs none of those layers. FastAPI's
    dependencies do, so each route here must have a handler that uses none.
    """

    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute]) -> None:
        self._app = app
        self._routes = [
            (route.methods or (), route.path_regex, route, route.get_route_handler())
            for route in routes
            if isinstance(route, GuardedRoute)
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope) if scope["type"] == "http" else ""
        for methods, pattern, route, handle in self._routes:
            if scope.get("method") in methods and (match := pattern.match(path)):
                scope["route"], scope["path_params"] = route, match.groupdict()
                response = await handle(Request(scope, receive))
                return await response(scope, receive, send)
        return await self._app(scope, receive, send)
