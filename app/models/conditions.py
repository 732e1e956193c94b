"""What leads to a node, in the user's own names and values."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from app.engine.trees import SPREAD, Trees
from app.tabular.feature import Feature

Condition = dict[str, Any]
"""`feature` and `operator`, with `threshold` or `values` where the operator takes one."""

# Text that could be mistaken for the words and marks of a rule.
_NEEDS_QUOTES = re.compile(r'[,{}()"\x00-\x1f]| (?:and|or|is|in|<|<=|>=) |^(?:missing|present|unseen|)$')


class Reach(NamedTuple):
    """The values of one feature that can get to a node."""

    feature: int
    low: float
    high: float
    codes: Sequence[int]
    """Empty unless the feature is categorical."""
    has_values: bool
    has_missing: bool
    text: str
    """True of each of those values, or "... is missing" if there is none."""

    def text_with(self, absence: str) -> str:
        """The text, made true of a value that is "missing" or "unseen" too."""
        if absence == "missing" and not self.has_values:
            return self.text
        return f"({self.text} or {absence})"


class Wording:
    def __init__(self, trees: Trees, features: Sequence[Feature]) -> None:
        self._trees, self._features = trees, features
        self._names = [quote(feature.name) for feature in features]
        self._categories = [list(map(quote, feature.categories)) for feature in features]
        self._everything = [
            Reach(feature, -math.inf, math.inf, range(len(categories)), True, True, "")
            for feature, categories in enumerate(self._categories)
        ]

    def branch(self, split: int, node: int, above: Mapping[int, Reach]) -> tuple[Condition, Reach]:
        """From a split to one of its children. `above` holds the reach of each feature tested earlier."""
        trees = self._trees
        feature, child = trees.feature.item(split), node - trees.first_child.item(split)
        before = above.get(feature) or self._everything[feature]
        has_missing = before.has_missing and trees.missing_child.item(split) in (child, SPREAD)
        narrow = self._narrow_categories if self._categories[feature] else self._narrow_numbers
        test, after = narrow(split, child, before, has_missing)
        return {"feature": self._features[feature].name, **test}, after

    def _narrow_numbers(
        self, split: int, child: int, before: Reach, has_missing: bool
    ) -> tuple[Condition, Reach]:
        feature, threshold = before.feature, self._trees.threshold.item(split)
        low, high = (
            (max(before.low, threshold), before.high) if child else (before.low, min(before.high, threshold))
        )
        after = Reach(feature, low, high, (), low < high, has_missing, self._interval(feature, low, high))
        if threshold == math.inf:
            return {"operator": "is_missing" if child else "is_present"}, after
        shown = self._features[feature].display(threshold)
        return {"operator": ">=" if child else "<", "threshold": shown}, after

    def _interval(self, feature: int, low: float, high: float) -> str:
        name, show = self._names[feature], self._features[feature].display
        if low >= high:
            return f"{name} is missing"
        if high == math.inf:
            return f"{name} is present" if low == -math.inf else f"{name} >= {show(low)}"
        return f"{name} < {show(high)}" if low == -math.inf else f"{show(low)} <= {name} < {show(high)}"

    def _narrow_categories(
        self, split: int, child: int, before: Reach, has_missing: bool
    ) -> tuple[Condition, Reach]:
        feature, start = before.feature, self._trees.branch_start.item(split)
        name, quoted = self._names[feature], self._categories[feature]
        branches = self._trees.branches.data
        codes = tuple([code for code in before.codes if branches[start + code] == child])
        test: Condition
        if not codes:
            test, text = {"operator": "is_missing"}, f"{name} is missing"
        elif len(codes) == len(before.codes):
            test, text = {"operator": "is_present"}, before.text or f"{name} is present"
        else:
            categories = self._features[feature].categories
            test = {"operator": "in", "values": [categories[code] for code in codes]}
            text = _membership(name, [quoted[code] for code in codes])
        return test, Reach(feature, before.low, before.high, codes, bool(codes), has_missing, text)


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
