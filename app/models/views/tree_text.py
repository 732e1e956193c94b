"""The depth-first traversal of one tree, and that tree as text."""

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
    """One node in a traversal. `node` is its position in the model, and `id` its position in its own tree."""

    node: int
    id: int
    parent_id: int | None
    depth: int
    condition: Condition | None


def draw_text(model: Model, tree: int, size: AnswerSize) -> str:
    """Return the tree with a line for each node, indented by its depth. A star marks a leaf."""
    visits = walk(model, tree, size=size)
    return "".join(f"{'  ' * visit.depth}{_line(model, tree, visit)}\n" for visit in visits)


def round_count(count: float) -> float:
    """Return a weighted count without the rounding error in its last digits."""
    return plain_number(float(f"{count:.{_COUNT_DIGITS}g}"))


def check_tree(model: Model, tree: int) -> None:
    """Raise a 409 if the model is a rule set, or a 404 if it has no such tree."""
    trees = model.trees
    if model.ensemble.is_rule_set:
        raise Conflict("The model is a rule set, and has no trees. Get /v1/models/{id}/rules.")
    if not 0 <= tree < trees.n_trees:
        raise NotFound(f"The model has no tree {tree}. Choose from 0 to {trees.n_trees - 1}.")


def walk(
    model: Model, tree: int, is_open: Callable[[int], bool] = lambda _: True, size: AnswerSize | None = None
) -> list[Visit]:
    """Return the nodes in depth-first order, with their conditions. Only an `is_open` node is expanded."""
    nodes = order_nodes(model, tree, is_open)
    root, below = nodes.item(0), nodes[1:]
    visits = {root: Visit(root, 0, None, 0, None)}
    parents = model.path_formatter.parents[below].tolist()
    conditions = model.path_formatter.conditions(below, size)
    for node, parent, condition in zip(below.tolist(), parents, conditions, strict=True):
        visits[node] = Visit(node, node - root, parent - root, visits[parent].depth + 1, condition)
    return list(visits.values())


def order_nodes(model: Model, tree: int, is_open: Callable[[int], bool] = lambda _: True) -> IntArray:
    """Return the positions of the nodes in depth-first order. Only an `is_open` node is expanded."""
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
    if model.additive:
        adds_to = model.tree_class(tree)
        outcome = f"{value[0]:+.7g}" + ("" if adds_to is None else f" for class {quote(adds_to)}")
    elif model.classes:
        label = model.node_classes.item(node)
        outcome = f"{quote(model.classes[label])} ({value[label]:.1%})"
    else:
        outcome = f"{value[0]:.7g}"
    star = "" if model.trees.n_children[node] else " *"
    condition = branch_text(model.trees, tree, visit)
    samples = model.node_samples(node)
    size = f"cover {model.trees.weight[node]:.7g}" if samples is None else f"{samples} rows"
    return f"{visit.id}) {condition}: {size}, {outcome}{star}"


def branch_text(trees: Trees, tree: int, visit: Visit) -> str:
    """Return the condition that leads to a node, with "or missing" if only this branch takes missing
    values."""
    if visit.condition is None or visit.parent_id is None:
        return "root"
    takes_all_branches = trees.missing_child[trees.roots[tree] + visit.parent_id] == ALL_BRANCHES
    also_missing = visit.condition["takes_missing"] and visit.condition["operator"] != "is_missing"
    return describe(visit.condition) + (" or missing" if also_missing and not takes_all_branches else "")
