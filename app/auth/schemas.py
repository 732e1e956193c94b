from datetime import datetime

from pydantic import Field

from app.auth.scopes import Scope
from app.schemas import Name, RequestBody, ResponseBody


class KeyRequest(RequestBody):
    name: Name = Field(examples=["loan-backend"])
    """Who or what will hold the key."""
    scope: Scope = Scope.SCORE


class Key(ResponseBody):
    id: str
    name: str
    scope: Scope
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str
    """Send it as `Authorization: Bearer KEY`. It is shown only this once."""
