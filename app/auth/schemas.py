"""The request and response bodies of /v1/keys."""

from datetime import datetime

from pydantic import Field

from app.auth.scopes import Scope
from app.schemas import Name, RequestBody, ResponseBody


class KeyRequest(RequestBody):
    name: Name = Field(examples=["loan-backend"])
    """A name for the person or program that will use the key."""
    scope: Scope = Scope.SCORE


class Key(ResponseBody):
    id: str
    name: str
    scope: Scope
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str
    """The secret, to send as `Authorization: Bearer KEY`. It is never shown again."""
