"""The request and the response of an erasure."""

from datetime import UTC, datetime, timedelta
from typing import Self

from pydantic import (
    ConfigDict,
    StrictBool,
    field_validator,
    model_validator,
)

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
        return self


class Erasure(ResponseBody):
    dry_run: bool
    matched: int
    """The number of decisions that the request covers."""
    erased: int
    """The number of decisions that were erased, which is 0 in a dry run."""
