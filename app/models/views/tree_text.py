"""One tree of a model, node by node and as text."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.engine.arrays import IntArray
from app.engine.tree.nodes import ALL_BRANCHES, Trees
from app.errors import Conflict, NotFound
from app.models.model import Model
from app.models.views.answer_size import AnswerSize
from app.models.views.conditions import Condition, describe, quote
from app.tabular.values.labels import plain_number

# A class's weight is its share times the node's, which leaves rounding in the last digits.
_COUNT_DIGITS = 12


class Visit(NamedTuple):
    node: int
    id: int
    parent_id: int | None
    depth: int
    condition: Condition | None


def draw_text(model: Model, tree: int, size: AnswerSize) -> str:
    """A line for each node, indented by its depth. A star marks a leaf."""
    visits = walk(model, tree, size=size)
    return "".join(f"{'  ' * visit.depth}{_line(model, tree, visit)}\n" for visit in visits)


def round_count(count: float) -> float:
    return plain_number(float(f"{count:.{_COUNT_DIGITS}g}"))


def check_tree(model: Model, tree: int) -> None:
    trees = model.trees
    if model.ensemble.is_rule_set:
        raise Conflict("The model is a rule set, and has no trees. Get /v1/models/{id}/rules.")
    if not 0 <= tree < trees.n_trees:
        raise NotFound(f"The model has no tree {tree}. Choose from 0 to {trees.n_trees - 1}.")


def walk(
    model: Model, tree: int, is_open: Callable[[int], bool] = lambda _: True, size: AnswerSize | None = None
) -> list[Visit]:
    """Each node, followed by all below it if it `is_open`."""
    nodes = order_nodes(model, tree, is_open)
    root, below = nodes.item(0), nodes[1:]
    visits = {root: Visit(root, 0, None, 0, None)}
    parents, conditions = (
        model.path_formatter.parents[below].tolist(),
        model.path_formatter.conditions(below, size),
    )
    for node, parent, condition in zip(below.tolist(), parents, conditions, strict=True):
        visits[node] = Visit(node, node - root, parent - root, visits[parent].depth + 1, condition)
    return list(visits.values())


def order_nodes(model: Model, tree: int, is_open: Callable[[int], bool] = lambda _: True) -> IntArray:
    """As `walk` visits them."""
    check_tree(model, tree)
    trees = model.trees
    nodes, pending = [], [trees.roots.item(tree)]
    while pending:
        nodes.append(node := pending.pop())
        if (count := trees.n_children.item(node)) and is_open(node):
            first = trees.first_child.item(node)
            pending += reversed(range(first, first + count))
    return np.array(nodes, np.int32)


def _line(model: Model, tree: int, visit: Visit) -> str:
    node, value = visit.node, model.trees.value[visit.node]
    if model.classes:
        label = model.node_classes.item(node)
        outcome = f"{quote(model.classes[label])} ({value[label]:.1%})"
    else:
        outcome = f"{value[0]:.7g}"
    star = "" if model.trees.n_children[node] else " *"
    condition = branch_text(model.trees, tree, visit)
    return f"{visit.id}) {condition}: {model.trees.samples[node]} rows, {outcome}{star}"


def branch_text(trees: Trees, tree: int, visit: Visit) -> str:
    """Where missing values go down every branch, no line singles them out."""
    if visit.condition is None or visit.parent_id is None:
        return "root"
    is_spread = trees.missing_child[trees.roots[tree] + visit.parent_id] == ALL_BRANCHES
    also_missing = visit.condition["takes_missing"] and visit.condition["operator"] != "is_missing"
    return describe(visit.condition) + (" or missing" if also_missing and not is_spread else "")
