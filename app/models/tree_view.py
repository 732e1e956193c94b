"""One tree of a model, as a list of nodes and as text."""

from collections.abc import Callable, Iterable
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from app.engine.c50.rivals import Contest
from app.engine.jit import Floats, Ints
from app.engine.joining import concatenate
from app.engine.trees import NODE_FIELDS, SPREAD, Trees
from app.errors import Conflict, NotFound
from app.models.conditions import Condition, describe, quote
from app.models.model import Model
from app.models.ways import Ways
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


def describe_tree(model: Model, tree: int) -> Json:
    nodes, weights = list_nodes(model, tree), model.trees.tree_weight
    return {"weight": weights.item(tree) / float(weights.sum()), "nodes": nodes}


def list_nodes(model: Model, tree: int) -> list[Json]:
    trees, contest, visits = model.trees, model.contest, walk(model, tree)
    nodes = np.array([visit.node for visit in visits], np.int32)
    return _as_objects(
        id=(visit.id for visit in visits),
        parent=(visit.parent_id for visit in visits),
        leaf=(trees.n_children[nodes] == 0).tolist(),
        condition=(visit.condition for visit in visits),
        samples=trees.samples[nodes].tolist(),
        weight=_round_counts(trees.weight[nodes]),
        prediction=(model.node_prediction(visit.node) for visit in visits),
        probabilities=_by_class(model, model.predictor.values[nodes].tolist()),
        class_counts=_by_class(model, _round_counts(trees.class_weights(nodes))),
        impurity=trees.impurity[nodes].tolist(),
        gain=_own_gains(trees, tree)[nodes - nodes[0]].tolist(),
        gain_ratio=contest.ratios[nodes].tolist() if contest and contest.ratios.size else repeat(None),
        competing_splits=_list_rivals(model, contest, nodes) if contest else repeat(None),
    )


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


def walk(model: Model, tree: int, is_open: Callable[[int], bool] = lambda _: True) -> list[Visit]:
    """Each node, followed by all below it if it `is_open`."""
    check_tree(model, tree)
    root, first_child, n_children = (
        model.trees.roots.item(tree),
        model.trees.first_child,
        model.trees.n_children,
    )
    places: list[tuple[int, int, int | None, int]] = []
    pending: list[tuple[int, int, int | None, int]] = [(root, 0, None, 0)]
    while pending:
        node, number, _, depth = place = pending.pop()
        places.append(place)
        if (count := n_children.item(node)) and is_open(node):
            first = first_child.item(node)
            pending += [
                (child, child - root, number, depth + 1) for child in reversed(range(first, first + count))
            ]
    conditions = model.ways.conditions(np.array([place[0] for place in places[1:]], np.int32))
    return [
        Visit(*place, condition) for place, condition in zip(places, chain([None], conditions), strict=True)
    ]


def _own_gains(trees: Trees, tree: int) -> Floats:
    nodes = trees.nodes_of(tree)
    own = trees._replace(**{name: getattr(trees, name)[nodes.start : nodes.stop] for name in NODE_FIELDS})
    return own._replace(first_child=own.first_child - np.int32(nodes.start)).gains()


def _list_rivals(model: Model, contest: Contest, nodes: Ints) -> list[list[Json]]:
    splits, stumps = contest.rivals
    branches, ratios = iter(_list_branches(model, splits, stumps)), contest.rival_ratios
    rivals = _as_objects(
        feature=[model.encoder.names[feature] for feature in stumps.feature[stumps.roots]],
        gain=stumps.gains()[stumps.roots].tolist(),
        gain_ratio=ratios.tolist() if ratios.size else repeat(None),
        branches=[list(islice(branches, count)) for count in stumps.n_children[stumps.roots].tolist()],
    )
    starts, ends = np.searchsorted(splits, [nodes, nodes + 1]).tolist()
    return [rivals[start:end] for start, end in zip(starts, ends, strict=True)]


def _list_branches(model: Model, splits: Ints, stumps: Trees) -> list[Json]:
    """Those of all the stumps, each worded as if it stood in its split's place."""
    children = np.flatnonzero(stumps.n_children == 0).astype(np.int32)
    both = concatenate([_without_outputs(model.trees), _without_outputs(stumps)])
    ways = Ways(both, model.encoder.features, [], "")
    places = splits.repeat(stumps.n_children[stumps.roots]).astype(np.int32)
    return _as_objects(
        condition=ways.conditions(children + model.trees.n_nodes, places),
        samples=stumps.samples[children].tolist(),
        class_counts=_by_class(model, _round_counts(stumps.class_weights(children))),
    )


def _without_outputs(trees: Trees) -> Trees:
    return trees._replace(value=trees.value[:, :0], counts=trees.counts[:, :0])


def _as_objects(**fields: Iterable[Any]) -> list[Json]:
    """From each field's values in all of them."""
    return list(map(dict, map(zip, repeat(tuple(fields)), zip(*fields.values(), strict=False))))


def _by_class(model: Model, rows: list[Any]) -> Iterable[dict[str, float] | None]:
    return map(dict, map(zip, repeat(model.classes), rows)) if model.classes else repeat(None)


def _round_counts(counts: Floats) -> list[Any]:
    distinct, positions = np.unique(counts, return_inverse=True)
    return list(np.array(list(map(round_count, distinct.tolist())), object)[positions].tolist())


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
