"""How names, categories and single conditions are spelled."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

Condition = dict[str, Any]
"""`feature`, `operator` and `takes_missing`, with `threshold` or `values` where the operator takes one."""

# Text that could be mistaken for the words and marks of a rule.
_NEEDS_QUOTES = re.compile(r'[,{}()"\x00-\x1f]| (?:and|or|is|in|<|<=|>=) |^(?:missing|present|unseen|)$')


def describe(condition: Condition) -> str:
    """One condition alone, such as "age < 30"."""
    name = quote(condition["feature"])
    if "threshold" in condition:
        return f"{name} {condition['operator']} {condition['threshold']}"
    if "values" in condition:
        return _membership(name, list(map(quote, condition["values"])))
    return f"{name} {condition['operator'].replace('_', ' ')}"


def quote(text: str) -> str:
    """A name or a category as a rule shows it: bare, or as a JSON string where bare would be ambiguous."""
    return orjson.dumps(text).decode() if _NEEDS_QUOTES.search(text) else text


def _membership(name: str, categories: Sequence[str]) -> str:
    return f"{name} is {categories[0]}" if len(categories) == 1 else f"{name} in {{{', '.join(categories)}}}"
