"""Form parsing. A form's optional settings come from the API's own schemas, so the two never differ."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData

from app.http.services import get_services
from app.schemas import invalid_input

Body = TypeVar("Body", bound=BaseModel)

EMPTY_FORM = FormData()

# A form has at most a field for each column, and its settings.
_MAX_SETTINGS = 100


async def _read_form(request: Request) -> AsyncIterator[FormData]:
    max_fields = get_services(request).resources.settings.max_columns + _MAX_SETTINGS
    async with request.form(max_files=1, max_fields=max_fields) as form:
        yield form


SubmittedForm = Annotated[FormData, Depends(_read_form)]


class Setting(NamedTuple):
    """A form field that may be left empty for its default."""

    key: str
    name: str
    help: str
    default: str
    choices: list[str]
    is_text: bool
    """Whether what is typed stays text, even if it reads as JSON."""


def settings_of(body: type[BaseModel], prefix: str = "", only: Iterable[str] = ()) -> list[Setting]:
    """Return a form field for each field of a request's schema, or for `only` those named."""
    fields = body.model_json_schema()["properties"]
    return [_setting(prefix, name, fields[name]) for name in only or fields]


def read_settings(form: FormData, settings: Iterable[Setting]) -> dict[str, Any]:
    """Return the values of the settings that were filled in, by their names in the API."""
    typed = ((setting, text_of(form, setting.key)) for setting in settings)
    return {each.name: text if each.is_text else from_json(text) for each, text in typed if text}


def text_of(form: FormData, key: str) -> str:
    """Return a field's text, which is empty if the field is absent or a file."""
    value = form.get(key)
    return value if isinstance(value, str) else ""


def from_json(text: str) -> Any:
    """Parse the text as JSON, or return it unchanged if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def validate(body: type[Body], fields: Mapping[str, Any]) -> Body:
    """Validate the fields as a request's body, or raise the 422 that the API would."""
    try:
        return body.model_validate(fields)
    except ValidationError as error:
        raise invalid_input(error.errors(include_input=False)) from None


def _setting(prefix: str, name: str, schema: Mapping[str, Any]) -> Setting:
    variants = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    choices = [["true", "false"] if each.get("type") == "boolean" else each.get("enum") for each in variants]
    default = schema.get("default")
    return Setting(
        key=prefix + name,
        name=name,
        help=schema.get("description", ""),
        default="" if default in (None, [], {}) else json.dumps(default).strip('"'),
        choices=[choice for each in choices for choice in each or () if choice] if all(choices) else [],
        is_text=all(each.get("type") == "string" for each in variants),
    )
