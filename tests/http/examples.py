"""The examples in the OpenAPI document. schemathesis loads this too, so it imports nothing."""


def example_of(document, schema):
    """Return the value that the docs page prefills for `schema`."""
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]] | schema
    if "examples" in schema:
        return schema["examples"][0]
    if "default" in schema:
        return schema["default"]
    return {name: example_of(document, field) for name, field in schema["properties"].items()}


def with_exact_unions(schema):
    """Return the document with each union as it was before it was widened for the client generators."""
    if isinstance(schema, list):
        return list(map(with_exact_unions, schema))
    if not isinstance(schema, dict):
        return schema
    if members := schema.get("x-exact"):
        kept = ("description", "default", "examples", "minItems", "maxItems", "minLength", "maxLength")
        schema = {name: schema[name] for name in kept if name in schema} | {"anyOf": members}
    return {name: with_exact_unions(value) for name, value in schema.items()}
