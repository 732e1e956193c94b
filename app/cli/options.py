"""The options that the commands which call a server share, and how their values are read."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from app.errors import CannotStart

TableFile = Annotated[
    Path, Argument(exists=True, dir_okay=False, help="CSV, Excel, Parquet or JSON Lines.", show_default=False)
]
ReadOptions = Annotated[
    list[str] | None,
    Option("--read", metavar="NAME=VALUE", help="How to read the file, such as day_first=true. Repeatable."),
]
Fields = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any other field of the request. Repeatable."),
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", dir_okay=False, help="A file for the result: CSV, .json or .parquet."),
]
Keep = Annotated[list[str] | None, Option(help="A column to copy into the result. Repeatable.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Url = Annotated[str | None, Option(envvar="LEAFPATH_URL", help="The server. By default the local one.")]
Key = Annotated[
    str | None, Option(envvar="LEAFPATH_KEY", help="An API key. By default the local server's admin key.")
]


def parse_pairs(option: str, pairs: list[str] | None) -> dict[str, Any]:
    """Return the NAME=VALUE pairs as a dict. Each value is parsed as JSON, or else kept as text."""
    parsed = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise CannotStart(f"{option} takes NAME=VALUE, not {pair!r}.")
        try:
            parsed[name] = json.loads(value, parse_constant=str)
        except ValueError:
            parsed[name] = value
    return parsed


def given(**options: Any) -> dict[str, Any]:
    """Return the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def refuse_field(request: dict[str, Any], name: str) -> None:
    """Refuse a name that is no field of the request, and that the client would take as its own argument."""
    if name in request:
        raise CannotStart(f"{name}: Unknown field. Leave it out.")


def read_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or on standard input if the path is `-`."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
            raise CannotStart(f"{path} has the field {repeated[0]!r} twice. Keep one of them.")
        return dict(pairs)

    try:
        found = json.loads(content, object_pairs_hook=to_object)
    except UnicodeDecodeError:
        raise CannotStart(f"{path} is not in UTF-8. Save it again with that encoding.") from None
    except (ValueError, RecursionError) as error:
        raise CannotStart(f"{path} is not JSON: {error}.") from None
    if not isinstance(found, dict):
        raise CannotStart(f"{path} must hold one JSON object.")
    return found
