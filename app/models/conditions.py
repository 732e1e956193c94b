"""The way from a root to a node, in the user's own names and values."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from app.engine.trees import NONE, SPREAD, Trees
from app.tabular.feature import Feature

Condition = dict[str, Any]
"""`feature` and `operator`, with `threshold` or `values` where the operator takes one."""

_CACHE_BYTES = 32 << 20
_BYTES_A_NODE, _BYTES_A_CATEGORY = 1200, 8
# Text that could be mistaken for the words and marks of a rule.
_NEEDS_QUOTES = re.compile(r'[,{}()"\x00-\x1f]| (?:and|or|is|in|<|<=|>=) |^(?:missing|present|unseen|)$')


class Range(NamedTuple):
    """The values of one feature that can reach a node."""

    low: float
    high: float
    codes: Sequence[int]
    """Empty unless the feature is categorical."""
    has_values: bool
    has_missing: bool
    text: str
    """True of each value in the range, or "... is missing" if there is none."""

    def text_with(self, absence: str) -> str:
        """The text, made true of a value that is "missing" or "unseen" too."""
        if absence == "missing" and not self.has_values:
            return self.text
        return f"({self.text} or {absence})"


class Step(NamedTuple):
    feature: int
    condition: Condition
    samples: int


class Way(NamedTuple):
    """From the root to a node. It is cached and shared, so it must not be changed."""

    steps: tuple[Step, ...]
    ranges: Mapping[int, Range]
    """By feature, in the order that they are first tested."""

    def rule(self, absences: Mapping[int, str]) -> str:
        """The steps, merged. `absences` says which features of the row are "missing" or "unseen"."""
        clauses = [
            reach.text_with(absences[feature]) if feature in absences else reach.text
            for feature, reach in self.ranges.items()
        ]
        return " and ".join(clauses) or "always"


class Wording:
    """Words the nodes of a model as they are asked for, and remembers a bounded number of them."""

    def __init__(self, trees: Trees, features: Sequence[Feature]) -> None:
        self._trees, self._features = trees, features
        self.parents = trees.parents()
        self._names = [quote(feature.name) for feature in features]
        self._categories = [list(map(quote, feature.categories)) for feature in features]
        node_bytes = _BYTES_A_NODE + max(
            sum(len(name) + _BYTES_A_CATEGORY for name in names) for names in self._categories
        )
        self._ways: dict[int, Way] = {}
        self._most_ways = min(max(_CACHE_BYTES // node_bytes, 128), trees.n_nodes)
        self.most_bytes = self.parents.nbytes + self._most_ways * node_bytes

    def way_to(self, node: int) -> Way:
        way = self._ways.get(node)
        if way is None:
            way = self._extend_parent(node)
            if len(self._ways) >= self._most_ways:
                self._ways.clear()
            self._ways[node] = way
        return way

    def describe(self, step: Step) -> str:
        """One step alone, such as "age < 30"."""
        name, condition = self._names[step.feature], step.condition
        if "threshold" in condition:
            return f"{name} {condition['operator']} {condition['threshold']}"
        if "values" in condition:
            return _membership(name, list(map(quote, condition["values"])))
        return f"{name} {condition['operator'].replace('_', ' ')}"

    def _extend_parent(self, node: int) -> Way:
        parent = self.parents.item(node)
        if parent == NONE:
            return Way((), {})
        trees, above = self._trees, self.way_to(parent)
        feature, child = trees.feature.item(parent), node - trees.first_child.item(parent)
        before = above.ranges.get(feature) or self._whole_range(feature)
        has_missing = before.has_missing and trees.missing_child.item(parent) in (child, SPREAD)
        narrow = self._narrow_categories if self._categories[feature] else self._narrow_numbers
        test, after = narrow(feature, parent, child, before, has_missing)
        step = Step(feature, {"feature": self._features[feature].name, **test}, trees.samples.item(node))
        return Way((*above.steps, step), {**above.ranges, feature: after})

    def _whole_range(self, feature: int) -> Range:
        return Range(-math.inf, math.inf, range(len(self._categories[feature])), True, True, "")

    def _narrow_numbers(
        self, feature: int, split: int, child: int, before: Range, has_missing: bool
    ) -> tuple[Condition, Range]:
        threshold, low, high = self._trees.threshold.item(split), before.low, before.high
        low, high = (max(low, threshold), high) if child else (low, min(high, threshold))
        after = Range(low, high, (), low < high, has_missing, self._interval(feature, low, high))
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
        self, feature: int, split: int, child: int, before: Range, has_missing: bool
    ) -> tuple[Condition, Range]:
        name, quoted = self._names[feature], self._categories[feature]
        start = self._trees.branch_start.item(split)
        branches = self._trees.branches[start : start + len(quoted)].tobytes()
        codes = [code for code in before.codes if branches[code] == child]
        test: Condition
        if not codes:
            test, text = {"operator": "is_missing"}, f"{name} is missing"
        elif len(codes) == len(before.codes):
            test, text = {"operator": "is_present"}, before.text or f"{name} is present"
        else:
            categories = self._features[feature].categories
            test = {"operator": "in", "values": [categories[code] for code in codes]}
            text = _membership(name, [quoted[code] for code in codes])
        return test, Range(before.low, before.high, codes, bool(codes), has_missing, text)


def quote(text: str) -> str:
    """A name or a category as a rule shows it: bare, or as a JSON string where bare would be ambiguous."""
    return orjson.dumps(text).decode() if _NEEDS_QUOTES.search(text) else text


def _membership(name: str, categories: Sequence[str]) -> str:
    return f"{name} is {categories[0]}" if len(categories) == 1 else f"{name} in {{{', '.join(categories)}}}"
