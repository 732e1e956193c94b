"""Controls that are generated from one of the API's schemas, so that the two never differ."""

import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from pydantic import BaseModel

from app.web.console.forms.schema import Shape, join, shape_of
from app.web.formatting import cell, setting_label

_YES_OR_NO = {"true": "yes", "false": "no"}


class Setting(NamedTuple):
    """A control that may be left blank for its default."""

    key: str
    label: str
    hint: str
    default: str
    choices: dict[str, str]
    """The label of each value, if there are only a few."""
    is_list: bool


def settings_of(body: type[BaseModel], key: str = "", only: Iterable[str] = ()) -> list[Setting]:
    """Return a control for each field of a schema, or for `only` those named. Each is under `key`."""
    fields = shape_of(body).fields
    return [_setting(join(key, name), name, fields[name], fields.keys() - {name}) for name in only or fields]


def _with_labels(hint: str, names: Container[str]) -> str:
    """Return a field's description with the labels of the other fields in place of their names."""
    return re.sub(
        r"`(\w+)`", lambda found: f"“{setting_label(found[1])}”" if found[1] in names else found[0], hint
    )


def _setting(key: str, name: str, shape: Shape, other_names: Container[str]) -> Setting:
    choices = {word: word for word in shape.words if word} | (_YES_OR_NO if "boolean" in shape.types else {})
    default = shape.schema.get("default")
    if isinstance(default, bool):
        default = _YES_OR_NO[str(default).lower()]
    return Setting(
        key=key,
        label=setting_label(name),
        hint=_with_labels(shape.schema.get("description", ""), other_names),
        default="" if default in (None, [], {}) else cell(default),
        choices={} if shape.takes_any_text or shape.takes_numbers else choices,
        is_list=shape.item is not None,
    )
