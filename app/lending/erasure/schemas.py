"""The request and the response of an erasure."""

import re
from datetime import UTC, datetime, timedelta
from typing import Self

from pydantic import (
    ConfigDict,
    StrictBool,
    field_validator,
    model_validator,
)

from app.audit.schemas import Note
from app.lending.policy.schemas import Identifier
from app.schemas import Moment, Name, RequestBody, ResponseBody

# A caller's "now" may run a little ahead of ours.
_CLOCK_SKEW = timedelta(minutes=1)


class ErasureRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"before": "2015-01-01", "dry_run": True}]})

    before: Moment | None = None
    """Erase the decisions made before this time, which must have passed. By default it is in UTC."""
    reference: Identifier | None = None
    """Erase the decisions with this reference."""
    deployment: Name | None = None
    """Erase only the decisions of this deployment."""
    dry_run: StrictBool = False
    """Count what would be erased, and erase nothing."""
    note: Note | None = None
    """Why you erase, for the audit log. It is kept for good, so don't name the applicant."""

    @field_validator("before")
    @classmethod
    def _has_passed(cls, before: datetime | None) -> datetime | None:
        if before and before > (now := datetime.now(UTC)) + _CLOCK_SKEW:
            raise ValueError(
                "This moment is in the future, so every decision would be erased. Check the date: "
                f"it is now {now:%Y-%m-%dT%H:%M:%SZ}"
            )
        return before

    @model_validator(mode="after")
    def _is_explicit(self) -> Self:
        if self.before is None and self.reference is None:
            raise ValueError("Say what to erase, with `before` or `reference`")
        if (
            self.note
            and self.reference
            and re.search(rf"(?<!\w){re.escape(self.reference)}(?!\w)", self.note, re.I)
        ):
            raise ValueError("The `note` stays in the audit log, so it must not hold the `reference`")
        return self


class Copy(ResponseBody):
    """Something outside the decision log that an erasure leaves as it is."""

    kind: str
    """`dataset`, `model`, or the `kind` of the job that made a result."""
    id: str
    made_from: str
    """The id of its dataset, or for a dataset the name of its deployment."""


class Erasure(ResponseBody):
    dry_run: bool
    matched: int
    """The number of decisions that the request covers."""
    erased: int
    """The number of decisions that were erased, which is 0 in a dry run."""
    remaining: list[Copy]
    """The datasets made from the log that hold applicants of this or an earlier erasure, and the models and
    results made from those datasets. Delete them to finish the erasure.
    """
    unchecked: list[Copy]
    """For an erasure by reference, the batch results with `keep_columns`, which may hold that reference."""
