"""The documented JSON list of trees, which any library's trees can be written to. See docs/import.md."""

from typing import Annotated, Literal

from pydantic import Field

from app.schemas import Name, RequestBody

_Index = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class ListedFeature(RequestBody):
    name: str | None = None
    categories: list[str | bool | int | float] | None = None


class ListedTree(RequestBody):
    children_left: list[_Index]
    children_right: list[_Index]
    feature: list[_Index]
    threshold: list[float | None]
    categories_left: dict[int, list[_Index]] = Field(default_factory=dict)
    missing_left: list[bool] | None = None
    value: list[float] | list[list[float]]
    weight: list[float]
    samples: list[_Index] | None = None
    impurity: list[float] | None = None
    gain: list[float] | None = None
    output: _Index = 0


class TreeList(RequestBody):
    format: Literal["leafpath-trees"]
    version: Literal[1]
    source: Name | None = None
    features: list[ListedFeature]
    classes: list[str | bool | int | float] | None = None
    aggregation: Literal["mean", "sum"]
    link: Literal["identity", "logit", "softmax", "log"] = "identity"
    base_score: list[float] | None = None
    comparison: Literal["<=", "<"]
    precision: Literal["float32", "float64"]
    class_weighted: bool = False
    trees: list[ListedTree]
