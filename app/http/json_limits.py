"""Limits on the shape of JSON, checked before it is parsed: parsed, it can take 50 times its size."""

from app.errors import InvalidInput, TooLarge
from app.http.json_tokens import count_tokens
from app.settings import PREFIX, Settings


def check_shape(body: bytes, settings: Settings, values_setting: str = "max_json_values") -> None:
    openings, depth, commas = count_tokens(body)
    if openings > settings.max_json_objects:
        raise TooLarge(
            f"The JSON holds more than {settings.max_json_objects:,} objects and arrays. "
            f"Send less at once, or raise {PREFIX}MAX_JSON_OBJECTS."
        )
    if depth > settings.max_json_depth:
        raise InvalidInput(
            f"The JSON is nested more than {settings.max_json_depth} levels deep. "
            f"Flatten it, or raise {PREFIX}MAX_JSON_DEPTH."
        )
    if commas >= (most_values := getattr(settings, values_setting)):
        raise TooLarge(
            f"The JSON holds more than {most_values:,} values. "
            f"Send less at once, or raise {PREFIX}{values_setting.upper()}."
        )
