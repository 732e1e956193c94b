"""The parser of the document that XGBoost's `save_model` writes, as JSON or as UBJSON."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from app.engine.arrays import FloatArray, IntArray
from app.engine.tree.ensemble import Link
from app.engine.tree.validation import require
from app.errors import Notice
from app.models.importing.parsers.documents import decode_json
from app.models.importing.schemas import ImportOptions
from app.models.importing.source import (
    SourceFeature,
    SourceModel,
    SourceTree,
    as_integers,
    check_counts,
    check_memory,
    count_iterations,
    float32_thresholds,
    integers,
    numbers,
    refusal,
)
from app.settings import Settings
from app.tabular.values.labels import quoted

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror"), "identity"),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"), "identity"),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), "log"),
    **dict.fromkeys(("binary:logistic", "binary:logitraw", "reg:logistic"), "logit"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
_LATEST_MAJOR_VERSION = 3
_FIRST_WITH_CATEGORY_NAMES = [3, 1]
_FIRST_WITH_RAW_BASE_SCORE = [1, 3]  # for binary:logitraw


def parse_xgboost(document: Mapping[str, Any], options: ImportOptions, settings: Settings) -> SourceModel:
    """Return the model in a decoded XGBoost file."""
    learner, version = document["learner"], [int(part) for part in document["version"][:3]]
    release = f"XGBoost {'.'.join(map(str, version))}"
    if version[0] > _LATEST_MAJOR_VERSION:
        raise refusal(
            f"{release} wrote the file. Leafpath knows the formats up to {_LATEST_MAJOR_VERSION}.x."
        )
    booster, parameters, objective = (
        learner["gradient_booster"],
        learner["learner_model_param"],
        learner["objective"],
    )
    link = _read_link(booster["name"], objective["name"], parameters)
    model = booster.get("gbtree", booster)["model"]
    n_outputs, n_features = max(int(parameters["num_class"]), 1), int(parameters["num_feature"])
    stored, outputs = model["trees"], as_integers(np.asarray(model["tree_info"], np.float64), "tree_info")
    check_counts(settings, n_features, n_outputs, len(stored))
    check_memory(settings, sum(len(tree["left_children"]) for tree in stored))
    scales = np.asarray(booster.get("weight_drop", np.ones(len(stored))), np.float32)  # DART's
    n_listed = int(model["gbtree_model_param"]["num_trees"])
    require(outputs.shape == scales.shape == (len(stored),) == (n_listed,), "Some of its trees are missing.")

    attributes = learner.get("attributes", {})
    wrapper = decode_json(attributes.get("scikit_learn", "{}").encode(), settings)
    n_trees, notices = _count_kept_trees(model, {**wrapper, **attributes}, n_outputs, options.n_iterations)
    missing = wrapper.get("missing")  # only the releases before 2.0 store it, and the classes
    positive_weight = float(objective.get("reg_loss_param", {}).get("scale_pos_weight", 1))
    return SourceModel(
        format="xgboost",
        description=f"{release}, objective {objective['name']}",
        features=_read_features(learner, model, n_features, version),
        has_feature_names=len(learner.get("feature_names", ())) > 0,
        trees=[
            _read_tree(tree, scale) for tree, scale in zip(stored[:n_trees], scales.tolist(), strict=False)
        ],
        n_classes={"logit": 2, "softmax": n_outputs}.get(link, 0),
        link=link,
        base_score=_read_base_score(parameters["base_score"], objective["name"], n_outputs, version),
        tree_output=outputs[:n_trees],
        classes=wrapper.get("classes_") if link in ("logit", "softmax") else None,
        sets_go_left=False,
        others_go_as_missing=False,
        missing=float(missing) if missing is not None and np.isfinite(missing) else None,
        is_class_weighted=link == "logit" and positive_weight != 1,
        notices=notices,
    )


def _read_link(booster: str, objective: str, parameters: Mapping[str, str]) -> Link:
    if booster not in ("gbtree", "dart"):
        raise refusal(f"XGBoost's booster {quoted(booster)} has no trees. Leafpath imports gbtree and dart.")
    if objective not in _LINKS:
        raise refusal(
            f"Leafpath can't reproduce XGBoost's objective {quoted(objective)}. "
            f"It can import {', '.join(_LINKS)}."
        )
    if int(parameters.get("num_target", 1)) > 1:
        raise refusal("The model predicts several targets or quantiles at once. Train a model for each.")
    return _LINKS[objective]


def _read_base_score(text: str, objective: str, n_outputs: int, version: list[int]) -> FloatArray:
    """Return each output's raw base score. The file has one number or a list, on the scale of predictions."""
    stored = (
        np.array(text.strip("[]").split(",", n_outputs), np.float64).astype(np.float32).astype(np.float64)
    )
    scores = np.broadcast_to(stored, n_outputs).copy()
    if _LINKS[objective] == "log":
        return np.log(scores)
    is_raw = objective == "binary:logitraw" and version >= _FIRST_WITH_RAW_BASE_SCORE
    return np.log(scores / (1 - scores)) if _LINKS[objective] == "logit" and not is_raw else scores


