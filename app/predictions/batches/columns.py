"""The columns of a batch's result."""

from collections.abc import Iterator

import pyarrow as pa

from app.engine.control import Control
from app.models.model import Model
from app.predictions.batches.schemas import Batch
from app.predictions.contributions import find_contributions
from app.predictions.scoring import choose_paths, find_absences, score_blocks
from app.tabular.encoded import Encoded
from app.tabular.names import name_key


def score_columns(model: Model, encoded: Encoded, batch: Batch, control: Control) -> dict[str, pa.Array]:
    share = 0.02 if "contributions" in batch.explain else 1
    scores = model.predictor.predict(encoded.matrix, control.part(0, share))
    if model.classes:
        columns = {"prediction": pa.array(model.classes).take(model.predictor.choose(scores))}
        for name, shares in zip(model.classes, scores.T, strict=True):
            columns[f"probability_{name}"] = pa.array(shares)
    else:
        columns = {"prediction": pa.array(scores[:, 0])}
    if "paths" in batch.explain:
        columns["rule"] = pa.array(list(_rules(model, encoded, control)), pa.string())
    if "contributions" in batch.explain:
        columns |= _contributions(model, encoded, batch.explain_class, control.part(share, 1))
    return {**columns, "notices": _notices(encoded)}


def join(kept: pa.Table, scores: dict[str, pa.Array]) -> pa.Table:
    """The kept columns, then the scores. A kept column whose name is taken gets the prefix `input_`."""
    ours = set(map(name_key, scores))
    taken, columns = ours | set(map(name_key, kept.column_names)), {}
    for name, column in zip(kept.column_names, kept.columns, strict=True):
        if name_key(name) in ours:
            while name_key(name) in taken:
                name = f"input_{name}"
            taken.add(name_key(name))
        columns[name] = column
    return pa.table(columns | scores)


def _rules(model: Model, encoded: Encoded, control: Control) -> Iterator[str]:
    for block in score_blocks(model, encoded):
        control.check()
        for row, [(_, leaf, _)] in zip(block.rows, choose_paths(model, block, 1), strict=True):
            yield model.ways.to(leaf).rule(find_absences(encoded, row))


def _contributions(
    model: Model, encoded: Encoded, explained_class: str | None, control: Control
) -> dict[str, pa.Array]:
    found = find_contributions(model, encoded.matrix, explained_class, control)
    columns = {"explained_class": pa.array(model.classes).take(found.outputs)} if model.classes else {}
    columns["baseline"] = pa.array(found.baselines)
    for name, values in zip(model.encoder.names, found.values.T, strict=True):
        columns[f"contribution_{name}"] = pa.array(values)
    return columns


def _notices(encoded: Encoded) -> pa.Array:
    texts: list[str | None] = [None] * len(encoded.matrix)
    for row in encoded.rows_with_notices():
        texts[row] = " ".join(f"{notice.field}: {notice.message}" for notice in encoded.notices(row))
    return pa.array(texts, pa.string())
