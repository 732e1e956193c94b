"""The settings in which two configurations differ, each under a dotted name."""

from collections.abc import Iterator
from typing import Any

from app.schemas import Json

# The objects of a list are matched by the first of these fields that they all have.
_NAMING_FIELDS = ("code", "name")


def find_differences(before: Json, after: Json) -> Json:
    """Return `{"from": ..., "to": ...}` for each setting that differs."""
    return {name: {"from": old, "to": new} for name, old, new in _compare_objects("", before, after)}


def _compare_objects(prefix: str, before: Json, after: Json) -> Iterator[tuple[str, Any, Any]]:
    for name in after | before:
        yield from _compare(f"{prefix}{name}", before.get(name), after.get(name))


def _compare(name: str, before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    if before == after:
        return
    if isinstance(before, dict | None) and isinstance(after, dict | None):
        # An object whose settings are all empty can still matter by being there, as an entry of `vary` does.
        within = list(_compare_objects(f"{name}.", before or {}, after or {}))
        yield from within or [(name, before, after)] * (before is None or after is None)
    elif (old := _by_name(before)) is not None and (new := _by_name(after)) is not None:
        if [each for each in old if each in new] != [each for each in new if each in old]:
            yield name, list(old), list(new)  # the order changed
        yield from _compare_objects(f"{name}.", old, new)
    else:
        yield name, before, after


def _by_name(items: Any) -> Json | None:
    """Return a list's objects by their codes or names, or None unless each has one of its own."""
    if items is None:
        return {}
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        return None
    for field in _NAMING_FIELDS:
        named = {item[field]: item for item in items if field in item}
        if len(named) == len(items):
            return {name: {key: item[key] for key in item if key != field} for name, item in named.items()}
    return None
