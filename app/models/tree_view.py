"""One tree of a model, as a list of nodes and as text."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from app.engine.c50.rivals import Contest
from app.engine.jit import Floats
from app.engine.trees import SPREAD, Trees
from app.errors import Conflict, NotFound
from app.models.conditions import Condition, Reach, Wording, describe, quote
from app.models.model import Model
from app.tabular.labels import plain_number

# A class's weight is its share times the node's, which leaves rounding in the last digits.
_COUNT_DIGITS = 12

Json = dict[str, Any]


class Visit(NamedTuple):
    node: int
    id: int
    parent_id: int | None
    depth: int
    condition: Condition | None
    reaches: Mapping[int, Reach]


def describe_tree(model: Model, tree: int) -> Json:
    nodes, weights = list_nodes(model, tree), model.trees.tree_weight
    return {"weight": weights.item(tree) / float(weights.sum()), "nodes": nodes}


def list_nodes(model: Model, tree: int) -> list[Json]:
    trees, gains = model.trees, model.trees.gains()
    rivals = _RivalLister(model, model.contest) if model.contest else None
    return [
        {
            "id": visit.id,
            "parent": visit.parent_id,
            "leaf": trees.n_children.item(visit.node) == 0,
            "condition": visit.condition,
            "samples": trees.samples.item(visit.node),
            "weight": round_count(trees.weight.item(visit.node)),
            "prediction": model.node_prediction(visit.node),
            "probabilities": model.node_probabilities(visit.node) if model.classes else None,
            "class_counts": _class_counts(model.classes, trees, visit.node),
            "impurity": trees.impurity.item(visit.node),
            "gain": gains.item(visit.node),
            "gain_ratio": _ratio(model.contest.ratios, visit.node) if model.contest else None,
            "competing_splits": rivals.at(visit) if rivals else None,
        }
        for visit in walk(model, tree)
    ]


def draw_text(model: Model, tree: int) -> str:
    """A line for each node, indented by its depth. A star marks a leaf."""
    return "".join(f"{'  ' * visit.depth}{_line(model, tree, visit)}\n" for visit in walk(model, tree))


def round_count(count: float) -> float:
    return plain_number(float(f"{count:.{_COUNT_DIGITS}g}"))


def check_tree(model: Model, tree: int) -> None:
    trees = model.trees
    if model.is_rule_set:
        raise Conflict("The model is a rule set, and has no trees. Get /v1/models/{id}/rules.")
    if not 0 <= tree < trees.n_trees:
        raise NotFound(f"The model has no tree {tree}. Choose from 0 to {trees.n_trees - 1}.")


def walk(model: Model, tree: int, is_open: Callable[[int], bool] = lambda _: True) -> Iterator[Visit]:
    """Each node, followed by all below it if it `is_open`."""
    check_tree(model, tree)
    trees, root = model.trees, model.trees.roots.item(tree)
    pending = [Visit(root, 0, None, 0, None, {})]
    while pending:
        yield (visit := pending.pop())
        if not is_open(visit.node):
            continue
        for child, condition, reach in reversed(_branches(trees, model.wording, visit.node, visit.reaches)):
            reaches = {**visit.reaches, reach.feature: reach}
            pending.append(Visit(child, child - root, visit.id, visit.depth + 1, condition, reaches))


def _branches(
    trees: Trees, wording: Wording, split: int, above: Mapping[int, Reach]
) -> list[tuple[int, Condition, Reach]]:
    first, branches = trees.first_child.item(split), []
    for child in range(first, first + trees.n_children.item(split)):
        condition, reach = wording.branch(split, child, above)
        branches.append((child, {**condition, "takes_missing": reach.has_missing}, reach))
    return branches


class _RivalLister:
    def __init__(self, model: Model, contest: Contest) -> None:
        self._model, self._ratios = model, contest.rival_ratios
        nodes, self._stumps = contest.rivals
        self._starts = np.searchsorted(nodes, np.arange(model.trees.n_nodes + 1)).tolist()
        self._wording, self._gains = Wording(self._stumps, model.encoder.features), self._stumps.gains()

    def at(self, visit: Visit) -> list[Json]:
        start, end = self._starts[visit.node : visit.node + 2]
        return [self._describe(rival, visit.reaches) for rival in range(start, end)]

    def _describe(self, rival: int, above: Mapping[int, Reach]) -> Json:
        stumps, split = self._stumps, self._stumps.roots.item(rival)
        return {
            "feature": self._model.encoder.names[stumps.feature.item(split)],
            "gain": self._gains.item(split),
            "gain_ratio": _ratio(self._ratios, rival),
            "branches": [
                {
                    "condition": condition,
                    "samples": stumps.samples.item(child),
                    "class_counts": _class_counts(self._model.classes, stumps, child),
                }
                for child, condition, _ in _branches(stumps, self._wording, split, above)
            ],
        }


def _ratio(ratios: Floats, position: int) -> float | None:
    return ratios.item(position) if ratios.size else None


def _class_counts(classes: list[str], trees: Trees, node: int) -> dict[str, float] | None:
    if not classes:
        return None
    return dict(zip(classes, map(round_count, trees.class_weights(node).tolist()), strict=True))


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
    is_spread = trees.missing_child[trees.roots[tree] + visit.parent_id] == SPREAD
    also_missing = visit.condition["takes_missing"] and visit.condition["operator"] != "is_missing"
    return describe(visit.condition) + (" or missing" if also_missing and not is_spread else "")
