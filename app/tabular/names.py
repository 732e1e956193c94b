"""Lookup of a column by the name that a caller gave, regardless of case and outer spaces."""

from collections.abc import Collection, Iterable

from app.errors import InvalidInput, suggest
from app.tabular.values.labels import quoted, tidy


def name_key(name: str) -> str:
    """Return the form of a name in which two spellings of it are equal."""
    return tidy(name).casefold()


def group_names(names: Iterable[str]) -> dict[str, list[str]]:
    """Group the names by their `name_key`."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(name_key(name), []).append(name)
    return groups


def find_name(name: str, names: Collection[str]) -> str | None:
    """Return the one of `names` that `name` refers to, or None if it could mean none or several."""
    if name in names:
        return name
    matches = group_names(names).get(name_key(name), [])
    return matches[0] if len(matches) == 1 else None


def resolve_column(name: str, columns: Collection[str], field: str | None = None) -> str:
    """Return the column that `name` refers to, or raise a 422 that suggests the nearest name.

    `field` is the part of the request that the error names, such as "target". It defaults to `name`.
    """
    if (found := find_name(name, columns)) is not None:
        return found
    if matches := group_names(columns).get(name_key(name)):
        message = f"{quoted(name)} could mean {' or '.join(map(quoted, matches))}. Spell it as one of them."
    else:
        message = f"The dataset has no column {quoted(name)}. {suggest(name, columns)}"
    raise InvalidInput.at(field or name, message)
