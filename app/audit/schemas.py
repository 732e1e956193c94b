"""The query and the entries of the audit log."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from app.pagination import PageQuery
from app.schemas import Name, ResponseBody, Window, pattern_with_message

Action = Literal[
    "version.created",
    "deployment.switched",
    "deployment.rolled_back",
    "deployment.deleted",
    "decision.reviewed",
    "repayments.reported",
    "decisions.exported",
    "decisions.extracted",
    "decisions.erased",
    "dataset.exported",
    "dataset.deleted",
    "model.deleted",
    "result.exported",
    "result.deleted",
    "key.created",
    "key.revoked",
]
_PRINTABLE = pattern_with_message(r"^[^\x00-\x08\x0b\x0c\x0e-\x1f]*$", "Leave out control characters.")
Note = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=_PRINTABLE)
]


class Actor(ResponseBody):
    """Whoever made a change."""

    key_id: str | None
    """The id of the API key. It is null for the command line, and for the key in LEAFPATH_ADMIN_KEY."""
    name: str


class SettingChange(ResponseBody):
    """One setting's value before and after a change. Null stands for a setting that was not there."""

    before: Any = Field(alias="from")
    to: Any


class AuditEntry(ResponseBody):
    id: str
    at: datetime
    actor: Actor
    action: Action
    subject: str
    """The name of the deployment, or the id of whatever else was acted on."""
    deployment: str | None
    note: str | None
    """The actor's note. That of a review is null once its decision is erased."""
    changes: dict[str, SettingChange]
    """The settings that changed, by names such as `policy.approve_below`."""
    details: dict[str, Any]
    """Other facts of the action, such as the number of erased decisions."""


class AuditQuery(PageQuery, Window):
    deployment: Name | None = None
    action: Action | None = None
    subject: Name | None = None
    key_id: Name | None = None
    """The key that acted."""
    changed: Name | None = None
    """A setting that must have changed, such as `policy.approve_below`, or a group such as `policy`."""
