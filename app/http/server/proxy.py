"""Serving behind a reverse proxy: its `X-Forwarded-*` headers, and its path prefix."""

from collections.abc import Awaitable
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from app.schemas import path_prefix
from app.settings import Settings

_FORWARDED = frozenset([b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto"])


class BehindProxy:
    """Middleware that applies a trusted proxy's headers, and handles the path prefix.

    It accepts each path with or without the prefix, and adds the prefix to every `Location` header.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._prefix = app, settings.path_prefix
        networks = settings.trusted_proxies
        self._forwarded_app: ASGIApp = ProxyHeadersMiddleware(app, list(map(str, networks)))  # type: ignore[arg-type, assignment]
        self._is_trusted = lru_cache(1024)(lambda host: any(ip_address(host) in each for each in networks))

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        app = self._app
        if scope["type"] == "http":
            if self._prefix:
                send = self._enter_prefix(scope, send)
            for name, _ in scope["headers"]:
                if name in _FORWARDED and scope["client"] and self._is_trusted(scope["client"][0]):
                    _take_forwarded_host(scope)
                    app = self._forwarded_app
                    break
        return app(scope, receive, send)

    def _enter_prefix(self, scope: Scope, send: Send) -> Send:
        prefix = scope["root_path"] = self._prefix
        path_prefix.set(prefix)  # each request runs in a task of its own, so it needs no reset
        if not scope["path"].startswith(f"{prefix}/"):
            scope["path"] = prefix + ("/" if scope["path"] == prefix else scope["path"])

        def send_with_prefix(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name, prefix.encode() + value if name == b"location" and value[:1] == b"/" else value)
                    for name, value in message.get("headers", ())
                ]
            return send(message)

        return send_with_prefix


def _take_forwarded_host(scope: Scope) -> None:
    """Replace `Host` with the first forwarded host, which is the one that the client asked for."""
    if hosts := next((value for name, value in scope["headers"] if name == b"x-forwarded-host"), None):
        others = [header for header in scope["headers"] if header[0] != b"host"]
        scope["headers"] = [(b"host", hosts.partition(b",")[0].strip()), *others]
