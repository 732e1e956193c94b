"""scikit-learn's trees, forests and boosting as the JSON list of trees that docs/import.md describes."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leafpath.errors import CannotImport
from leafpath.importing.sklearn_steps import Column, Step, encode, kind_of, name_inputs, refuse_step, trace
from leafpath.values import to_json

Json = dict[str, Any]

_AVERAGED = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")


class _Tree(NamedTuple):
    """A tree that splits the columns which a pipeline's steps have made."""

    left: Any
    right: Any
    column: Any
    threshold: Any
    missing_left: Any
    fields: Json
    """The fields that the steps don't affect."""
    codes_left: dict[int, Any]
    """For each split on a set of codes, whether each code goes left."""


def convert_trees(steps: Sequence[Step], estimator: Any) -> Json:
    """Return the list of trees for an estimator, after any steps. Its categories are not yet JSON."""
    import sklearn

    family = kind_of(estimator).removesuffix("Classifier").removesuffix("Regressor")
    if family not in (*_AVERAGED, "GradientBoosting", "HistGradientBoosting"):
        raise CannotImport(
            f"A {type(estimator).__name__} can't be imported. Of scikit-learn's models, decision trees, "
            "random forests, extra trees, GradientBoosting and HistGradientBoosting can."
        )
    if getattr(estimator, "n_outputs_", 1) > 1:
        raise CannotImport(f"The {kind_of(estimator)} predicts several targets. Fit a model for each.")
    first = steps[0][1] if steps else estimator
    if not hasattr(first, "n_features_in_"):
        raise refuse_step(*steps[0])
    columns = trace(steps, [Column(position) for position in range(first.n_features_in_)])
    if family in _AVERAGED:
        trees = [_read_tree(each.tree_) for each in getattr(estimator, "estimators_", [estimator])]
        head: Json = {"aggregation": "mean"}
    elif family == "GradientBoosting":
        head, trees = _read_boosting(estimator)
    else:
        head, trees, columns = _read_histogram_boosting(estimator, columns)
    if hasattr(estimator, "classes_"):
        is_weighted = bool(getattr(estimator, "class_weight", None))
        head |= {"classes": to_json(estimator.classes_), "class_weighted": is_weighted}
    splits = _Splits(columns, np.float64 if family == "HistGradientBoosting" else np.float32)
    return {
        "format": "leafpath-trees",
        "version": 1,
        "source": f"scikit-learn {sklearn.__version__} {kind_of(estimator)}" + " in a Pipeline" * bool(steps),
        "features": splits.describe_features(
            name_inputs(first) if steps else getattr(first, "feature_names_in_", None)
        ),
        "comparison": "<=",
        "precision": splits.precision,
        **head,
        "trees": list(map(splits.write, trees)),
    }


def _read_tree(tree: Any, factor: float = 1, **more: Any) -> _Tree:
    values = tree.value[:, 0]
    fields = {
        "value": (values if tree.max_n_classes > 1 else factor * values[:, 0]).tolist(),
        "weight": tree.weighted_n_node_samples.tolist(),
        "samples": tree.n_node_samples.tolist(),
        "impurity": np.maximum(tree.impurity, 0).tolist(),
    }
    missing_left = tree.missing_go_to_left.astype(bool)
    return _Tree(
        tree.children_left, tree.children_right, tree.feature, tree.threshold, missing_left, fields | more, {}
    )


def _sum_head(estimator: Any, base_score: Any) -> Json:
    link = "log" if estimator.loss in ("poisson", "gamma") else "identity"
    if hasattr(estimator, "classes_"):
        link = "logit" if len(base_score) == 1 else "softmax"
    return {"aggregation": "sum", "link": link, "base_score": base_score.tolist()}


def _output(position: int, n_outputs: int) -> Json:
    return {"output": position} if n_outputs > 1 else {}


def _read_boosting(estimator: Any) -> tuple[Json, list[_Tree]]:
    if estimator.init not in (None, "zero"):
        raise CannotImport(
            f"The {kind_of(estimator)} starts from a model of its own, its `init`. Fit without one."
        )
    factor = 2 if estimator.loss == "exponential" else 1  # that loss works in half the log odds
    rate, rounds = estimator.learning_rate, estimator.estimators_
    trees = [
        _read_tree(each.tree_, factor * rate, **_output(position, len(in_round)))
        for in_round in rounds
        for position, each in enumerate(in_round)
    ]
    # The starting score has no public name. It is any row's score after one round, less that round.
    row = np.zeros((1, estimator.n_features_in_), np.float32)
    staged = getattr(estimator, "staged_decision_function", estimator.staged_predict)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of columns without names
        after_one = np.ravel(next(staged(row)))
    base_score = after_one - rate * np.ravel([each.predict(row) for each in rounds[0]])
    return _sum_head(estimator, factor * base_score), trees


