"""The API schemas of preparation steps, and of the results of fitting them."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from app.schemas import RequestBody, ResponseBody, one_of
from app.tabular.values.labels import Scalar

StepKind = Literal["missing", "fill", "map", "pool"]
Value = Annotated[Scalar, one_of("one word or one finite number")]
NewName = Annotated[
    Scalar, one_of("one new name, as in {old: new}. To make a category missing, use a `missing` step")
]


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, Scalar) else given


class _Step(RequestBody):
    columns: Annotated[
        list[str],
        Field(min_length=1, max_length=20_000),
        BeforeValidator(_as_list, json_schema_input_type=str | list[str]),
    ]
    """The feature, or list of features, to prepare. Each is fitted on its own."""


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class MissingStep(_Step):
    """Treats the listed values as missing."""

    model_config = _example(step="missing", columns=["income", "age"], values=[-9, "refused"])

    step: Literal["missing"]
    values: Annotated[
        list[Value],
        Field(min_length=1, max_length=1000),
        BeforeValidator(_as_list, json_schema_input_type=Scalar | list[Scalar]),
    ]
    """One value or a list. They need not occur in training, and may be words for a numeric column."""


class FillStep(_Step):
    """Fills missing values, by a `method` or with a `value`."""

    model_config = _example(step="fill", columns="income", method="median")

    step: Literal["fill"]
    method: Literal["median", "mean", "mode", "random"] | None = None
    """How to choose the value. `random` draws a training value, always the same one for the same row."""
    value: Value | None = None
    """A constant to fill with, such as 0 or "Unknown"."""

    @model_validator(mode="after")
    def _has_one_filler(self) -> Self:
        if (self.method is None) == (self.value is None):
            raise ValueError("Give either a `method` (median, mean, mode or random) or a constant `value`.")
        return self


class MapStep(_Step):
    """Renames categories. Those with the same new name are merged, and those not named stay."""

    model_config = _example(step="map", columns="purpose", map={"car": "vehicle", "boat": "vehicle"})

    step: Literal["map"]
    map: dict[str, NewName] = Field(min_length=1, max_length=10_000)
    """The new name of each category, as `{old: new}`."""


class PoolStep(_Step):
    """Pools rare categories into one, which also takes those unseen in training."""

    model_config = _example(step="pool", columns="purpose", min_rows=50, into="Other")

    step: Literal["pool"]
    min_rows: int = Field(ge=1, le=10**9, strict=True)
    """A category with fewer training rows than this is rare."""
    into: Value = "Other"
    """The name of the pooled category."""


def _require_kind(step: Any) -> Any:
    if isinstance(step, _Step) or (isinstance(step, dict) and step.get("step") in get_args(StepKind)):
        return step
    raise ValueError(
        'Give an object whose `step` is "missing", "fill", "map" or "pool", '
        'as in {"step": "fill", "columns": ["income"], "method": "median"}.'
    )


Step = Annotated[
    MissingStep | FillStep | MapStep | PoolStep, Field(discriminator="step"), BeforeValidator(_require_kind)
]


def by_column(steps: Iterable[Step]) -> dict[str, list[Step]]:
    """Return the steps that apply to each column, in order."""
    grouped: dict[str, list[Step]] = {}
    for step in steps:
        for name in step.columns:
            grouped.setdefault(name, []).append(step)
    return grouped


class FittedStep(ResponseBody):
    """What one step did to one column of the training rows."""

    step: StepKind
    column: str
    rows_changed: int
    value: float | str | None = None
    """The value that a `fill` step uses. Null for a random draw, or if no training row had a value."""
    pooled: list[str] | None = None
    """The categories that a `pool` step found rare."""
