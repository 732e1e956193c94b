"""A fitted model of any supported library, as a file and the options to import it with."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from leafpath import frames
from leafpath.errors import CannotImport
from leafpath.importing.check import make_probe_rows
from leafpath.importing.sklearn_steps import Step, flatten_pipeline, refuse_step
from leafpath.importing.sklearn_trees import convert_trees
from leafpath.values import is_frame, to_json


class Converted(NamedTuple):
    file: bytes
    options: dict[str, Any]
    features: list[str]
    """The original's names of the columns that the file reads, if it has names."""
    predict: Callable[[Any], Any]
    """The original's probabilities, or its predicted numbers."""
    probe_rows: Any = None
    """Generated rows to check the import with, if the caller gives none."""


def convert(model: Any, rows: Any) -> Converted:
    """Convert the model, or raise `CannotImport`. `rows` is optional, and tells what a file may lack."""
    if isinstance(model, type):
        raise CannotImport(f"{model.__name__} is a class. Give a fitted instance of it.")
    *steps, (_, estimator) = flatten_pipeline(model)
    library = type(estimator).__module__.partition(".")[0]
    is_booster = type(estimator).__name__ == "Booster"
    if library not in ("sklearn", "lightgbm", "xgboost") or not (is_booster or hasattr(estimator, "fit")):
        raise CannotImport(
            f"A {type(estimator).__name__} can't be imported. Give a model of scikit-learn, LightGBM or "
            "XGBoost, or the path of a model's file."
        )
    if not is_booster:
        _check_fitted(estimator)
    if library == "sklearn":
        return _convert_sklearn(model, steps, estimator)
    if steps:
        raise refuse_step(*steps[0], f" before a model of {library}")
    return (_convert_lightgbm if library == "lightgbm" else _convert_xgboost)(estimator, rows)


def _check_fitted(estimator: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise CannotImport(f"The {type(estimator).__name__} is not fitted. Call its `fit` first.") from None


def _predictor(model: Any) -> Callable[[Any], Any]:
    predict: Callable[[Any], Any] = getattr(model, "predict_proba", model.predict)
    return predict


def _classes(estimator: Any) -> dict[str, Any]:
    return {"classes": to_json(estimator.classes_)} if hasattr(estimator, "classes_") else {}


def _in_order(sample: Any, names: Sequence[str]) -> Any:
    """Return the columns that the original reads, in its order, if both it and the sample have names."""
    if not (is_frame(sample) and len(names)):
        return sample
    columns = frames.choose_columns(sample, names, "for the original to read")
    return frames.import_pandas().DataFrame({name: column.array for name, column in columns.items()})


def _convert_sklearn(model: Any, steps: Sequence[Step], estimator: Any) -> Converted:
    trees, first = convert_trees(steps, estimator), steps[0][1] if steps else estimator
    features = [feature["name"] for feature in trees["features"] if "name" in feature]

    def predict(sample: Any) -> Any:
        return _predictor(model)(_in_order(sample, getattr(first, "feature_names_in_", ())))

    file = json.dumps(trees | {"features": to_json(trees["features"])}).encode()
    return Converted(file, _classes(estimator), features, predict, make_probe_rows(first, trees))


def _convert_lightgbm(estimator: Any, rows: Any) -> Converted:
    booster, options = getattr(estimator, "booster_", estimator), _classes(estimator)
    if getattr(estimator, "class_weight", None):
        options["class_weighted"] = True
    features = booster.feature_name()
    # LightGBM writes each space in a name as an underscore.
    by_written = {str(name).replace(" ", "_"): name for name in rows.columns} if is_frame(rows) else {}
    columns = [by_written[name] for name in features] if set(features) <= by_written.keys() else None
    if columns:
        features = options["feature_names"] = list(map(str, columns))

    def predict(sample: Any) -> Any:  # it takes columns by position, whatever their names
        return _predictor(estimator)(sample[columns] if columns else sample)

    return Converted(booster.model_to_string().encode(), options, features, predict)


def _convert_xgboost(estimator: Any, rows: Any) -> Converted:
    import xgboost

    is_booster = isinstance(estimator, xgboost.Booster)
    booster = estimator if is_booster else estimator.get_booster()
    options = _classes(estimator)
    if best := booster.attr("best_iteration"):  # an estimator stops there, but a booster does not
        options["n_iterations"] = booster.num_boosted_rounds() if is_booster else int(best) + 1
    if not is_booster and not math.isnan(estimator.missing):
        options["missing"] = estimator.missing

    def predict(sample: Any) -> Any:
        sample = _in_order(sample, booster.feature_names or ())
        if is_booster:
            return booster.predict(xgboost.DMatrix(sample, enable_categorical=True))
        return _predictor(estimator)(sample)

    return Converted(bytes(booster.save_raw("ubj")), options, booster.feature_names or [], predict)