def _read_histogram_boosting(estimator: Any, columns: list[Column]) -> tuple[Json, list[_Tree], list[Column]]:
    """scikit-learn gives these trees no public name. So every import is checked against the original."""
    if not isinstance(estimator.loss, str):
        raise CannotImport(f"The {kind_of(estimator)} has a loss of its own. Fit it with a named loss.")
    is_categorical = estimator.is_categorical_
    if is_categorical is not None:  # it encodes those, and moves them to the front
        categorical = [column for column, chosen in zip(columns, is_categorical, strict=True) if chosen]
        numeric = [column for column, chosen in zip(columns, is_categorical, strict=True) if not chosen]
        columns = encode(estimator._preprocessor.named_transformers_["encoder"], categorical) + numeric
    trees = []
    for in_round in estimator._predictors:
        for position, predictor in enumerate(in_round):
            nodes = predictor.nodes
            is_leaf = nodes["is_leaf"].astype(bool)
            left, right = (np.where(is_leaf, -1, nodes[side].astype(int)) for side in ("left", "right"))
            counts = nodes["count"].tolist()
            fields = {"value": nodes["value"].tolist(), "weight": counts, "samples": counts}
            fields |= {
                "gain": np.where(is_leaf, 0, nodes["gain"]).tolist(),
                **_output(position, len(in_round)),
            }
            codes_left = {
                int(node): _unpack(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
                for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~is_leaf)
            }
            missing_left = nodes["missing_go_to_left"].astype(bool)
            trees.append(
                _Tree(
                    left,
                    right,
                    nodes["feature_idx"],
                    nodes["num_threshold"],
                    missing_left,
                    fields,
                    codes_left,
                )
            )
    columns = [_round_if_float32(column, position, trees) for position, column in enumerate(columns)]
    return _sum_head(estimator, np.ravel(estimator._baseline_prediction)), trees, columns


def _round_if_float32(column: Column, position: int, trees: Sequence[_Tree]) -> Column:
    """Return the column with a rounding to 32 bits, if its thresholds show that it was float32 in training.

    A threshold of histogram boosting is often a training value. If that is a widened float32, the decimal
    that it stood for may lie above it, and every applicant with that value would take the other branch.
    """
    if column.scales or column.categories is not None:
        return column
    met = np.concatenate([tree.threshold[(tree.left >= 0) & (tree.column == position)] for tree in trees])
    with np.errstate(over="ignore"):
        exact = np.unique(met[met.astype(np.float32) == met]).tolist()
    # A 64-bit number that fits 32 bits is short, as 2.5 is. A widened one is long, as 0.10000000149011612 is.
    if all(float(f"{threshold:.12g}") == threshold for threshold in exact):
        return column
    return replace(column, scales=(lambda numbers: numbers.astype(np.float32),))


def _unpack(bitset: Any) -> Any:
    return np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little").astype(bool)


class _Splits:
    """The rewriting of splits on `columns` as splits on the inputs that those were made from."""

    def __init__(self, columns: list[Column], dtype: Any) -> None:
        self._columns, self._dtype = columns, dtype
        self._categories = {
            column.source: column.categories for column in sorted(columns, key=lambda each: each.source)
        }
        if any(column.categories != self._categories[column.source] for column in columns):
            raise CannotImport(
                "The pipeline uses one column both as a number and as categories, or encodes it twice."
            )
        self._positions = {source: position for position, source in enumerate(self._categories)}
        self._is_scaled = any(column.scales and column.categories is None for column in columns)
        self.precision = "float64" if self._is_scaled else np.dtype(dtype).name

    def describe_features(self, names: Any) -> list[Json]:
        return [
            ({} if names is None else {"name": str(names[source])})
            | ({} if categories is None else {"categories": categories})
            for source, categories in self._categories.items()
        ]

    def write(self, tree: _Tree) -> Json:
        feature, threshold = np.full(len(tree.left), -1), np.full(len(tree.left), np.inf)
        missing_left, categories_left = tree.missing_left.copy(), {}
        is_split = tree.left >= 0
        for position in np.unique(tree.column[is_split]):
            column, nodes = self._columns[position], np.flatnonzero(is_split & (tree.column == position))
            feature[nodes] = self._positions[column.source]
            if column.categories is None:
                threshold[nodes] = self._unscale(column, tree.threshold[nodes])
                if not np.isnan(fill := self._dtype(column.fill)):
                    missing_left[nodes] = float(fill) <= tree.threshold[nodes]
                continue
            values = np.array([*column.values, column.fill], self._dtype).astype(float)
            for node in nodes.tolist():
                codes = tree.codes_left.get(node)
                is_left = (
                    values <= tree.threshold[node]
                    if codes is None
                    else codes[np.nan_to_num(values).astype(int)]
                )
                is_left = np.where(np.isnan(values), tree.missing_left[node], is_left)
                categories_left[node], missing_left[node] = np.flatnonzero(is_left[:-1]).tolist(), is_left[-1]
        return {
            "children_left": tree.left.tolist(),
            "children_right": tree.right.tolist(),
            "feature": feature.tolist(),
            "threshold": [None if each == np.inf else each for each in threshold.tolist()],
            "categories_left": categories_left,
            "missing_left": missing_left.tolist(),
            **tree.fields,
        }

    def _unscale(self, column: Column, thresholds: Any) -> Any:
        """Return the largest input that goes left at each threshold, by bisection over all floats.

        Solving for it would round, and so send a value at a threshold to the other side.
        """
        if not self._is_scaled or (not column.scales and self._dtype is np.float64):
            return thresholds
        top = np.float64(np.finfo(np.float32).max).view(np.int64)
        low, high = np.full(len(thresholds), -top), np.full(len(thresholds), top)
        with np.errstate(over="ignore"):
            for _ in range(64):
                middle = (low >> 1) + (high >> 1) + (low & high & 1)
                is_left = column.scale(_nth_float(middle)).astype(self._dtype) <= thresholds
                low, high = np.where(is_left, middle, low), np.where(is_left, high, middle)
        return np.where(np.isinf(thresholds), np.inf, _nth_float(low))


def _nth_float(ranks: Any) -> Any:
    """Return the floats that lie so many floats above zero, or below it."""
    return np.copysign(np.abs(ranks).view(np.float64), ranks)
