"""What the request and response bodies of every feature share."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, date, datetime
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError, PydanticUseDefault

from app.errors import Fault, InvalidInput, suggest

Json = dict[str, Any]
"""A JSON object, as a dict."""

path_prefix = ContextVar("path_prefix", default="")
"""The prefix for any URL path in the body of the current response."""

MAX_FAULTS = 20

_PATTERN_MESSAGES: dict[str, str] = {}


def pattern_with_message(pattern: str, message: str) -> str:
    """Return `pattern`, and register `message` as the error for a value that doesn't match it."""
    _PATTERN_MESSAGES[pattern] = message
    return pattern


ONE_LINE = pattern_with_message(
    r"^[^\x00-\x1f]*$", "Leave out line breaks, tabs and other control characters."
)
Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=ONE_LINE)]


class RequestBody(BaseModel):
    """A request body that refuses unknown fields, so that a misspelt setting is never ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        known = _field_names(cls)
        if unknown := [name for name in body if name not in known]:
            faults = [_unknown_field(name, known) for name in unknown[:MAX_FAULTS]]
            raise ValidationError.from_exception_data(cls.__name__, faults)
        return body


class ResponseBody(BaseModel):
    """A response body, which `model_validate` can build from a database row or a dataclass."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


def one_of(forms: str) -> WrapValidator:
    """Return a validator for a union that gives one error naming the `forms`, not one per member."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"Give {forms}.") from None

    return WrapValidator(validate)


@cache
def _field_names(schema: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in schema.model_fields.items()]


def _unknown_field(name: str, known: list[str]) -> InitErrorDetails:
    error = PydanticCustomError("unknown_field", "Unknown field. {hint}", {"hint": suggest(name, known)})
    return InitErrorDetails(type=error, loc=(name[:200],), input=None)


def invalid_input(errors: Sequence[Mapping[str, Any]]) -> InvalidInput:
    """Return the 422 for the `errors()` of a pydantic `ValidationError`."""
    faults = [
        Fault(None, ".".join(map(str, error["loc"])) or None, _message(error))
        for error in errors[:MAX_FAULTS]
    ]
    lines = (f"{fault.field}: {fault.message}" if fault.field else fault.message for fault in faults)
    return InvalidInput(" ".join(lines), faults)


def _message(error: Mapping[str, Any]) -> str:
    custom = _PATTERN_MESSAGES.get(error.get("ctx", {}).get("pattern"))
    message: str = custom or error["msg"].removeprefix("Value error, ")
    return message if message.endswith((".", "?")) else f"{message}."


class Options(RequestBody):
    """A group of options. Null selects the default unless null is a valid value, and 5.0 counts as 5."""

    @model_validator(mode="before")
    @classmethod
    def _is_object(cls, body: Any) -> Any:
        if not isinstance(body, dict | Options):
            names = (f"`{field.alias or name}`" for name, field in cls.model_fields.items())
            raise ValueError(f"Give an object. It takes {', '.join(names)}.")
        return body

    @field_validator("*", mode="wrap")
    @classmethod
    def _coerce_null_and_whole_floats(
        cls, value: Any, read: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        try:
            return read(value)
        except ValidationError:
            if value is None and not cls.model_fields[str(info.field_name)].is_required():
                raise PydanticUseDefault from None
            if isinstance(value, float) and value.is_integer():
                return read(int(value))
            raise


def refuse_numbers(value: Any) -> Any:
    """Return the value, unless it is a number where a date is wanted."""
    if not isinstance(value, date) and str(value)[4:5] != "-":  # 20240131 would be seconds since 1970
        raise ValueError("Give a date such as 2024-01-31, or a moment such as 2024-01-31T12:00:00Z")
    return value


def _assume_utc(moment: datetime) -> datetime:
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    if not datetime.min.replace(tzinfo=UTC) <= moment <= datetime.max.replace(tzinfo=UTC):
        raise ValueError("In UTC, this time is outside the years 1 to 9999.")
    return moment


Moment = Annotated[datetime, BeforeValidator(refuse_numbers), AfterValidator(_assume_utc)]


class Window(RequestBody):
    since: Moment | None = None
    """The start of the period, which is included. A time without a time zone is in UTC."""
    until: Moment | None = None
    """The end of the period, which is left out."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`since` must be before `until`, which is itself left out")
        return self
