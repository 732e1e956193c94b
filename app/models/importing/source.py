"""A model as its source library describes it, which every parser returns, and what the parsers share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.tree.ensemble import Link
from app.engine.tree.validation import require
from app.errors import InvalidInput, Notice
from app.settings import PREFIX, Settings
from app.tabular.values.labels import Scalar

# A loaded model's bytes, with its tables for scoring and explaining.
_BYTES_PER_NODE, _BYTES_PER_VALUE, _BYTES_PER_BRANCH = 96, 16, 12


class SourceTree(NamedTuple):
    """These arrays hold a binary tree whose root is node 0. The other nodes are in any order."""

    left: IntArray  # negative at a leaf
    right: IntArray
    feature: IntArray
    threshold: FloatArray  # a value below it goes left
    missing_left: BoolArray
    is_categorical: BoolArray
    value: FloatArray  # [node, column]
    weight: FloatArray
    samples: IntArray  # -1 if unknown
    gain: FloatArray  # NaN if unknown
    impurity: FloatArray  # NaN if unknown
    # The categorical splits' sets, as pairs of a node and a code.
    set_nodes: IntArray
    set_codes: IntArray


@dataclass
class SourceFeature:
    """One column of the source's input."""

    name: str
    categories: Sequence[Scalar] | None = None
    """The category that each of the codes 0, 1, 2 and so on stands for, if the file says."""
    known_codes: IntArray | None = None
    """For a categorical feature, the codes that the file lists outside its splits. None for a numeric one."""
    why_names_are_needed: str | None = None
    """Why this feature can't be scored without the option `categories`, if that is so."""


@dataclass
class SourceModel:
    """All that a file says about a model."""

    format: Literal["lightgbm", "xgboost", "trees"]
    description: str | None
    """The library, its version and the objective, as far as the file tells them."""
    features: list[SourceFeature]
    has_feature_names: bool
    trees: list[SourceTree]
    n_classes: int
    """0 for regression."""
    link: Link | None
    """None if the trees are averaged."""
    base_score: FloatArray
    tree_output: IntArray
    classes: Sequence[Scalar] | None = None
    sets_go_left: bool = True
    """Whether a split's set of categories goes left. Every other code goes the other way."""
    others_go_as_missing: bool = True
    """Whether a code that is in no set always goes where a missing value does."""
    missing: float | None = None
    is_class_weighted: bool = False
    notices: list[Notice] = field(default_factory=list)


def refusal(message: str) -> InvalidInput:
    """Return the 422 for a file that can't be imported."""
    return InvalidInput.at("file", message)


def check_count(count: int, what: str, settings: Settings, setting: str, per: int = 1) -> None:
    """Raise a 422 if the model has more of something than `per` times a setting."""
    if count > (limit := getattr(settings, setting) * per):
        raise refusal(
            f"The model has {count:,} {what}; the limit is {limit:,}. Raise {PREFIX}{setting.upper()}."
        )


def check_counts(settings: Settings, n_features: int, n_outputs: int, n_trees: int) -> None:
    """Raise a 422 for too many features, classes or trees. Call it before making anything of those sizes."""
    require(n_features > 0, "There are no features.")
    require(n_trees > 0 and n_outputs > 0, "There are no trees.")
    check_count(n_features, "features", settings, "max_columns")
    check_count(n_outputs, "classes", settings, "max_classes")
    check_count(n_trees, "trees", settings, "max_trees", per=n_outputs)


def check_memory(settings: Settings, n_nodes: int, n_values: int = 1, n_branches: int = 0) -> None:
    """Raise a 422 if the trees would take too much memory. A categorical split has a branch per category."""
    n_bytes = n_nodes * (_BYTES_PER_NODE + _BYTES_PER_VALUE * n_values) + n_branches * _BYTES_PER_BRANCH
    check_size(settings, n_bytes)


def check_size(settings: Settings, n_bytes: int) -> None:
    """Raise a 422 if trees of at least this many bytes are too large."""
    check_count(n_bytes, "bytes or more of nodes and categories, once loaded", settings, "max_model_size")


def numbers(fields: Mapping[str, Any], name: str, length: int | None = None) -> FloatArray:
    """Return a tree's array as floats, after checking its length."""
    array = fields[name]
    require(isinstance(array, np.ndarray) and array.ndim == 1, f"A tree's `{name}` is not a list of numbers.")
    require(length in (None, len(array)), f"A tree's `{name}` has {len(array):,} entries, not {length}.")
    return np.asarray(array, np.float64)


def integers(fields: Mapping[str, Any], name: str, length: int | None = None) -> IntArray:
    """Return a tree's array as integers, after checking its length."""
    return as_integers(numbers(fields, name, length), name)


def as_integers(values: NDArray[Any], name: str) -> IntArray:
    """Return the numbers as int32, if that changes none of them."""
    whole = values.astype(np.int32)
    require(whole == values, f"`{name}` must hold whole numbers of 32 bits.")
    return whole


def float64_thresholds(thresholds: FloatArray, comparison: str) -> FloatArray:
    """Return thresholds for `<` that divide all finite values as `comparison` does with the given ones."""
    strict = np.nextafter(thresholds, np.inf) if comparison == "<=" else thresholds
    return np.maximum(strict, np.finfo(np.float64).min)


def float32_thresholds(thresholds: FloatArray, comparison: str) -> FloatArray:
    """Return `float64_thresholds` for a source that first rounds each value to 32 bits.

    Each is the least double that rounds to the least float32 that goes right.
    """
    nearest = thresholds.astype(np.float32)
    goes_left = nearest <= thresholds if comparison == "<=" else nearest < thresholds
    first_right = np.where(goes_left, np.nextafter(nearest, np.float32(np.inf)), nearest)
    last_left = np.nextafter(first_right, np.float32(-np.inf))
    middle = (first_right.astype(np.float64) + last_left) / 2
    least = np.where(middle.astype(np.float32) == first_right, middle, np.nextafter(middle, np.inf))
    return float64_thresholds(least, "<")


def count_iterations(requested: int | None, n_stored: int) -> int:
    """Return how many boosting rounds to keep, or raise a 422 if the file has too few."""
    if requested is not None and requested > n_stored:
        message = f"`n_iterations` is {requested:,}, but the file has only {n_stored:,} rounds."
        raise InvalidInput.at("options.n_iterations", message)
    return requested or n_stored
