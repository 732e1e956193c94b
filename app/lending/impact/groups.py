"""From the values of a field to groups of applicants."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.engine.arrays import FloatArray
from app.lending.policy.protected import field_key, name_words, suggested_traits
from app.tabular.table import as_array
from app.tabular.values.labels import label, match_key, plain_number, sort_labels
from app.tabular.values.missing import is_missing_quantity

OTHERS = "(other values)"
MAX_GROUPS = 50
_MAX_SPELLINGS, _MAX_LISTED_SPELLINGS, _MAX_LABEL_LENGTH = 2000, 10, 100
# With more distinct numbers than this, a field is taken for a quantity, and not for codes.
_MAX_CODES = 10
# Regulation B calls an applicant elderly from 62.
_AGE_BANDS, _MAX_AGE = (25, 35, 45, 55, 62), 120
_AGE_WORDS = {"age", "dob", "birth", "birthdate", "birthday", "born"}
_SEXES = {"f": "female", "woman": "female", "m": "male", "man": "male"}
_NUMBER = r"^-?[0-9]{1,20}(\.[0-9]+)?(e[-+]?[0-9]{1,2})?$"
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9])")

_cached_key = lru_cache(maxsize=4096)(field_key)


class Groups(NamedTuple):
    """Some applicants in groups. The last two are always `OTHERS` and the missing values, even if empty."""

    names: list[str | None]
    codes: NDArray[np.intp]
    """Each applicant's position in `names`."""
    spellings: Mapping[str, list[str]]
    n_unreadable: int = 0
    """The number of values that count as missing because they fit no band."""


def find_value(applicant: Mapping[str, Any], field: str) -> Any:
    """Return an application's value for the field, however its name is spelt, or None if it has none."""
    if field in applicant:
        return applicant[field]
    key = _cached_key(field)
    return next((value for name, value in applicant.items() if _cached_key(name) == key), None)


def to_labels(values: Iterable[Any], days: Iterable[date]) -> pa.Array:
    """Return the values as text. A date becomes the whole years from then to the applicant's day."""
    return pa.array(map(_to_label, values, days), pa.string())


def make_groups(
    labels: pa.Array | pa.ChunkedArray, field: str, bands: Sequence[float] = (), min_named: int = 1
) -> Groups:
    """Group the applicants by their `to_labels`. A value with fewer than `min_named` goes to `OTHERS`."""
    encoded = as_array(labels).dictionary_encode()
    distinct, codes = encoded.dictionary, encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    counts = np.bincount(codes, minlength=len(distinct) + 1)[:-1]
    only_numbers = pc.if_else(pc.match_substring_regex(distinct, _NUMBER), distinct, None)
    numbers = only_numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_number = ~np.isnan(numbers)
    is_quantity = counts[is_number].sum() > counts.sum() / 2 and not suggested_traits(field)
    if bands or (is_quantity and is_number.sum() > _MAX_CODES):
        by_label = _in_bands(numbers, counts, field, bands)
    else:
        by_label = _in_categories(distinct, counts, field, min_named)
    return by_label._replace(codes=np.append(by_label.codes, len(by_label.names) - 1)[codes])


def _to_label(value: Any, day: date) -> str | None:
    if isinstance(value, list):  # an applicant may name several races
        return " + ".join(sorted({_to_label(each, day) or "" for each in value} - {""})) or None
    if value is None or isinstance(value, dict) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    text = label(value)[:_MAX_LABEL_LENGTH]
    if _ISO_DATE.match(text):
        with suppress(ValueError):
            born = date.fromisoformat(text[:10])
            return str(day.year - born.year - ((day.month, day.day) < (born.month, born.day)))
    # "None" is an answer to a question about religion.
    return None if is_missing_quantity(text) and text.lower() != "none" else text


def _in_bands(numbers: FloatArray, counts: NDArray[np.intp], field: str, bands: Sequence[float]) -> Groups:
    """Return the band of each distinct value. By default they are those of ages, or else fifths."""
    is_usable = ~np.isnan(numbers)
    is_possible_age = (numbers > 0) & (numbers <= _MAX_AGE)
    if _AGE_WORDS.intersection(name_words(field)) and counts[is_possible_age].sum() > counts.sum() / 2:
        is_usable, bands = is_possible_age, bands or _AGE_BANDS
    if not bands:
        fifths = np.quantile(
            numbers[is_usable], [0.2, 0.4, 0.6, 0.8], weights=counts[is_usable], method="inverted_cdf"
        )
        bands = [edge for edge in fifths.tolist() if edge > numbers[is_usable].min()] or [
            np.sort(numbers[is_usable]).item(1)
        ]
    edges = sorted(set(map(plain_number, bands)))
    names = [f"< {edges[0]}", *(f"{low} to < {high}" for low, high in pairwise(edges)), f">= {edges[-1]}"]
    codes = np.where(is_usable, np.searchsorted(edges, numbers, "right"), len(names) + 1)
    return Groups([*names, OTHERS, None], codes, {}, int(counts[~is_usable].sum()))


def _in_categories(distinct: pa.Array, counts: NDArray[np.intp], field: str, min_named: int) -> Groups:
    """Return the group of each distinct value. A group is named by its commonest spelling."""
    synonyms = _SEXES if suggested_traits(field) == ["sex"] else {}
    members: dict[str, dict[str, int]] = {}
    commonest = np.argsort(-counts, kind="stable")[:_MAX_SPELLINGS]
    for position, text in zip(commonest.tolist(), distinct.take(commonest).to_pylist(), strict=True):
        key = match_key(re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", " ", text)).casefold()
        members.setdefault(synonyms.get(key, key), {})[text] = position
    sized = [(counts[list(each.values())].sum(), each) for each in members.values()]
    largest = sorted(sized, key=lambda pair: -pair[0])[:MAX_GROUPS]
    named = {next(iter(each)): each for size, each in largest if size >= min_named}
    names = sort_labels(named)
    codes = np.full(len(distinct), len(names))
    for code, name in enumerate(names):
        codes[list(named[name].values())] = code
    spellings = {name: list(each)[:_MAX_LISTED_SPELLINGS] for name, each in named.items() if len(each) > 1}
    return Groups([*names, OTHERS, None], codes, spellings)
