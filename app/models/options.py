"""A request body that takes settings as other programs' JSON writers spell them."""

from typing import Any

from pydantic import (
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticUseDefault

from app.schemas import RequestBody


class Options(RequestBody):
    """Where null has no meaning of its own it asks for the default, and 5.0 is a whole number."""

    @model_validator(mode="before")
    @classmethod
    def _is_object(cls, body: Any) -> Any:
        if not isinstance(body, dict | Options):
            names = (f"`{field.alias or name}`" for name, field in cls.model_fields.items())
            raise ValueError(f"Give an object. It takes {', '.join(names)}.")
        return body

    @field_validator("*", mode="wrap")
    @classmethod
    def _read_generously(cls, value: Any, read: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        try:
            return read(value)
        except ValidationError:
            if value is None and not cls.model_fields[str(info.field_name)].is_required():
                raise PydanticUseDefault from None
            if isinstance(value, float) and value.is_integer():
                return read(int(value))
            raise
