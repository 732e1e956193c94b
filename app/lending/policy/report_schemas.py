"""A version's report of who gets each reason among the model's held-out rows."""

from app.models.reference_data import EvaluationSet
from app.schemas import ResponseBody


class ValueRange(ResponseBody):
    """The numbers or dates of the applicants who got a reason."""

    min: float | str
    median: float | str
    max: float | str
    low_end: int
    """The number of these applicants who are in the lowest quarter of the held-out rows."""
    high_end: int
    """The number of these applicants who are in the highest quarter."""


class ReasonUse(ResponseBody):
    """The applicants who got one wording, because of one feature."""

    code: str
    text: str
    feature: str
    """The feature of the code that counted most against them."""
    rows: int
    range: ValueRange | None = None
    """Their values, if those are numbers or dates."""
    categories: dict[str, int] | None = None
    """The number of them in each of their 20 most common categories."""


class RuleUse(ResponseBody):
    code: str
    fired: int
    not_checked: int
    """The number of rows that lack a usable value for the rule."""


class ReasonReport(ResponseBody):
    """Which values get each reason, and how often each rule fires."""

    measured_on: EvaluationSet
    rows: int
    """The number of rows that were assessed. They are a sample if the held-out rows are many."""
    explained: int
    """The number of those, or of a sample of those, that the cutoffs don't approve. `reasons` counts them."""
    reasons: list[ReasonUse]
    rules: list[RuleUse]
    """The rules whose fields the dataset has."""
