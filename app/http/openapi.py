"""The shape of the OpenAPI document, so that client generators turn it into code that compiles and works.

Pydantic's schemas are exact, but generators mishandle some of their forms. The rules here apply to every
schema, so a new one needs no care. They change the document only, and never what the API accepts.
"""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import orjson

from app.schemas import Json

EXACT = "x-exact"
"""The extension that holds the members of a union which was replaced by a wider type."""
MAIN_JOB_TAG = "Main job"

_REF = "#/components/schemas/"
_NULL = {"type": "null"}
_ANNOTATIONS = ("description", "examples", "default", "readOnly")


def shape_schemas(document: Json) -> None:
    """Rewrite the document's schemas in place."""
    _rename_components(document)
    components = document["components"]["schemas"]
    for name, schema in list(components.items()):
        _simplify(schema, name, components)
    for operation in _operations(document):
        _unite_successes(operation, components)
        for holder in _schema_holders(operation):
            _simplify(holder["schema"], _camel_case(operation["operationId"]), components)
    for name, schema in components.items():
        schema["title"] = name  # some generators name a class by its title, which need not be unique


def put_first(document: Json, operation_ids: Sequence[str]) -> None:
    """Move these operations, in this order, into a section at the top of the docs page."""
    places = {
        operation["operationId"]: (path, method)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    first: Json = {}
    for step, (path, method) in enumerate(map(places.__getitem__, operation_ids), 1):
        operation = document["paths"][path][method]
        operation.update(tags=[MAIN_JOB_TAG], summary=f"{step}. {operation['summary']}")
        first[path] = document["paths"][path]
    tags = dict.fromkeys([MAIN_JOB_TAG, *(operation["tags"][0] for operation in _operations(document))])
    document.update(paths=first | document["paths"], tags=[{"name": tag} for tag in tags])


def _operations(document: Json) -> Iterator[Json]:
    return (operation for methods in document["paths"].values() for operation in methods.values())


def _schema_holders(operation: Json) -> Iterator[Json]:
    yield from operation.get("parameters", ())
    for body in (operation.get("requestBody", {}), *operation["responses"].values()):
        yield from body.get("content", {}).values()


def _unite_successes(operation: Json, components: Json) -> None:
    """Give all of an operation's successes one schema. Generators read each with that of the first."""
    answers = (each.get("content", {}) for status, each in operation["responses"].items() if status < "300")
    holders = [content["application/json"] for content in answers if "application/json" in content]
    if len(members := _members({"anyOf": [holder["schema"] for holder in holders]})) > 1:
        united = _widen(members, f"{_camel_case(operation['operationId'])}Response", components)
        for holder in holders:
            holder["schema"] = united | {EXACT: [holder["schema"]]}


def _rename_components(document: Json) -> None:
    """Give each schema a name that is a class name in any language."""
    names = {name: _class_name(name) for name in document["components"]["schemas"]}
    if len(set(names.values())) < len(names):
        raise TypeError("Two schemas of the OpenAPI document have one name. Rename one of their classes.")
    text = re.sub(f'"{_REF}([^"]+)"', lambda ref: f'"{_REF}{names[ref[1]]}"', orjson.dumps(document).decode())
    document.update(orjson.loads(text))
    components = document["components"]
    components["schemas"] = {names[name]: schema for name, schema in components["schemas"].items()}


def _class_name(name: str) -> str:
    if name.startswith("Page_"):
        item = name.removeprefix("Page_").removesuffix("_")
        return "RowPage" if item.startswith("dict_") else f"{_class_name(item)}Page"
    if name.startswith("Body_"):
        return f"{_camel_case(name.removeprefix('Body_'))}Form"
    # Where two classes have one name, pydantic puts the whole path of the module before it.
    parts = [part for part in name.split("__") if part not in ("app", "schemas")]
    return _camel_case("_".join(parts[-2:]))


def _camel_case(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name))


def _simplify(schema: Any, name: str, components: Json) -> None:
    """Simplify a schema and those inside it. `name` is for a component that this may have to add."""
    if not isinstance(schema, dict):
        return
    schema.pop("title", None)
    # A list keeps its default, since without it a Java client would send an empty one.
    if "{" in orjson.dumps(schema.get("default")).decode() and not isinstance(schema["default"], str):
        _move_default_to_description(schema)
    if "prefixItems" in schema:
        schema["items"] = {"anyOf": schema.pop("prefixItems")}
    if "patternProperties" in schema:
        [(pattern, schema["additionalProperties"])] = schema.pop("patternProperties").items()
        schema["propertyNames"] = schema.get("propertyNames", {}) | {"pattern": pattern}
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if schema.get("type") == "null":
        _set_type(schema, {EXACT: [_NULL]})
    if "anyOf" in schema or "oneOf" in schema:
        _simplify_union(schema, name, components)
    for field, inner in schema.get("properties", {}).items():
        _simplify(inner, name + _camel_case(field), components)
    for keyword in ("items", "additionalProperties"):
        _simplify(schema.get(keyword), name, components)


