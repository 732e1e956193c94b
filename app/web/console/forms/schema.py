"""The conversion between a form's controls and a request's fields, guided by the request's JSON Schema."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from app.schemas import Json
from app.web.console.forms.numbers import is_meant_as_number, parse_number
from app.web.formatting import cell

if TYPE_CHECKING:
    from app.web.console.forms.form import Form

_BOOLEANS = {"true": True, "false": False}
_UNUSED_OPERANDS = {
    **dict.fromkeys(("in", "not_in"), ("threshold",)),
    **dict.fromkeys(("is_missing", "is_present"), ("threshold", "values", "takes_missing")),
}


class Shape:
    """What one field of a request may hold. A union has several `variants`, and null is none of them."""

    def __init__(self, schema: Json, definitions: Json) -> None:
        self.schema, self._definitions = schema, definitions
        self.variants = list(self._expand(schema))
        self.types = {each.get("type") for each in self.variants}

    @property
    def fields(self) -> dict[str, "Shape"]:
        """An object's fields. It is empty for anything else, and for a union of objects."""
        objects = [each["properties"] for each in self.variants if "properties" in each]
        found = objects[0] if len(objects) == 1 else {}
        return {name: Shape(schema, self._definitions) for name, schema in found.items()}

    @property
    def item(self) -> "Shape | None":
        """The shape of a list's items."""
        return self._part("items")

    @property
    def entry(self) -> "Shape | None":
        """The shape of a mapping's values."""
        return self._part("additionalProperties") or self._part("patternProperties")

    @property
    def words(self) -> list[str]:
        """The fixed words that the field takes."""
        listed = (word for each in self.variants for word in each.get("enum", [each.get("const")]))
        return [word for word in listed if isinstance(word, str)]

    @property
    def takes_any_text(self) -> bool:
        return any(each.get("type") == "string" and not {"enum", "const"} & {*each} for each in self.variants)

    @property
    def takes_numbers(self) -> bool:
        return bool(self.types & {"integer", "number"})

    def _part(self, keyword: str) -> "Shape | None":
        for each in self.variants:
            if isinstance(part := each.get(keyword), dict):
                return Shape(
                    next(iter(part.values())) if keyword == "patternProperties" else part, self._definitions
                )
        return None

    def _expand(self, schema: Json) -> Iterator[Json]:
        if "$ref" in schema:
            yield from self._expand(self._definitions[schema["$ref"].rpartition("/")[2]])
        elif members := schema.get("anyOf") or schema.get("oneOf"):
            for member in members:
                yield from self._expand(member)
        elif schema.get("type") != "null":
            yield schema


@cache
def shape_of(body: type[BaseModel]) -> Shape:
    schema = body.model_json_schema()
    return Shape(schema, schema.get("$defs", {}))


def read_value(form: "Form", shape: Shape, key: str, path: str) -> Any:
    """Return what the controls under `key` hold for the request's field at `path`, or None if all are blank.

    What can't be read is passed to `form.refuse`.
    """
    form.key_of_path[path] = key
    if fields := shape.fields:
        return read_fields(form, fields, key, path) or None
    if (entry := shape.entry) and form.rows(key):
        return _read_mapping(form, entry, key, path) or None
    if (item := shape.item) and not shape.words:
        return _read_list(form, item, key, path) or None
    return _read_scalar(form, shape, form.text(key), key)


def read_fields(form: "Form", fields: Mapping[str, Shape], key: str, path: str) -> Json:
    if "operator" in fields:  # a condition's hidden controls may still hold what an earlier operator took
        unused = _UNUSED_OPERANDS.get(form.text(join(key, "operator")), ("values",))
        fields = {name: shape for name, shape in fields.items() if name not in unused}
    values = {
        name: read_value(form, shape, join(key, name), join(path, name)) for name, shape in fields.items()
    }
    return {name: value for name, value in values.items() if value is not None}


def write_value(shape: Shape, value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each control that shows `value`. It is the inverse of `read_value`."""
    if isinstance(value, dict) and (entry := shape.entry):
        for index, (name, each) in enumerate(value.items()):
            yield f"{key}.{index}.key", name
            yield from write_value(entry, each, f"{key}.{index}.value")
    elif isinstance(value, dict):
        for name, field in shape.fields.items():
            yield from write_value(field, value.get(name), join(key, name))
    elif isinstance(value, list) and (item := shape.item):
        for index, each in enumerate(value):
            yield from write_value(item, each, f"{key}.{index}" if item.fields else key)
    elif value is not None:
        yield key, value


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else cell(value)


def split_lines(texts: Iterable[str]) -> list[str]:
    lines = (line.strip() for text in texts for line in text.split("\n"))
    return [line for line in lines if line]


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _read_list(form: "Form", item: Shape, key: str, path: str) -> list[Any]:
    if not item.fields:
        lines, originals = form.lines(key), form.originals.get(key, {})
        if lines == split_lines(originals):  # one of them may have several lines, or none
            return list(originals.values())
        if item.takes_any_text:
            return [originals.get(line, line) for line in lines]
        return [_read_scalar(form, item, line, key) for line in lines]
    items: list[Any] = []
    for row in form.rows(key):
        if (value := read_value(form, item, row, f"{path}.{len(items)}")) is not None:
            items.append(value)
    return items


def _read_mapping(form: "Form", entry: Shape, key: str, path: str) -> Json:
    entries: Json = {}
    for row in form.rows(key):
        name = form.text(f"{row}.key")
        name = form.originals.get(f"{row}.key", {}).get(name, name)
        value = read_value(form, entry, f"{row}.value", f"{path}.{name}")
        if name in entries:
            form.refuse(f"{row}.key", "An earlier row has this too. Remove one.")
        elif name:
            entries[name] = {} if value is None and entry.fields else value
        elif value is not None:
            form.refuse(f"{row}.key", "Fill this in, or remove the row.")
    return entries


def _read_scalar(form: "Form", shape: Shape, text: str, key: str) -> Any:
    if text in form.originals.get(key, ()):
        return form.originals[key][text]
    if not text or text in shape.words:
        return text or None
    if "boolean" in shape.types and text in _BOOLEANS:
        return _BOOLEANS[text]
    may_be_text = shape.takes_any_text or bool(shape.words)
    if not shape.takes_numbers or (may_be_text and not is_meant_as_number(text)):
        return text
    try:
        return parse_number(text)
    except ValueError as error:
        form.refuse(key, str(error))
        return text
