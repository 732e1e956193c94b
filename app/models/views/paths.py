"""What leads to a node, in the user's own names and values."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import orjson

from app.engine.arrays import FloatArray, IntArray
from app.engine.explain.decision_path import build_path_tables
from app.engine.inference.votes import PathLeaves
from app.engine.tree.nodes import Trees
from app.models.views.answer_size import AnswerSize
from app.models.views.condition_kernels import BOUND_PLACEHOLDER, UNSEEN, VALUE_PLACEHOLDER, build_text_tables
from app.models.views.conditions import Condition, quote
from app.models.views.path_kernels import LeafInfo, write_conditions, write_paths, write_rules
from app.models.views.text_buffer import write_text
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature

# Seldom too little. What is not used is never touched.
_ROOM_A_PATH, _ROOM_A_RULE, _ROOM_A_CONDITION = 8192, 1024, 256
_MOST_ROOM = 256 << 20

_spell = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


class PathFormatter:
    """Threads may share it.

    Conditions define the model, so they list all their categories. Rules and paths are repeated for every
    row, so they shorten a long list unless `all_values` is set.
    """

    def __init__(
        self, trees: Trees, features: Sequence[Feature], classes: Sequence[str], without_steps: str
    ) -> None:
        """`without_steps` is the rule of a root that is a leaf."""
        categories = [category for feature in features for category in feature.categories]
        words = [*(feature.name for feature in features), *categories, *classes, without_steps]
        n_categories = [len(feature.categories) for feature in features]
        is_date = [feature.kind == "date" for feature in features]
        self._features = features
        self.path_tables = build_path_tables(trees, np.array(n_categories, np.int32))
        self._tables = build_text_tables(self.path_tables, map(_both_spellings, words), is_date)
        self._tables_in_full = self._tables._replace(max_listed=sys.maxsize)
        self.max_categories = max(n_categories)
        self._scratch_size = self.max_categories + self.path_tables.max_depth + 1
        self.parents = self.path_tables.parents
        self.n_bytes = self.parents.nbytes + self._tables.names.nbytes + self._tables.name_starts.nbytes

    def conditions(self, nodes: IntArray, size: AnswerSize | None = None) -> list[Condition]:
        return list(orjson.loads(b"[%b]" % b",".join(self.write_conditions(nodes, size=size))))

    def write_conditions(
        self, nodes: IntArray, splits: IntArray | None = None, size: AnswerSize | None = None
    ) -> list[bytes]:
        """For nodes other than roots. With `splits`, as if the parent of each stood in that one's place."""
        places = self.parents[nodes] if splits is None else splits
        room = len(nodes) * _ROOM_A_CONDITION
        return self._write(write_conditions, (nodes, places), room, size, all_values=True).splitlines()

    def rules(
        self, nodes: Sequence[int], *, with_missing: bool = False, all_values: bool = False
    ) -> list[str]:
        """Each one's steps, merged. `with_missing` says wherever a missing value gets there too."""
        matrix = np.full((len(nodes), len(self._features)), math.nan if with_missing else 0.0)
        return self.rules_of_rows(np.array(nodes, np.int32), matrix, all_values=all_values)

    def rules_of_rows(
        self,
        leaves: IntArray,
        matrix: FloatArray,
        size: AnswerSize | None = None,
        *,
        all_values: bool = False,
    ) -> list[str]:
        """Each is true of its row of a matrix from `mark_unseen`."""
        written = self._write(
            write_rules, (leaves, matrix), len(leaves) * _ROOM_A_RULE, size, all_values=all_values
        )
        return list(orjson.loads(b"[%b]" % written))

    def paths(
        self,
        facts: LeafInfo,
        ends: PathLeaves,
        encoded: Encoded,
        matrix: FloatArray,
        size: AnswerSize | None = None,
        *,
        all_values: bool = False,
    ) -> list[bytes]:
        """An array of `Path` for each row of `ends`. The matrix is from `mark_unseen`."""
        room = len(ends.rows) * _ROOM_A_PATH
        written = self._write(write_paths, (facts, ends, matrix), room, size, encoded, all_values=all_values)
        return written.split(b"\n", ends.rows.item(-1) - ends.rows.item(0))  # spares one row the search

    def _write(
        self,
        writer: Callable[..., None],
        more: tuple[Any, ...],
        room: int,
        size: AnswerSize | None,
        encoded: Encoded | None = None,
        *,
        all_values: bool,
    ) -> bytes:
        """Text that would not fit in `size` is refused unwritten. The caller adds what it keeps."""
        tables = self._tables_in_full if all_values else self._tables
        scratch = np.empty(self._scratch_size, np.int32)
        check_size = size.check if size else None
        text = write_text(writer, (tables, scratch, *more), min(room, _MOST_ROOM), _spell, check_size)
        if 0 not in text:
            return text
        parts = text.split(b"\0")
        fillings = {gap: self._fill(gap, encoded) for gap in set(parts[1::2])}
        parts[1::2] = map(fillings.__getitem__, parts[1::2])
        if size:
            size.check(sum(map(len, parts)))  # a long unseen value is repeated at each step that tests it
        return b"".join(parts)

    def _fill(self, gap: bytes, encoded: Encoded | None) -> bytes:
        """Slices are copies, where orjson's own results each hold on to 4 KiB."""
        kind, feature, place = map(int, gap.split())
        if encoded and kind == VALUE_PLACEHOLDER:
            return _write_value(encoded, place, feature)
        shown = self._features[feature].display(self.path_tables.threshold.item(place))
        return str(shown).encode() if kind == BOUND_PLACEHOLDER else orjson.dumps([shown])[1:-1]


def mark_unseen(encoded: Encoded) -> FloatArray:
    """The matrix, with unseen categories told apart from missing values."""
    if not encoded.flags:
        return encoded.matrix
    cells = [
        (row, feature)
        for feature, flags in encoded.flags.items()
        for row, sent in flags.items()
        if sent is not None and math.isnan(encoded.matrix.item(row, feature))
    ]
    matrix = encoded.matrix.copy() if cells else encoded.matrix
    for cell in cells:
        matrix[cell] = UNSEEN
    return matrix


def _both_spellings(word: str) -> tuple[bytes, bytes]:
    return orjson.dumps([word])[1:-1], orjson.dumps(quote(word))[1:-1]


def _write_value(encoded: Encoded, row: int, feature: int) -> bytes:
    fields = {"observed": encoded.observed(row, feature)}
    if feature in encoded.originals:
        fields["sent"] = encoded.sent(row, feature)
    return orjson.dumps(fields)[len('{"observed":') : -1]
