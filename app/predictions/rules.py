"""Each row's rule. A batch has many rows to a leaf, so each leaf is worded once."""

import numpy as np

from app.engine.control import Control
from app.engine.jit import Floats
from app.models.model import Model
from app.models.ways import Way
from app.predictions.scoring import choose_paths, find_absences, score_blocks
from app.tabular.encoded import Encoded

_MOST_BYTES = 64 << 20
_BYTES_A_LEAF = 600  # besides its text


class Rules:
    """When its memory is full, it keeps what it has: the commonest leaves tend to come first."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._by_leaf: dict[int, tuple[Way, str]] = {}
        self._n_bytes = 0

    def score(self, encoded: Encoded, control: Control) -> tuple[Floats, list[str]]:
        """Each row's scores and the rule of its first path, from one walk down the trees."""
        scores, rules = [], []
        with_absences = set(np.flatnonzero(np.isnan(encoded.matrix).any(axis=1)).tolist())
        for block in score_blocks(self._model, encoded):
            control.check()
            scores.append(block.scores)
            for row, [(_, leaf, _)] in zip(block.rows, choose_paths(self._model, block, 1), strict=True):
                way, rule = self._by_leaf.get(leaf) or self._word(leaf)
                rules.append(way.rule(find_absences(encoded, row)) if row in with_absences else rule)
            control.on_progress(len(rules) / len(encoded.matrix))
        return np.concatenate(scores), rules

    def _word(self, leaf: int) -> tuple[Way, str]:
        """The way to a leaf, and its rule for a row that has every value."""
        way = self._model.ways.to(leaf)._replace(steps=[])
        worded = way, way.rule({})
        if self._n_bytes < _MOST_BYTES:
            self._n_bytes += _BYTES_A_LEAF + 2 * len(worded[1])
            self._by_leaf[leaf] = worded
        return worded
