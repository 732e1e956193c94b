"""What the routes of plots, reports and the console share: a model dependency and security headers."""

from typing import Annotated

from fastapi import Depends, Request

from app.http.services import get_services
from app.models.model import Model

DENY_ALL = "default-src 'none'; base-uri 'none'"


async def load_model(model_id: str, request: Request) -> Model:
    """Return the model that the address names, so that a handler in a thread need not await it."""
    model: Model = await get_services(request).models.get(model_id)
    return model


LoadedModel = Annotated[Model, Depends(load_model)]
"""A dependency on the addressed model. It refuses a model that is not ready."""


def security_headers(allowed: str = "form-action 'none'") -> dict[str, str]:
    """Return the headers for content that a browser shows. `allowed` has the CSP's exceptions."""
    return {
        "Content-Security-Policy": f"{DENY_ALL}; frame-ancestors 'none'; {allowed}",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
