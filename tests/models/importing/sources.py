"""Small models from the source libraries, and a way to import them without a server."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd

from app.models.importing.conversion import convert
from app.models.importing.formats import parse_source, refusing_damage
from app.models.importing.schemas import ImportOptions
from app.models.views.answer_size import AnswerSize
from app.models.views.tree_json import write_tree
from app.predictions.response import write_predictions
from app.settings import Settings
from app.tabular.preparation.operations import raw_feature
from tests.servers import ROOT

SETTINGS = Settings()
OLD_FILES = ZipFile(Path(__file__).with_name("older-releases.zip"))
# A missing-value word, two that differ only in case, and a number.
HOMES = ["NA", "Own", "a", "A", "own", "7"]


def make_loans(n_rows=400, seed=0):
    """Return a frame with every awkward kind of column, and a signal that depends on them all."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "monthly income": np.where(random.random(n_rows) < 0.15, np.nan, random.normal(size=n_rows)),
            "home": pd.Categorical(random.choice([*HOMES, None], n_rows), HOMES),
            "change": random.integers(-2, 3, n_rows) / 10,
            "term": pd.Categorical(random.choice([36, 12, 2], n_rows), [36, 12, 2]),
            "is_new": random.random(n_rows) < 0.5,
        }
    )
    signal = (
        frame["monthly income"].fillna(2)
        + np.array([1, -1, 2, -2, 1.5, 0, -1.5])[frame["home"].cat.codes]
        + 2 * np.sign(frame["change"])
        + 1.5 * (frame["term"] == 12)
        + frame["is_new"]
    )
    return frame, (signal + random.normal(size=n_rows)).to_numpy()


def make_target(signal, n_classes):
    """Return classes of unequal sizes or, for 0 classes, a positive number."""
    if not n_classes:
        return np.exp(signal / 8)
    return np.searchsorted(np.quantile(signal, [0.7, 0.85][: n_classes - 1]), signal)


def to_rows(frame, names=None):
    cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [dict(zip(names or frame.columns, row, strict=True)) for row in cells]


def load(content, settings=SETTINGS, columns=None, **options):
    """Return the model in a file's bytes or text, or in a document."""
    if isinstance(content, dict):
        content = json.dumps(content)
    content, options = (
        content.encode() if isinstance(content, str) else bytes(content),
        ImportOptions(**options),
    )
    with refusing_damage():
        return convert(parse_source(content, options, settings), options, columns, settings)[0]


def encode(model, frame):
    return model.encoder.encode_rows(to_rows(frame, model.encoder.names)).matrix


def predict(model, frame):
    return model.predictor.predict(encode(model, frame))


def assert_serves(model):
    """Check that a model gives finite scores, contributions, paths and trees for a few rows."""
    features = [raw_feature(feature) for feature in model.encoder.features]
    rows = [
        {
            each.name: each.categories[at % len(each.categories)] if each.categories else at - 2
            for each in features
        }
        for at in range(5)
    ]
    encoded, size = model.encoder.encode_rows([*rows, dict.fromkeys(rows[0])]), AnswerSize(SETTINGS, "")
    assert np.isfinite(model.predictor.predict(encoded.matrix)).all()
    assert np.isfinite(model.explainer.contributions(encoded.matrix, np.zeros(6, np.intp))).all()
    for written in (*write_predictions(model, encoded, None, SETTINGS, size), write_tree(model, 0, size)):
        json.loads(written)


def as_columns(predictions):
    """Return a source's predictions as [row, class], with both columns for two classes."""
    return np.asarray(predictions, np.float64).reshape(len(predictions), -1)


def with_edge_rows(frame, thresholds):
    """Return the rows, and copies with a value on and beside each (column, threshold), in 32 and 64 bits."""
    parts = [frame]
    for column in frame.columns[frame.dtypes == np.float64]:
        wide = np.array(
            [0, 1e-35, -1e-35, *(each for name, each in thresholds if name == column and abs(each) < 1e30)]
        )
        narrow = wide.astype(np.float32)
        beside = [np.nextafter(narrow, np.float32(side)).astype(np.float64) for side in (-np.inf, np.inf)]
        points = np.concatenate([wide, narrow, *beside, *((each + narrow) / 2 for each in beside)])
        values = np.unique([points, np.nextafter(points, -np.inf), np.nextafter(points, np.inf)])
        values = np.repeat([*values, np.nan], 4)
        parts.append(frame.iloc[np.arange(len(values)) % len(frame)].assign(**{column: values}))
    return pd.concat(parts, ignore_index=True)


def example_trees():
    """Return the list of trees that docs/import.md shows."""
    text = (ROOT / "docs/import.md").read_text().partition("## The list of trees")[2]
    return json.loads(text.partition("```json")[2].partition("```")[0])
