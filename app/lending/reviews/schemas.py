"""The request for a review."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from app.audit.schemas import Note
from app.lending.decisions.schemas import ReviewOutcome, ReviewReason
from app.lending.policy.reasons import MAX_REASONS
from app.lending.policy.schemas import Identifier
from app.schemas import RequestBody, one_of

_Reason = Annotated[Identifier | ReviewReason, one_of("a reason's code, or an object with `code` and `text`")]


class ReviewRequest(RequestBody):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"outcome": "approve", "note": "Three payslips confirm the income."}]}
    )

    outcome: ReviewOutcome
    reasons: Annotated[list[_Reason], Field(max_length=MAX_REASONS)] | None = None
    """The reasons to give the applicant, which a decline needs.

    Each is a code of the decision's reasons or of its version's, or your own `{code, text}`.
    """
    note: Note
    """Why you decided so. It is erased with the decision."""

    @model_validator(mode="after")
    def _has_reasons_only_to_decline(self) -> Self:
        if self.outcome == "decline" and not self.reasons:
            raise ValueError("A decline needs `reasons`, which the applicant can be told")
        if self.outcome == "approve" and self.reasons:
            raise ValueError("An approval has no `reasons`. Say why in the `note`")
        return self
