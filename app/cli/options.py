"""The options that `leafpath train` and `leafpath predict` share, and how their values are read."""

import json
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
