"""The formatting of conditions, rules and decision paths, with the user's own names and values."""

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

# These buffer sizes are generous, which is free: the unused part of a buffer is never touched.
_BYTES_PER_PATH, _BYTES_PER_RULE, _BYTES_PER_CONDITION = 8192, 1024, 256
_MAX_CAPACITY = 256 << 20

_format_floats = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


class PathFormatter:
    """The formatter of one model's conditions, rules and paths. Threads may share it.

    Conditions define the model, so they list all their categories. Rules and paths are repeated for every
    row, so they shorten a long list unless `all_values` is set.
    """

    def __init__(
        self, trees: Trees, features: Sequence[Feature], classes: Sequence[str], without_steps: str
    ) -> None:
        """Build the lookup tables. `without_steps` is the rule for a root that is a leaf."""
        categories = [category for feature in features for category in feature.categories]
        names = [*(feature.name for feature in features), *categories, *classes, without_steps]
        n_categories = [len(feature.categories) for feature in features]
        is_date = [feature.kind == "date" for feature in features]
        self._features = features
        self.path_tables = build_path_tables(trees, np.array(n_categories, np.int32))
        self._tables = build_text_tables(self.path_tables, map(_as_json_and_rule_text, names), is_date)
        self._tables_in_full = self._tables._replace(max_listed=sys.maxsize)
        self.max_categories = max(n_categories)
        self._scratch_size = self.max_categories + self.path_tables.max_depth + 1
        self.parents = self.path_tables.parents
        self.n_bytes = self.parents.nbytes + self._tables.names.nbytes + self._tables.name_starts.nbytes

    def conditions(self, nodes: IntArray, size: AnswerSize | None = None) -> list[Condition]:
        """Return the condition that leads to each node, none of which may be a root."""
        return list(orjson.loads(b"[%b]" % b",".join(self.write_conditions(nodes, size=size))))

    def write_conditions(
        self, nodes: IntArray, splits: IntArray | None = None, size: AnswerSize | None = None
    ) -> list[bytes]:
        """Return the JSON of the condition that leads to each node, none of which may be a root.

        With `splits`, each condition is written as if the node's parent stood in the place of that split.
        """
        parents = self.parents[nodes] if splits is None else splits
        capacity = len(nodes) * _BYTES_PER_CONDITION
        return self._write(write_conditions, (nodes, parents), capacity, size, all_values=True).splitlines()

    def rules(
        self, nodes: Sequence[int], *, with_missing: bool = False, all_values: bool = False
    ) -> list[str]:
        """Return each node's rule. With `with_missing`, a rule also says where a missing value gets there."""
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
        """Return the rule of each row's leaf, as it holds for that row. The matrix is from `mark_unseen`."""
        written = self._write(
            write_rules, (leaves, matrix), len(leaves) * _BYTES_PER_RULE, size, all_values=all_values
        )
        return list(orjson.loads(b"[%b]" % written))

    def paths(
        self,
        leaf_info: LeafInfo,
        path_leaves: PathLeaves,
        encoded: Encoded,
        matrix: FloatArray,
        size: AnswerSize | None = None,
        *,
        all_values: bool = False,
    ) -> list[bytes]:
        """Return a JSON array of `Path` for each row of `path_leaves`. The matrix is from `mark_unseen`."""
        capacity = len(path_leaves.rows) * _BYTES_PER_PATH
        written = self._write(
            write_paths, (leaf_info, path_leaves, matrix), capacity, size, encoded, all_values=all_values
        )
        n_breaks = path_leaves.rows.item(-1) - path_leaves.rows.item(0)
        return written.split(b"\n", n_breaks)  # the limit saves a search of the last row

    def _write(
        self,
        writer: Callable[..., None],
        arguments: tuple[Any, ...],
        capacity: int,
        size: AnswerSize | None,
        encoded: Encoded | None = None,
        *,
        all_values: bool,
    ) -> bytes:
        """Run a compiled writer, and fill in the placeholders that it leaves between NUL bytes.

        Text that would exceed `size` is refused before it is written. The caller adds to `size` what it
        keeps.
        """
        tables = self._tables_in_full if all_values else self._tables
        scratch = np.empty(self._scratch_size, np.int32)
        check_size = size.check if size else None
        text = write_text(
            writer, (tables, scratch, *arguments), min(capacity, _MAX_CAPACITY), _format_floats, check_size
        )
        if 0 not in text:
            return text
        parts = text.split(b"\0")
        replacements = {
            placeholder: self._fill_placeholder(placeholder, encoded) for placeholder in set(parts[1::2])
        }
        parts[1::2] = map(replacements.__getitem__, parts[1::2])
        if size:
            size.check(sum(map(len, parts)))  # a long unseen value is repeated at each step that tests it
        return b"".join(parts)

    def _fill_placeholder(self, placeholder: bytes, encoded: Encoded | None) -> bytes:
        """Return the text of a value that only Python can format, such as a date or an unseen category.

        It is returned as a slice, which is a copy: each of orjson's own results holds on to 4 KiB.
        """
        kind, feature, position = map(int, placeholder.split())
        if encoded and kind == VALUE_PLACEHOLDER:
            return _write_value(encoded, position, feature)
        shown = self._features[feature].display(self.path_tables.threshold.item(position))
        return str(shown).encode() if kind == BOUND_PLACEHOLDER else orjson.dumps([shown])[1:-1]


def mark_unseen(encoded: Encoded) -> FloatArray:
    """Return the encoded matrix, with `UNSEEN` in place of NaN wherever a category is unseen."""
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


def _as_json_and_rule_text(name: str) -> tuple[bytes, bytes]:
    return orjson.dumps([name])[1:-1], orjson.dumps(quote(name))[1:-1]


def _write_value(encoded: Encoded, row: int, feature: int) -> bytes:
    fields = {"observed": encoded.observed(row, feature)}
    if feature in encoded.originals:
        fields["sent"] = encoded.sent(row, feature)
    return orjson.dumps(fields)[len('{"observed":') : -1]
