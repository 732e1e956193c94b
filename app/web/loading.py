"""Lets a handler that draws, and so runs in a thread, have the model that its address names."""

from typing import Annotated

from fastapi import Depends, Request

from app.http.services import get_services
from app.models.model import Model


async def load(model_id: str, request: Request) -> Model:
    model: Model = await get_services(request).models.get(model_id)
    return model


Loaded = Annotated[Model, Depends(load)]
"""Asking for it refuses a model that isn't ready."""
