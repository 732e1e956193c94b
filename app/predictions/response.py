"""The writer of predictions as JSON.

It writes one field at a time for all rows, because building an object for each row would cost far more.
"""

from collections.abc import Iterable
from typing import Any

import orjson
from numpy.typing import NDArray

from app.engine.inference.votes import count_votes
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.models.views.paths import mark_unseen
from app.models.views.tree_json import write_numbers
from app.predictions.limits import check_paths
from app.predictions.scoring import ScoredBlock, choose_paths, count_paths, score_blocks
from app.settings import Settings
from app.tabular.encoding.encoded import Encoded

JsonFields = tuple[bytes, list[Iterable[bytes]]]
"""Part of a JSON object with a `%b` for each value, and for each `%b` that value in every row."""


def write_predictions(
    model: Model,
    encoded: Encoded,
    max_paths: int | None,
    settings: Settings,
    size: AnswerSize,
    *,
    all_values: bool = False,
) -> list[bytes]:
    """Return a `Prediction` as JSON for each row. `max_paths` is 0 for no paths, and None for all."""
    predictions: list[bytes] = []
    notices, with_unseen, n_paths = _write_notices(model, encoded), mark_unseen(encoded), 0
    paths_per_row = 0 if max_paths == 0 else count_paths(model, max_paths)[0]
    for block in score_blocks(model, encoded, paths_per_row):
        template, columns = _score_fields(model, block)
        if block.raw_scores is not None:
            template += model.raw_score_template
            columns += _write_columns(block.raw_scores)
        template += b',"notices":[%b]'
        columns.append(notices[block.rows.start : block.rows.stop])
        if max_paths != 0:
            path_leaves = choose_paths(model, block, max_paths)
            n_paths += len(path_leaves.rows)  # with C5.0, only scoring tells how many there are
            check_paths(n_paths, settings)
            template += b',"paths":%b'
            columns.append(
                model.path_formatter.paths(
                    model.leaf_info, path_leaves, encoded, with_unseen, size, all_values=all_values
                )
            )
        predictions += map((b"{%b}" % template).__mod__, zip(*columns, strict=True))
        size.add(sum(map(len, predictions[block.rows.start :])))
    return predictions


def _score_fields(model: Model, block: ScoredBlock) -> JsonFields:
    """Return the prediction and, for classification, the probabilities and any votes."""
    if not model.classes:
        return b'"prediction":%b', _write_columns(block.scores)
    labels = map(model.classes_as_json.__getitem__, model.predictor.predict_class(block.scores).tolist())
    template, columns = (
        b'"prediction":%b,"probabilities":' + model.by_class_template,
        _write_columns(block.scores),
    )
    if model.ensemble.has_votes:
        template += b',"votes":' + model.by_class_template
        columns += _write_columns(count_votes(model.node_classes, block.leaves, len(model.classes)))
    return template, [labels, *columns]


def _write_columns(numbers: NDArray[Any]) -> list[Iterable[bytes]]:
    """Return the JSON of each column of numbers, for `zip`.

    All the columns are one iterator over the cells, from which `zip` takes a row's cells in turn.
    """
    return [iter(write_numbers(numbers))] * numbers.shape[1]


def _write_notices(model: Model, encoded: Encoded) -> list[bytes]:
    """Return each row's notices as JSON, without the enclosing brackets."""
    written = [b""] * len(encoded.matrix)
    for row, notices in model.usual_inputs.notices(encoded).items():
        written[row] = orjson.dumps(notices)[1:-1]
    return written
