"""The way from a root to a leaf. Each node is worded when a row first passes it, and then remembered."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson

from app.engine.trees import NONE, Trees
from app.models.conditions import Reach, Wording

_CACHE_BYTES = 128 << 20
_BYTES_AN_ENTRY = 400  # besides its text
_ROOM_A_NODE = 2000

Step = tuple[int, bytes, Reach]
"""The feature; the step as JSON, open where the row's value goes; and what is left of the feature."""
Form = tuple[bytes, bytes, bytes, tuple[int, ...], tuple[bytes, ...]]
"""What all paths to one leaf share, as JSON: the text before the weight and after it, the rule of a row
with no absences, and each step's feature and opening. The garbage collector stops visiting a plain tuple."""


class Way(NamedTuple):
    steps: list[Step]
    reaches: dict[int, Reach]
    """By feature, in the order that they are first tested."""
    without_steps: str

    def rule(self, absences: Mapping[int, str]) -> str:
        """The steps, merged. `absences` says which features of the row are "missing" or "unseen"."""
        clauses = [
            reach.text_with(absences[feature]) if feature in absences else reach.text
            for feature, reach in self.reaches.items()
        ]
        return " and ".join(clauses) or self.without_steps


class Ways:
    """Threads may share it. When its memory is full, it starts afresh."""

    def __init__(self, trees: Trees, wording: Wording, without_steps: str) -> None:
        """`without_steps` is the rule of a root that is a leaf."""
        self._wording, self._samples, self._without_steps = wording, trees.samples, without_steps
        self._parents = trees.parents().data  # a memoryview is the quickest to index
        self._steps: dict[int, Step] = {}
        self.forms: dict[int, Form] = {}
        """By leaf."""
        self._n_bytes = 0
        self._room = min(_ROOM_A_NODE * trees.n_nodes, _CACHE_BYTES)
        self.most_bytes = self._parents.nbytes + self._room

    def to(self, node: int) -> Way:
        parents, known, upward = self._parents, self._steps, []
        while parents[node] != NONE:
            upward.append(node)
            node = parents[node]
        steps, reaches = [], dict[int, Reach]()
        for node in reversed(upward):
            feature, _, reach = step = known.get(node) or self._word(node, reaches)
            steps.append(step)
            reaches[feature] = reach
        return Way(steps, reaches, self._without_steps)

    def keep_form(self, leaf: int, form: Form) -> None:
        start, middle, rule, features, _ = form
        self._make_room(len(start) + len(middle) + len(rule) + 16 * len(features))
        self.forms[leaf] = form

    def _word(self, node: int, above: Mapping[int, Reach]) -> Step:
        condition, reach = self._wording.branch(self._parents[node], node, above)
        opening = b'%b,"samples":%d,"observed":' % (orjson.dumps(condition)[:-1], self._samples.item(node))
        self._make_room(len(opening) + len(reach.text) + 8 * len(reach.codes))
        self._steps[node] = step = reach.feature, opening, reach
        return step

    def _make_room(self, n_bytes: int) -> None:
        if self._n_bytes > self._room:
            self._steps.clear()
            self.forms.clear()
            self._n_bytes = 0
        self._n_bytes += _BYTES_AN_ENTRY + n_bytes
