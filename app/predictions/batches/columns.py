"""The columns of a batch's result."""

import pyarrow as pa

from app.engine.control import Control
from app.models.model import Model
from app.predictions.batches.schemas import Batch
from app.predictions.contributions import find_contributions
from app.predictions.scoring import notice_texts, score_with_rules
from app.tabular.encoding.encoded import Encoded
from app.tabular.names import name_key


def score_columns(model: Model, encoded: Encoded, batch: Batch, control: Control) -> dict[str, pa.Array]:
    """Return the result's columns for some encoded rows, except those that are copied from the dataset."""
    scoring_share = 0.02 if "contributions" in batch.explain else 1
    if "paths" in batch.explain:
        scores, rules = score_with_rules(model, encoded, control.part(0, scoring_share))
    else:
        scores, rules = model.predictor.predict(encoded.matrix, control.part(0, scoring_share)), None
    if model.classes:
        columns = {"prediction": pa.array(model.classes).take(model.predictor.predict_class(scores))}
        for name, probabilities in zip(model.classes, scores.T, strict=True):
            columns[f"probability_{name}"] = pa.array(probabilities)
    else:
        columns = {"prediction": pa.array(scores[:, 0])}
    if model.additive:
        raw_scores = model.additive.predict_raw(encoded.matrix, control.part(scoring_share, scoring_share))
        names = [f"raw_score_{name}" for name in model.classes] if raw_scores.shape[1] > 1 else ["raw_score"]
        columns |= zip(names, map(pa.array, raw_scores.T), strict=True)
    if rules is not None:
        columns["rule"] = pa.array(rules, pa.string())
    if "contributions" in batch.explain:
        columns |= _contribution_columns(model, encoded, batch.explain_class, control.part(scoring_share, 1))
    return {**columns, "notices": pa.array(notice_texts(model, encoded), pa.string())}


def join_kept_columns(kept: pa.Table, scores: dict[str, pa.Array]) -> pa.Table:
    """Return the kept columns, then the scores. A kept column whose name is taken gets the prefix
    `input_`."""
    score_names = set(map(name_key, scores))
    taken, columns = score_names | set(map(name_key, kept.column_names)), {}
    for name, column in zip(kept.column_names, kept.columns, strict=True):
        if name_key(name) in score_names:
            while name_key(name) in taken:
                name = f"input_{name}"
            taken.add(name_key(name))
        columns[name] = column
    return pa.table(columns | scores)


def _contribution_columns(
    model: Model, encoded: Encoded, explained_class: str | None, control: Control
) -> dict[str, pa.Array]:
    found = find_contributions(model, encoded.matrix, explained_class, control)
    columns = {"explained_class": pa.array(model.classes).take(found.outputs)} if model.classes else {}
    if model.additive:
        columns["explained_scale"] = pa.repeat(model.scale, len(found.values))
    columns["baseline"] = pa.array(found.baselines)
    for name, values in zip(model.encoder.names, found.values.T, strict=True):
        columns[f"contribution_{name}"] = pa.array(values)
    return columns
