"""The values at and just past each bound of a JSON schema, as OpenAPI 3.1 writes one."""

import math
import re
from collections import defaultdict
from itertools import zip_longest

from jsonschema_rs import Draft202012Validator

ONE_OF_EACH_TYPE = [None, 0.5, "x", [None], {}]
MAX_LENGTH = 1000  # tests/http/test_limits.py has the longer lists and texts
FORMATS = {
    "date": ["2024-02-29", "0001-01-01", "9999-12-31", "2023-02-29"],
    "date-time": ["2024-02-29T12:00:00Z", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"],
}


class Schemas:
    """The schemas of one OpenAPI document."""

    def __init__(self, document):
        self._components = document["components"]
        self._validators = {}
        self._visited = set()

    def validator(self, schema):
        if (key := repr(schema)) not in self._validators:
            whole = schema | {"components": {"schemas": self._referenced(key)}}
            self._validators[key] = Draft202012Validator(whole, validate_formats=True)
        return self._validators[key]

    def _referenced(self, text):
        """Return the named schemas that a schema's repr leads to. A validator of all is slow to build."""
        found, texts = {}, [text]
        while texts:
            for name in set(re.findall(r"#/components/schemas/([\w.-]+)", texts.pop())) - found.keys():
                found[name] = self._components["schemas"][name]
                texts.append(repr(found[name]))
        return found

    def resolve(self, schema):
        while "$ref" in schema:
            rest = {key: value for key, value in schema.items() if key != "$ref"}
            schema = self._components["schemas"][schema["$ref"].rpartition("/")[2]] | rest
        return schema

    def variants(self, schema, value=None):
        """Return values, valid and not, that are each a small change to `value` or to a plain value.

        A named schema that several others hold has its own fields varied only the first time.
        """
        return _distinct(self._variants(schema, value, is_root=True))

    def _variants(self, schema, value, is_root=False):
        yield from ONE_OF_EACH_TYPE
        for choice in self._choices(schema):
            plain = (
                self._plain(choice) if value is None or not self.validator(choice).is_valid(value) else value
            )
            if choice.get("type") not in ("integer", "number"):  # a number needs only its bounds
                yield plain
            if values := _listed_values(choice):
                yield from values
            elif choice.get("type") == "object":
                if is_root or self._visit(choice):
                    yield from self._objects(choice, plain, is_root)
            elif choice.get("type") == "array":
                yield from self._arrays(choice, plain)
            else:
                yield from _scalars(choice)

    def _visit(self, schema):
        """Return whether the schema is new, or has no name."""
        key = repr(schema.get("properties"))
        is_new = key not in self._visited or "properties" not in schema
        self._visited.add(key)
        return is_new

    def _objects(self, schema, plain, is_root):
        """Vary one field at a time. Defaults go together, and so do an inner object's invalid values."""
        yield plain | {"unknown": 1}
        fields = schema.get("properties") or dict.fromkeys(list(plain)[:1] or "x", _values_schema(schema))
        defaults, invalid = {}, defaultdict(list)
        for name, field in fields.items():
            yield {key: value for key, value in plain.items() if key != name}
            is_valid = self.validator(field).is_valid
            for each in _distinct(self._variants(field, plain.get(name))):
                if is_valid(each) and name not in plain and repr(each) == repr(field.get("default")):
                    defaults[name] = each
                elif is_valid(each) or is_root:
                    yield plain | {name: each}
                else:
                    invalid[name].append((name, each))
        yield plain | defaults
        for pairs in zip_longest(*invalid.values()):
            yield plain | dict(filter(None, pairs))

    def _arrays(self, schema, plain):
        items = plain or [self._plain(schema.get("items", {}))]
        for length in _lengths(schema, "minItems", "maxItems"):
            yield (items * length)[:length]
        for place, item in enumerate(schema.get("prefixItems", [schema.get("items", {})])):
            for each in self._variants(item, items[place]):
                yield [*items[:place], each, *items[place + 1 :]]

    def _choices(self, schema):
        schema = self.resolve(schema)
        branches = schema.get("anyOf") or schema.get("oneOf")
        return [choice for branch in branches for choice in self._choices(branch)] if branches else [schema]

    def _plain(self, schema):
        schema = self._choices(schema)[0]
        if values := schema.get("examples") or _listed_values(schema):
            return values[0]
        match schema.get("type"):
            case "object":
                return {name: self._plain(schema["properties"][name]) for name in schema.get("required", [])}
            case "array" if "prefixItems" in schema:
                return list(map(self._plain, schema["prefixItems"]))
            case "array":
                return [self._plain(schema.get("items", {})) for _ in range(schema.get("minItems", 0))]
        return next(filter(self.validator(schema).is_valid, [0.5, 1, *_scalars(schema), None]), "x")


def _distinct(values):
    return list({repr(each): each for each in values}.values())


def _listed_values(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _values_schema(schema):
    values = schema.get("additionalProperties")
    return values if isinstance(values, dict) else {}


def _lengths(schema, least, most):
    bounds = [schema.get(least, 1) - 1, schema.get(least, 1), schema.get(most, 2), schema.get(most, 1) + 1]
    return [length for length in bounds if 0 <= length <= MAX_LENGTH + 1]


def _scalars(schema):
    match schema.get("type"):
        case "boolean":
            return [False, True]
        case "string":
            texts = ["x" * length for length in _lengths(schema, "minLength", "maxLength")]
            return [*FORMATS.get(schema.get("format"), []), *texts, "\0", "Ü <'\"%"]
        case "integer" | "number" as kind:
            low = schema.get("minimum", schema.get("exclusiveMinimum", -(2**63)))
            high = schema.get("maximum", schema.get("exclusiveMaximum", 2**63))
            if kind == "integer":
                low, high = (
                    int(low) + ("exclusiveMinimum" in schema),
                    int(high) - ("exclusiveMaximum" in schema),
                )
                return [low, high, low - 1, high + 1, *[0] * (low < 0)]
            low = math.nextafter(low, math.inf) if "exclusiveMinimum" in schema else low
            high = math.nextafter(high, -math.inf) if "exclusiveMaximum" in schema else high
            return [low, high, math.nextafter(low, -math.inf), math.nextafter(high, math.inf)]
    return []
