"""Each row's rule: that of its first path."""

import numpy as np

from app.engine.control import Control
from app.engine.jit import Floats
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.models.views.paths import mark_unseen
from app.predictions.scoring import choose_paths, score_blocks
from app.tabular.encoding.encoded import Encoded


def score_with_rules(
    model: Model, encoded: Encoded, control: Control, size: AnswerSize | None = None
) -> tuple[Floats, list[str]]:
    """Each row's scores and rule, from one walk down the trees."""
    scores, rules, matrix = [], [], mark_unseen(encoded)
    for block in score_blocks(model, encoded):
        control.check()
        scores.append(block.scores)
        leaves = choose_paths(model, block, 1).leaves
        rules += model.path_formatter.rules_of_rows(leaves, matrix[block.rows.start : block.rows.stop], size)
        if size:
            size.add(sum(map(len, rules[block.rows.start :])))
        control.on_progress(len(rules) / len(matrix))
    return np.concatenate(scores), rules