def _move_default_to_description(schema: Json) -> None:
    """For an object as a default, generators write code that doesn't compile, or drop the operation."""
    if default := schema.pop("default"):
        sentence = f"The default is `{orjson.dumps(default).decode()}`."
        schema["description"] = f"{schema.get('description', '')} {sentence}".lstrip()


def _simplify_union(schema: Json, name: str, components: Json) -> None:
    """Replace a union by one type, which may be nullable.

    For a union, generated code either doesn't compile, or takes the first member that parses and silently
    drops the fields of the right one.
    """
    exact = _members(schema)
    members = [member for member in exact if member != _NULL]
    extension = {EXACT: deepcopy(exact)} if len(members) > 1 else {}
    single = _widen(members, name, components)
    _simplify(single, name, components)
    is_nullable = _NULL in exact and single != {}
    _set_type(schema, ({"anyOf": [single, dict(_NULL)]} if is_nullable else single) | extension)
    if not single:
        schema.pop("default", None)
        forms = " or ".join(dict.fromkeys(_describe(member) for member in exact))
        schema["description"] = f"{schema.get('description', '')} Its type is {forms}.".lstrip()


def _members(schema: Json) -> list[Json]:
    """Return the distinct members of a union, with those of any union among them."""
    found: list[Json] = []
    for member in schema.get("anyOf") or schema.get("oneOf") or ():
        found += [each for each in member.get(EXACT) or _members(member) or [member] if each not in found]
    return found


def _set_type(schema: Json, replacement: Json) -> None:
    for keyword in ("type", "anyOf", "oneOf", "discriminator"):
        schema.pop(keyword, None)
    schema.update(replacement | schema)


def _widen(members: list[Json], name: str, components: Json) -> Json:
    """Return the narrowest single type that holds all the members. That is `{}` for mixed kinds."""
    if len(members) == 1:
        return members[0]
    resolved = [components[each["$ref"].removeprefix(_REF)] if "$ref" in each else each for each in members]
    if all("properties" in member for member in resolved):
        if name in components:
            raise TypeError(f"A union of the OpenAPI document needs the name {name}. Rename that class.")
        labels = [_describe(member) for member in members]
        components[name] = _merge_objects(dict(zip(labels, deepcopy(resolved), strict=True)))
        _simplify(components[name], name, components)
        return {"$ref": _REF + name}
    kinds = {member.get("type") for member in resolved}
    if kinds == {"string"}:
        values = [member.get("enum") or [member.get("const")] for member in resolved]
        allowed = list(dict.fromkeys(value for each in values for value in each))
        return {"type": "string"} | ({} if None in allowed else {"enum": allowed})
    if kinds == {"array"}:
        return {"type": "array", "items": {"anyOf": [member.get("items", {}) for member in resolved]}}
    if kinds <= {"integer", "number"}:
        return {"type": "number" if "number" in kinds else "integer"}
    return {"type": "boolean"} if kinds == {"boolean"} else {}


def _merge_objects(objects: dict[str, Json]) -> Json:
    """Return one object with the fields of all. It has no defaults, since a client would send them all."""
    fields: dict[str, dict[str, Json]] = {}
    for label, each in objects.items():
        for field, schema in each["properties"].items():
            fields.setdefault(field, {})[label] = schema
    properties = {}
    for field, variants in fields.items():
        labels_by_text: dict[str, list[str]] = {}
        for label, schema in variants.items():
            default = (
                f" The default is `{orjson.dumps(schema['default']).decode()}`."
                if "default" in schema
                else ""
            )
            labels_by_text.setdefault(schema.get("description", "") + default, []).append(label)
        lines = (f"In {', '.join(labels)}. {text.strip()}".strip() for text, labels in labels_by_text.items())
        types = [_without_annotations(schema) for schema in variants.values()]
        properties[field] = {"anyOf": types, "description": "\n\n".join(lines)}
    required = [
        field for field in fields if all(field in each.get("required", ()) for each in objects.values())
    ]
    description = f"The fields of one of these: {', '.join(objects)}."
    return {"type": "object", "description": description, "properties": properties, "required": required}


def _without_annotations(schema: Json) -> Json:
    return {keyword: value for keyword, value in schema.items() if keyword not in (*_ANNOTATIONS, "title")}


def _describe(schema: Json) -> str:
    """Return a type in words."""
    if "$ref" in schema:
        return str(schema["$ref"].removeprefix(_REF))
    if "enum" in schema or "const" in schema:
        values = schema.get("enum") or [schema["const"]]
        return " or ".join(f"`{orjson.dumps(value).decode()}`" for value in values)
    return str(schema.get("type", "any"))
