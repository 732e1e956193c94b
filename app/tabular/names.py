"""Finding a column by the name that a caller gave."""

from collections.abc import Collection, Iterable

from app.errors import InvalidInput, suggest
from app.tabular.values.labels import quoted, tidy


def name_key(name: str) -> str:
    return tidy(name).casefold()


def group_names(names: Iterable[str]) -> dict[str, list[str]]:
    """The names under their `name_key`."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(name_key(name), []).append(name)
    return groups


def resolve_column(name: str, columns: Collection[str], field: str | None = None) -> str:
    """The column that `name` means, regardless of case and outer spaces, or a 422 with the nearest name.

    `field` is the part of the request to blame, such as "target". It defaults to the name itself.
    """
    if name in columns:
        return name
    matches = group_names(columns).get(name_key(name), [])
    if len(matches) == 1:
        return matches[0]
    if matches:
        message = f"{quoted(name)} could mean {' or '.join(map(quoted, matches))}. Spell it as one of them."
    else:
        message = f"The dataset has no column {quoted(name)}. {suggest(name, columns)}"
    raise InvalidInput.at(field or name, message)
