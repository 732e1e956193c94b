"""Python's, numpy's and pandas' values as JSON. Neither library is imported unless the caller has."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

_PLAIN = frozenset([str, int, bool, type(None)])


def is_frame(value: object) -> bool:
    return (pandas := sys.modules.get("pandas")) is not None and isinstance(value, pandas.DataFrame)


def is_series(value: object) -> bool:
    return (pandas := sys.modules.get("pandas")) is not None and isinstance(value, pandas.Series)


def dump_json(value: object) -> bytes:
    """Return JSON for a value that is already plain. Infinity is sent, so the server can name its field."""
    return json.dumps(value, separators=(",", ":"), check_circular=False).encode()


def to_json(value: Any) -> Any:
    """Return the value in JSON's types. Every kind of missing value becomes None."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping) or is_series(value):
        fields = {_to_key(key): to_json(item) for key, item in value.items()}
        if len(fields) < len(value):
            refuse_repeated(
                [_to_key(key) for key, _ in value.items()], f"The {type(value).__name__}", "field"
            )
        return fields
    if isinstance(value, list | tuple | range | Set):
        return list(map(to_json, value))
    if is_frame(value):
        from leafpath.frames import to_rows

        return to_rows(value)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value)
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.Period):
            return value.start_time.isoformat()
        if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
            return list(map(to_json, value))
        if isinstance(value, pandas.Interval):
            return str(value)
    return _from_standard_library(value)


def refuse_repeated(names: Iterable[str], owner: str, noun: str) -> None:
    """Raise a ValueError if a name occurs twice, since one of its values would be lost in silence."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{owner} has more than one {noun} {name!r}. Rename or drop the others.")


def _to_key(key: object) -> str:
    return plain if isinstance(plain := to_json(key), str) else json.dumps(plain)


def _from_numpy(value: Any) -> Any:
    if value.ndim:
        return list(map(to_json, value))
    if value.dtype.kind == "f" and value.dtype.itemsize < 8:
        # The server reads a file's float32 0.35 as 0.35 too. Widened, it would fall below that threshold.
        return to_json(float(str(value)))
    if value.dtype.kind in "mM":  # in nanoseconds, `item` would give an integer
        value = value.astype(f"{value.dtype.kind}8[us]")
    return to_json(value.item())


def _from_standard_library(value: Any) -> Any:
    match value:
        case Enum():
            return to_json(value.value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal():  # a whole one may be a long id
            return int(value) if value.is_finite() and value == int(value) else to_json(float(value))
        case str() | UUID():
            return str(value)
    if hasattr(value, "to_dict"):  # a part of an earlier answer
        return to_json(value.to_dict())
    raise TypeError(f"A {type(value).__name__} can't be sent. Give a number, text, a date or None.")
