"""One tree of a model, as a list of nodes and as text."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from app.errors import NotFound
from app.models.conditions import Condition, Reach, describe, quote
from app.models.model import Model
from app.tabular.labels import plain_number

# A class's weight is its share times the node's, which leaves rounding in the last digits.
_COUNT_DIGITS = 12


class _Visit(NamedTuple):
    node: int
    id: int
    parent_id: int | None
    depth: int
    condition: Condition | None
    reaches: Mapping[int, Reach]


def describe_tree(model: Model, tree: int) -> dict[str, Any]:
    nodes, weights = list_nodes(model, tree), model.trees.tree_weight
    return {"weight": weights.item(tree) / float(weights.sum()), "nodes": nodes}


def list_nodes(model: Model, tree: int) -> list[dict[str, Any]]:
    trees, gains = model.trees, model.trees.gains()
    return [
        {
            "id": visit.id,
            "parent": visit.parent_id,
            "leaf": trees.n_children.item(visit.node) == 0,
            "condition": visit.condition,
            "samples": trees.samples.item(visit.node),
            "weight": plain_number(trees.weight.item(visit.node)),
            "prediction": model.node_prediction(visit.node),
            "probabilities": model.node_probabilities(visit.node) if model.classes else None,
            "class_counts": _class_counts(model, visit.node) if model.classes else None,
            "impurity": trees.impurity.item(visit.node),
            "gain": gains.item(visit.node),
        }
        for visit in _walk(model, tree)
    ]


def draw_text(model: Model, tree: int) -> str:
    """A line for each node, indented by its depth. A star marks a leaf."""
    return "".join(f"{'  ' * visit.depth}{_line(model, visit)}\n" for visit in _walk(model, tree))


def _walk(model: Model, tree: int) -> Iterator[_Visit]:
    """Each node, followed by all below it."""
    trees = model.trees
    if not 0 <= tree < trees.n_trees:
        raise NotFound(f"The model has no tree {tree}. Choose from 0 to {trees.n_trees - 1}.")
    root = trees.roots.item(tree)
    pending = [_Visit(root, 0, None, 0, None, {})]
    while pending:
        yield (visit := pending.pop())
        first = trees.first_child.item(visit.node)
        for child in reversed(range(first, first + trees.n_children.item(visit.node))):
            condition, reach = model.wording.branch(visit.node, child, visit.reaches)
            condition["takes_missing"] = reach.has_missing
            reaches = {**visit.reaches, reach.feature: reach}
            pending.append(_Visit(child, child - root, visit.id, visit.depth + 1, condition, reaches))


def _class_counts(model: Model, node: int) -> dict[str, float]:
    counts = model.trees.class_weights(node).tolist()
    rounded = (plain_number(float(f"{count:.{_COUNT_DIGITS}g}")) for count in counts)
    return dict(zip(model.classes, rounded, strict=True))


def _line(model: Model, visit: _Visit) -> str:
    node, value = visit.node, model.trees.value[visit.node]
    if model.classes:
        label = model.node_classes.item(node)
        outcome = f"{quote(model.classes[label])} ({value[label]:.1%})"
    else:
        outcome = f"{value[0]:.7g}"
    star = "" if model.trees.n_children[node] else " *"
    return f"{visit.id}) {_test(visit.condition)}: {model.trees.samples[node]} rows, {outcome}{star}"


def _test(condition: Condition | None) -> str:
    if condition is None:
        return "root"
    also_missing = condition["takes_missing"] and condition["operator"] != "is_missing"
    return describe(condition) + (" or missing" if also_missing else "")