def _count_kept_trees(
    model: Mapping[str, Any], attributes: Mapping[str, Any], n_outputs: int, requested: int | None
) -> tuple[int, list[Notice]]:
    """Return how many trees to keep, with a notice if training went on past its best round.

    The scikit-learn wrappers then predict with the rounds up to the best, and a `Booster` with all.
    """
    n_trees, n_best = len(model["trees"]), int(attributes.get("best_iteration", -1)) + 1
    # Before 1.6, only `best_ntree_limit` shows how many parallel trees a round has.
    implied = int(attributes.get("best_ntree_limit", n_best)) // n_best if n_best > 0 else 1
    per_round = n_outputs * max(int(model["gbtree_model_param"].get("num_parallel_tree", implied)), 1)
    ends = [int(end) for end in model.get("iteration_indptr", range(0, n_trees + 1, per_round))]
    is_ordered = ends[0] == 0 and ends[-1] == n_trees and all(start < end for start, end in pairwise(ends))
    require(is_ordered, "Its rounds do not fit its trees.")
    n_rounds = len(ends) - 1
    if requested is not None or not 0 < n_best < n_rounds:
        return ends[count_iterations(requested, n_rounds)], []
    if "scikit_learn" in attributes:
        n_kept, how = n_best, "those up to it, as XGBoost's scikit-learn wrapper does"
    else:
        n_kept, how = n_rounds, "all of them, as `Booster.predict` does"
    message = (
        f"Early stopping found round {n_best:,} of {n_rounds:,} to be the best. The model uses {how}. "
        "To choose otherwise, import it with `n_iterations`."
    )
    return ends[n_kept], [Notice("best_iteration", "n_iterations", message)]


def _read_tree(fields: Mapping[str, Any], scale: float) -> SourceTree:
    if int(fields["tree_param"].get("size_leaf_vector", 0)) > 1:
        raise refusal(
            "The model has vector leaves, which Leafpath can't import. "
            'Train with `multi_strategy="one_output_per_tree"`.'
        )
    left = integers(fields, "left_children")
    n_nodes = len(left)
    # A split's threshold, or a leaf's value. JSON has the shortest decimal that gives the same float32.
    conditions = numbers(fields, "split_conditions", n_nodes).astype(np.float32).astype(np.float64)
    has_types = len(fields.get("split_type", ())) > 0
    return SourceTree(
        left,
        integers(fields, "right_children", n_nodes),
        as_integers(np.where(left < 0, -1, numbers(fields, "split_indices", n_nodes)), "split_indices"),
        float32_thresholds(conditions, "<"),
        numbers(fields, "default_left", n_nodes) != 0,
        numbers(fields, "split_type", n_nodes) != 0 if has_types else np.zeros(n_nodes, np.bool_),
        conditions[:, None] * scale,
        numbers(fields, "sum_hessian", n_nodes),
        np.full(n_nodes, -1, np.int32),
        numbers(fields, "loss_changes", n_nodes),
        np.full(n_nodes, np.nan),
        *_read_sets(fields),
    )


def _read_sets(fields: Mapping[str, Any]) -> tuple[IntArray, IntArray]:
    """Return the pairs of a node and a code that goes right."""
    if not len(fields.get("categories", ())):
        return np.empty(0, np.int32), np.empty(0, np.int32)
    codes, nodes = integers(fields, "categories"), integers(fields, "categories_nodes")
    starts, sizes = (
        integers(fields, name, len(nodes)) for name in ("categories_segments", "categories_sizes")
    )
    is_ordered = np.all(sizes >= 0) and sizes.sum() == len(codes) and np.all(starts == sizes.cumsum() - sizes)
    require(is_ordered, "A tree's `categories_segments` do not fit its `categories`.")
    return np.repeat(nodes, sizes), codes


def _read_features(
    learner: Mapping[str, Any], model: Mapping[str, Any], n_features: int, version: list[int]
) -> list[SourceFeature]:
    names, types = list(learner.get("feature_names", ())), list(learner.get("feature_types", ()))
    encodings = list(model.get("cats", {}).get("enc", ()))
    for listed in (names, types, encodings):
        require(len(listed) in (0, n_features), f"It does not describe {n_features:,} features.")
    features = [SourceFeature(name) for name in names or [f"f{at}" for at in range(n_features)]]
    for feature, kind in zip(features, types, strict=False):
        if kind in ("c", "categorical"):
            feature.known_codes = np.empty(0, np.int32)
            # Names mean a data frame, and the source then saw a category's position, even for a number.
            if names and version < _FIRST_WITH_CATEGORY_NAMES:
                feature.why_names_are_needed = "XGBoost before 3.1 stores only their positions"
    for feature, encoding in zip(features, encodings, strict=False):
        _read_categories(feature, encoding)
    return features


def _read_categories(feature: SourceFeature, encoding: Mapping[str, Any]) -> None:
    """Give a feature its categories, which are stored as numbers, or as bytes with offsets."""
    values = np.asarray(encoding["values"], np.int64)
    if "offsets" not in encoding:
        require(values == np.asarray(encoding["values"]), "A numeric category is not a whole number.")
        feature.categories = values.tolist() or None
    elif np.any((values < 0) | (values > 127)):
        # For pandas it counts characters but stores bytes, so the names are shifted and their end is lost.
        feature.why_names_are_needed = "XGBoost does not reliably store names with letters outside ASCII"
    else:
        text, offsets = (
            values.astype(np.uint8).tobytes().decode(),
            [int(each) for each in encoding["offsets"]],
        )
        require(offsets == sorted(offsets) and offsets[-1:] in ([], [len(text)]), "A category's name is cut.")
        feature.categories = [text[start:end] for start, end in pairwise(offsets)] or None
