"""The comparison of an imported model's predictions with those of the original."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from leafpath import frames
from leafpath.errors import CannotImport
from leafpath.importing.sklearn_steps import name_inputs
from leafpath.results import Notice
from leafpath.values import is_frame, to_json

MAX_ROWS = 1000
_N_PROBE_ROWS, _N_PROBED_TREES = 200, 20
_TOLERANCE = 1e-5  # XGBoost adds its leaves up in float32


class Expected(NamedTuple):
    """The original's predictions, with a row for each row of the sample."""

    as_given: Any
    of_decimals: Any
    """Those for the sample with each float32 as the decimal that it prints as, which the server reads."""


def make_probe_rows(first_step: Any, tree_list: Mapping[str, Any]) -> Any:
    """Return rows for a scikit-learn model whose values lie beside its thresholds. Without pandas, None."""
    if not find_spec("pandas"):
        return None
    rng, features, names = np.random.default_rng(0), tree_list["features"], name_inputs(first_step)
    thresholds: list[list[float]] = [[] for _ in features]
    for tree in tree_list["trees"][:_N_PROBED_TREES]:
        for position, threshold in zip(tree["feature"], tree["threshold"], strict=True):
            if threshold is not None:
                thresholds[position].append(threshold)
    columns: dict[str, Any] = dict.fromkeys(names, 0.0)
    for position, (feature, met) in enumerate(zip(features, thresholds, strict=True)):
        if categories := feature.get("categories"):
            values: Any = [categories[code] for code in rng.integers(len(categories), size=_N_PROBE_ROWS)]
        else:
            values = rng.choice(met or [0.0], _N_PROBE_ROWS) * rng.uniform(0.99, 1.01, _N_PROBE_ROWS)
        columns[feature.get("name", names[position])] = values
    frame = frames.import_pandas().DataFrame(columns)
    return frame if hasattr(first_step, "feature_names_in_") else frame.to_numpy()


def choose_sample(rows: Any) -> Any:
    """Return up to `MAX_ROWS` rows, spread evenly."""
    if hasattr(rows, "toarray") or np.ndim(rows) != 2 or not len(rows):
        raise TypeError("`rows` must be a DataFrame or a dense two-dimensional array, with at least one row.")
    positions = np.unique(np.linspace(0, len(rows) - 1, MAX_ROWS).astype(int))
    return rows.iloc[positions] if is_frame(rows) else np.asarray(rows)[positions]


def predict_original(predict: Callable[[Any], Any], sample: Any) -> Expected:
    def run(rows: Any) -> Any:
        return np.asarray(predict(rows), float).reshape(len(sample), -1)

    as_given = run(sample)
    if not is_frame(sample):
        return Expected(as_given, run(_to_decimals(sample)) if sample.dtype == np.float32 else as_given)
    widened = sample.copy()
    narrow = [position for position, dtype in enumerate(sample.dtypes) if dtype.name.lower() == "float32"]
    for position in narrow:
        widened.isetitem(position, _to_decimals(sample.iloc[:, position].to_numpy("f4", na_value=np.nan)))
    return Expected(as_given, run(widened) if narrow else as_given)


def _to_decimals(numbers: Any) -> Any:
    return numbers.astype(str).astype(np.float64)


def as_features(
    sample: Any, original: Sequence[str], features: Sequence[str], categories: Mapping[str, Sequence[Any]]
) -> Any:
    """Return the original's inputs as the imported model takes them, with its names of columns and codes."""
    frame = frames.import_pandas().DataFrame(sample).rename(columns=str)
    for name in set(original).intersection(frame.index.names).difference(frame.columns):
        frame[name] = frame.index.get_level_values(name)
    by_position = frame.set_axis([f"x{position}" for position in range(frame.shape[1])], axis=1)
    for named in (frame, by_position):
        if original and set(original) <= set(named.columns):
            frame = named[list(original)]
            break
    frame = frame.set_axis(features, axis=1)
    for name, old_name in zip(features, original or features, strict=True):
        if (labels := categories.get(name) or categories.get(old_name)) and frame[name].dtype.kind in "iuf":
            frame[name] = frame[name].map(dict(enumerate(labels)))
    return frame


def order_classes(classes: Sequence[str] | None, original: Sequence[Any] | None) -> list[str]:
    """Return the imported model's classes in the original's order, which reference data may have changed."""

    def key(label: Any) -> str:
        text = str(to_json(label)).strip().casefold()
        return text.removesuffix(".0")

    order = list(map(key, range(len(classes or ())) if original is None else original))
    return sorted(classes or (), key=lambda name: order.index(key(name)) if key(name) in order else 0)


def compare(original: Expected, scores: Any, classes: Sequence[str]) -> list[Notice]:
    """Raise `CannotImport` unless `scores` are what the original predicts. `classes` are in its order.

    Return a notice if they are so only for the decimals that the sample's float32 numbers stand for.
    """
    expected = original.as_given
    found = scores[[f"probability_{name}" for name in classes] or ["prediction"]].to_numpy(float)
    if expected.shape[1] == 1 < found.shape[1]:  # a booster gives only the second of two, or only the class
        found = found[:, 1:] if found.shape[1] == 2 else found.argmax(axis=1)[:, None]
    as_given, of_decimals = (np.abs(found - each).max(axis=1) for each in original)
    errors, limit = np.minimum(as_given, of_decimals), _TOLERANCE * (1 if classes else np.abs(expected).max())
    is_wrong = ~(errors <= limit)
    if is_wrong.any():
        worst = int(errors.argmax())
        [label] = scores.index[worst:][:1].tolist()
        notices = scores["notices"].fillna("").iloc[worst]
        raise CannotImport(
            f"The imported model differs from the original on {is_wrong.sum():,} of {len(scores):,} rows, "
            f"so it was deleted. At the index {label!r} it gives {found[worst].round(6).tolist()}, "
            f"and the original {expected[worst].round(6).tolist()}. {notices}".rstrip()
        )
    if not (n_rounded := np.count_nonzero(as_given > limit)):
        return []
    message = (
        f"On {n_rounded:,} of {len(scores):,} rows, the original's answer depends on whether a value at a "
        f"threshold is a float32 or a float64, by up to {as_given.max():.3g}. The imported model gives the "
        "answer for float64. Fit on float64 columns to have one answer."
    )
    return [Notice({"code": "float32_rounding", "field": "rows", "message": message})]
