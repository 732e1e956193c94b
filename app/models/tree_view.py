"""One tree of a model, as a list of nodes and as text."""

from collections.abc import Iterator
from typing import Any

from app.engine.trees import NONE
from app.errors import NotFound
from app.models.conditions import Condition, Way, quote
from app.models.model import Model
from app.tabular.labels import plain_number

# A class's weight is its share times the node's, which leaves rounding in the last digits.
_COUNT_DIGITS = 12


def list_nodes(model: Model, tree: int) -> list[dict[str, Any]]:
    """Each node, followed by all below it."""
    nodes, root = list(_walk(model, tree)), model.trees.roots.item(tree)
    gains = model.trees.gains()
    return [_describe(model, node, root) | {"gain": gains.item(node)} for node in nodes]


def draw_text(model: Model, tree: int) -> str:
    """A line for each node, indented by its depth. A star marks a leaf."""
    nodes, root = list(_walk(model, tree)), model.trees.roots.item(tree)
    return "".join(f"{_line(model, node, root)}\n" for node in nodes)


def _walk(model: Model, tree: int) -> Iterator[int]:
    trees = model.trees
    if not 0 <= tree < trees.n_trees:
        raise NotFound(f"The model has no tree {tree}. Choose from 0 to {trees.n_trees - 1}.")
    pending = [trees.roots.item(tree)]
    while pending:
        yield (node := pending.pop())
        first = trees.first_child.item(node)
        pending.extend(reversed(range(first, first + trees.n_children.item(node))))


def _describe(model: Model, node: int, root: int) -> dict[str, Any]:
    trees, parent = model.trees, model.wording.parents.item(node)
    return {
        "id": node - root,
        "parent": None if parent == NONE else parent - root,
        "leaf": trees.n_children.item(node) == 0,
        "condition": None if parent == NONE else _condition(model.wording.way_to(node)),
        "samples": trees.samples.item(node),
        "prediction": model.node_prediction(node),
        "class_counts": _class_counts(model, node) if model.classes else None,
        "impurity": trees.impurity.item(node),
    }


def _condition(way: Way) -> Condition:
    step = way.steps[-1]
    return {**step.condition, "takes_missing": way.ranges[step.feature].has_missing}


def _class_counts(model: Model, node: int) -> dict[str, float]:
    counts = model.trees.class_weights(node).tolist()
    rounded = (plain_number(float(f"{count:.{_COUNT_DIGITS}g}")) for count in counts)
    return dict(zip(model.classes, rounded, strict=True))


def _line(model: Model, node: int, root: int) -> str:
    way, value = model.wording.way_to(node), model.trees.value[node]
    if model.classes:
        label = model.node_classes.item(node)
        outcome = f"{quote(model.classes[label])} ({value[label]:.1%})"
    else:
        outcome = f"{value[0]:.7g}"
    test = _test(model, way) if way.steps else "root"
    star = "" if model.trees.n_children[node] else " *"
    return f"{'  ' * len(way.steps)}{node - root}) {test}: {model.trees.samples[node]} rows, {outcome}{star}"


def _test(model: Model, way: Way) -> str:
    step = way.steps[-1]
    reach = way.ranges[step.feature]
    return model.wording.describe(step) + (" or missing" if reach.has_missing and reach.has_values else "")
