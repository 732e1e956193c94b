"""The text of names, categories and single conditions.

`condition_kernels` writes the same text in compiled code, for rules and paths. A test keeps the two equal.
"""

import re
from collections.abc import Sequence
from typing import Any

import orjson

Condition = dict[str, Any]
"""A dict of `feature`, `operator` and `takes_missing`, with `threshold` or `values` if the operator has
one."""

# Text that could be mistaken for the keywords and punctuation of a rule.
_NEEDS_QUOTES = re.compile(r'[,{}()"\x00-\x1f]| (?:and|or|is|in|<|<=|>=) |^(?:missing|present|unseen|)$')


def describe(condition: Condition) -> str:
    """Return one condition as text, such as "age < 30"."""
    name = quote(condition["feature"])
    if "threshold" in condition:
        return f"{name} {condition['operator']} {condition['threshold']}"
    if "values" in condition:
        return _membership(name, list(map(quote, condition["values"])))
    return f"{name} {condition['operator'].replace('_', ' ')}"


def quote(text: str) -> str:
    """Return a name or category as a rule shows it: bare, or as a JSON string if that would be ambiguous."""
    return orjson.dumps(text).decode() if _NEEDS_QUOTES.search(text) else text


def _membership(name: str, categories: Sequence[str]) -> str:
    return f"{name} is {categories[0]}" if len(categories) == 1 else f"{name} in {{{', '.join(categories)}}}"
