"""The console's cookies, which no script and no other site can use."""

from datetime import timedelta

from fastapi import Request, Response


def set_cookie(request: Request, response: Response, name: str, value: str, lifetime: timedelta) -> None:
    response.set_cookie(
        name,
        value,
        max_age=int(lifetime.total_seconds()),
        path=_cookie_path(request),
        secure=_is_https(request),
        httponly=True,
        samesite="strict",
    )


def delete_cookie(request: Request, response: Response, name: str) -> None:
    response.delete_cookie(name, _cookie_path(request))


def _cookie_path(request: Request) -> str:
    """Return the path prefix, so that other applications on the same host don't get the cookie."""
    return request.scope["root_path"] or "/"


def _is_https(request: Request) -> bool:
    """Return whether the browser uses HTTPS. Behind a proxy that ends TLS, only `Origin` may show it."""
    return request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
