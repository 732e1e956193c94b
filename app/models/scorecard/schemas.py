"""The bodies of a scorecard."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.errors import Notice
from app.schemas import ResponseBody


class ScorecardQuery(BaseModel):
    score: float = Field(default=600, ge=-1e6, le=1e6, description="The score that stands for `at_odds`.")
    at_odds: float = Field(default=50, ge=1e-6, le=1e6, description="The odds of good to bad at `score`.")
    to_double_odds: float = Field(
        default=20, ge=1e-6, le=1e6, description="The points by which the score rises as those odds double."
    )
    bad_class: str | None = Field(
        default=None, description="The class that low scores stand for. By default the positive class."
    )
    format: Literal["json", "csv"] = "json"


class ScorecardBin(ResponseBody):
    """One line of a scorecard. Each value of a feature, as it is sent, is in exactly one of its bins."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    condition: str
    """The bin in words, such as `20 <= age < 35`."""
    start: int | float | str | None = Field(default=None, alias="from")
    """The lowest number or date in the bin, or null if it has no lower limit."""
    below: int | float | str | None = None
    """The lowest number or date above the bin, or null if it has no upper limit."""
    values: list[str] | None = None
    """The categories in the bin."""
    codes: list[int | float | str] | None = None
    """The numbers or dates that count as missing and are in this bin, whichever bin's limits enclose them."""
    takes_missing: bool = False
    """True for the bin of missing values. It is a last bin without limits, unless a step fills them."""
    takes_unseen: bool = False
    """True for the bin of the categories that no bin lists."""
    points: float
    share: float | None
    """The bin's share of the training rows or the reference data, by row weight. Null without either."""
    bad_rate: float | None
    """The share of those rows in the bin that are of the bad class. Null if there are none."""


class ScorecardFeature(ResponseBody):
    name: str
    bins: list[ScorecardBin]


class Scorecard(ResponseBody):
    """A row's score is `base_points` plus the points of its bin of each feature. Higher is safer."""

    bad_class: str
    score: float
    at_odds: float
    to_double_odds: float
    base_points: float
    """The mean score of the rows that the model was trained on."""
    features: list[ScorecardFeature]
    """The features that have points, with the widest range of points first."""
    notices: list[Notice]
