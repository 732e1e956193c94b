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
