"""The parser of the JSON list of trees, which any library's trees can be written to. See docs/import.md."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from app.engine.arrays import FloatArray
from app.engine.tree.ensemble import Link
from app.engine.tree.validation import require
from app.errors import InvalidInput, suggest
from app.models.importing.schemas import ImportOptions, Labels
from app.models.importing.source import (
    SourceFeature,
    SourceModel,
    SourceTree,
    as_integers,
    check_counts,
    check_memory,
    float32_thresholds,
    float64_thresholds,
    integers,
    numbers,
    refusal,
)
from app.schemas import Name, RequestBody, invalid_input
from app.settings import Settings
from app.tabular.values.labels import quoted

FORMAT_NAME = "leafpath-trees"
_TREE_FIELDS = (
    *("children_left", "children_right", "feature", "threshold", "categories_left", "missing_left"),
    *("value", "weight", "samples", "impurity", "gain", "output"),
)


class _Feature(RequestBody):
    name: str | None = None
    categories: Labels | None = None


class _TreeList(RequestBody):
    format: Literal["leafpath-trees"]
    version: Literal[1]
    source: Name | None = None
    features: Annotated[list[_Feature], Field(fail_fast=True)]
    classes: Labels | None = None
    aggregation: Literal["mean", "sum"]
    link: Link = "identity"
    base_score: Annotated[list[float], Field(fail_fast=True)] | None = None
    comparison: Literal["<=", "<"]
    precision: Literal["float32", "float64"]
    class_weighted: bool = False
    trees: Annotated[list[dict[str, Any]], Field(fail_fast=True)]


def parse_tree_list(document: Mapping[str, Any], options: ImportOptions, settings: Settings) -> SourceModel:
    """Return the model in a decoded list of trees."""
    try:
        listed = _TreeList.model_validate(document)
    except ValidationError as error:
        raise invalid_input([{**each, "loc": ("file", *each["loc"])} for each in error.errors()]) from None
    if options.n_iterations:
        raise InvalidInput.at(
            "options.n_iterations", "A list of trees has no rounds. List only those to keep."
        )
    is_sum, n_classes = listed.aggregation == "sum", len(listed.classes or ())
    require(
        is_sum or (listed.link == "identity" and not listed.base_score), "A mean has no link or base score."
    )
    require(n_classes != 1, "There is only one class.")
    n_outputs, n_values = n_classes if listed.link == "softmax" else 1, 1 if is_sum else max(n_classes, 1)
    check_counts(settings, len(listed.features), max(n_classes, 1), len(listed.trees))
    check_memory(settings, sum(len(tree["children_left"]) for tree in listed.trees), n_values)
    require(n_outputs == 1 or all("output" in tree for tree in listed.trees), "A tree lacks its `output`.")
    return SourceModel(
        format="trees",
        description=listed.source,
        features=[
            SourceFeature(f"x{at}" if each.name is None else each.name, each.categories or None)
            for at, each in enumerate(listed.features)
        ],
        has_feature_names=any(each.name is not None for each in listed.features),
        trees=[_read_tree(tree, listed, n_values) for tree in listed.trees],
        n_classes=n_classes,
        link=listed.link if is_sum else None,
        base_score=np.array(listed.base_score or [0] * n_outputs, np.float64),
        tree_output=as_integers(np.array([float(tree.get("output", 0)) for tree in listed.trees]), "output"),
        classes=listed.classes or None,
        is_class_weighted=listed.class_weighted,
    )


def _read_tree(given: Mapping[str, Any], listed: _TreeList, n_values: int) -> SourceTree:
    for name in given:
        if name not in _TREE_FIELDS:
            raise refusal(f"A tree has the unknown field {quoted(name)}. {suggest(name, _TREE_FIELDS)}")
    fields = {name: value for name, value in given.items() if value is not None}
    left = integers(fields, "children_left")
    n_nodes = len(left)
    right, weight = integers(fields, "children_right", n_nodes), numbers(fields, "weight", n_nodes)

    def optional(name: str, default: float) -> FloatArray:
        return numbers(fields, name, n_nodes) if name in fields else np.full(n_nodes, default, np.float64)

    convert = float32_thresholds if listed.precision == "float32" else float64_thresholds
    thresholds = numbers(fields, "threshold", n_nodes)
    is_heavier = weight.take(left, mode="clip") > weight.take(right, mode="clip")
    missing_left = numbers(fields, "missing_left", n_nodes) > 0 if "missing_left" in fields else is_heavier
    sets = fields.get("categories_left", {})
    nodes = np.array(list(map(int, sets)), np.int64)
    require((nodes >= 0) & (nodes < n_nodes), "`categories_left` names a node that does not exist.")
    codes = np.array([float(code) for each in sets.values() for code in each])
    value = np.asarray(fields["value"], np.float64)
    shapes = [(n_nodes, n_values), (n_nodes,) if n_values == 1 else None]
    require(value.shape in shapes, f"A tree's `value` must have {n_values} numbers for each node.")
    return SourceTree(
        left,
        right,
        as_integers(np.where(left < 0, -1, numbers(fields, "feature", n_nodes)), "feature"),
        convert(np.where(np.isnan(thresholds), np.inf, thresholds), listed.comparison),
        missing_left,
        np.isin(np.arange(n_nodes), nodes),
        value.reshape(n_nodes, n_values),
        weight,
        as_integers(optional("samples", -1), "samples"),
        optional("gain", np.nan),
        optional("impurity", np.nan),
        np.repeat(nodes, [len(each) for each in sets.values()]).astype(np.int32),
        as_integers(codes, "categories_left"),
    )
