"""The requests for plots."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.counterfactuals.schemas import PartialDependenceQuery, Row, WhatIfRequest
from app.engine.tree.nodes import MAX_DEPTH
from app.lending.monitoring.schemas import MonitoringQuery
from app.predictions.schemas import EXAMPLE_APPLICANT
from app.schemas import Name, RequestBody, one_of
from app.tabular.values.labels import Scalar

_DEPTH = "How many steps from the root a picture shows. By default up to 4, as fits a page."

Depth = Annotated[int | None, Field(ge=1, le=MAX_DEPTH, description=_DEPTH)]


class TreeQuery(BaseModel):
    format: Literal["json", "text", "svg", "dot"] = "json"
    depth: Depth = None


class RowRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"row": EXAMPLE_APPLICANT}]})

    row: Row
    """The row, as for a prediction: a field for every feature, with null for a missing value."""


class PathRequest(RowRequest):
    tree: int | None = Field(None, strict=True)
    """The tree's number, from 0. By default it is the tree whose leaf is nearest to the prediction."""
    depth: Depth = None
    format: Literal["svg", "dot"] = "svg"


class ContributionsRequest(RowRequest):
    explain_class: Annotated[Scalar | None, one_of("one class label")] = None
    """The class to explain. By default it is the positive class, or else the predicted one."""


class WhatIfPictureRequest(WhatIfRequest):
    label: Annotated[Scalar | None, one_of("one class label")] = Field(None, alias="class")
    """The class whose probability to draw. By default it is the positive class."""


class PartialDependencePictureQuery(PartialDependenceQuery):
    label: str | None = Field(None, alias="class")
    """The class whose probability to draw. By default it is the positive class."""
    deployment: Name | None = None
    """A deployment of this model, whose cutoffs to draw. The class is then its `bad_class`."""


class RegionsRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"x": "credit_score", "y": "debt_to_income"}]})

    x: str | None = None
    """The feature on the horizontal axis. By default `x` and `y` are the two most important features."""
    y: str | None = None
    """The feature on the vertical axis."""
    row: Row | None = None
    """The values of the other features. By default each is its commonest category, or near its median."""


class DriftQuery(MonitoringQuery):
    feature: str | None = None
    """A feature whose distribution to show beside its training one, in place of every feature's PSI."""
