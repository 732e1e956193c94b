"""Reading forms. Their optional settings come from the API's own schemas, so the two never differ."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData

from app.http.services import get_services
from app.schemas import invalid_input

Body = TypeVar("Body", bound=BaseModel)

BLANK = FormData()

# A form has at most a field for each column, and its settings.
_MOST_SETTINGS = 100


async def _read_form(request: Request) -> AsyncIterator[FormData]:
    most = get_services(request).resources.settings.max_columns + _MOST_SETTINGS
    async with request.form(max_files=1, max_fields=most) as form:
        yield form


Submitted = Annotated[FormData, Depends(_read_form)]


class Setting(NamedTuple):
    """A field that may be left blank for its default."""

    key: str
    name: str
    help: str
    default: str
    choices: list[str]
    is_text: bool
    """Whether what is typed stays text, even if it reads as JSON."""


def settings_of(body: type[BaseModel], prefix: str = "", only: Iterable[str] = ()) -> list[Setting]:
    fields = body.model_json_schema()["properties"]
    return [_setting(prefix, name, fields[name]) for name in only or fields]


def read_settings(form: FormData, settings: Iterable[Setting]) -> dict[str, Any]:
    typed = ((setting, text_of(form, setting.key)) for setting in settings)
    return {each.name: text if each.is_text else from_json(text) for each, text in typed if text}


def text_of(form: FormData, key: str) -> str:
    value = form.get(key)
    return value if isinstance(value, str) else ""


def from_json(text: str) -> Any:
    """A bare word stays a word."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def validate(body: type[Body], fields: Mapping[str, Any]) -> Body:
    try:
        return body.model_validate(fields)
    except ValidationError as error:
        raise invalid_input(error.errors(include_input=False)) from None


def _setting(prefix: str, name: str, schema: Mapping[str, Any]) -> Setting:
    forms = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    choices = [["true", "false"] if each.get("type") == "boolean" else each.get("enum") for each in forms]
    default = schema.get("default")
    return Setting(
        key=prefix + name,
        name=name,
        help=schema.get("description", ""),
        default="" if default in (None, [], {}) else json.dumps(default).strip('"'),
        choices=[choice for each in choices for choice in each or () if choice] if all(choices) else [],
        is_text=all(each.get("type") == "string" for each in forms),
    )
