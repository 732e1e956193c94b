"""All that the report, and the console's page of a model, say about it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from app.datasets.schemas import Dataset
from app.datasets.service import get_dataset
from app.errors import Conflict, NotFound
from app.evaluations.schemas import Performance, PerformanceQuery
from app.evaluations.service import get_performance
from app.infra.resources import Resources
from app.models.model import Model
from app.models.schemas import ModelDetails, Rule
from app.models.service import get_model
from app.models.views.rules import describe_rules
from app.web.plots import bars, curves, service
from app.web.plots.drawing.svg import Picture
from app.web.plots.outline import outline_tree
from app.web.plots.schemas import RegionsRequest
from app.web.plots.tree import draw_tree

# One tree of many says little about the model.
_LEAVES_OF_ONE_AMONG_MANY = 15


class Leaf(NamedTuple):
    id: int
    rule: str
    rows: int
    prediction: str | float
    probability: float | None
    """Of the positive class or, without one, of the predicted."""


@dataclass
class ReportContent:
    details: ModelDetails
    model: Model
    dataset: Dataset | None = None
    holdout_dataset: Dataset | None = None
    performance: Performance | None = None
    charts: list[Picture] = field(default_factory=list)
    tree: Picture | None = None
    leaves: list[Leaf] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    n_listable: int = 0
    """How many leaves or rules those are the first of."""


def gather_report(
    resources: Resources, model_id: str, model: Model, most_listed: int, *, with_data: bool
) -> ReportContent:
    """Without `with_data`, it holds only what a `score` key may read."""
    details = get_model(resources.db, model_id)
    dossier = ReportContent(details, model)
    if with_data:
        dossier.dataset = _dataset(resources, details.dataset_id)
        dossier.holdout_dataset = _dataset(resources, details.holdout.dataset_id if details.holdout else None)
        with suppress(Conflict):
            dossier.performance = get_performance(
                resources, model_id, model, PerformanceQuery.model_validate({})
            )
    for draw in _charts(resources, dossier, with_data):
        with suppress(Conflict):  # this kind of model has no such picture
            dossier.charts.append(draw())
    if model.ensemble.is_rule_set:
        rules = describe_rules(model)["rules"]
        dossier.rules, dossier.n_listable = list(map(Rule.model_validate, rules[:most_listed])), len(rules)
    else:
        dossier.tree = draw_tree(outline_tree(model, 0, None))
        most = most_listed if model.trees.n_trees == 1 else _LEAVES_OF_ONE_AMONG_MANY
        dossier.leaves, dossier.n_listable = _largest_leaves(model, most)
    return dossier


def _dataset(resources: Resources, dataset_id: str | None) -> Dataset | None:
    try:
        return get_dataset(resources.db, dataset_id) if dataset_id else None
    except NotFound:
        return None


def _charts(resources: Resources, dossier: ReportContent, with_data: bool) -> Iterator[Callable[[], Picture]]:
    details, performance = dossier.details, dossier.performance
    if performance:
        yield lambda: service.own_curves(curves.draw_roc, details, performance)
        yield lambda: service.own_curves(curves.draw_calibration, details, performance)
        yield lambda: service.confusion(performance)
    yield lambda: curves.draw_pruning(details)
    yield lambda: curves.draw_oob_error(details)
    yield lambda: bars.draw_importance(details)
    if with_data:
        yield lambda: service.regions(resources, details.id, dossier.model, RegionsRequest())


def _largest_leaves(model: Model, most: int) -> tuple[list[Leaf], int]:
    """Of the first tree, and how many it has."""
    leaves = np.flatnonzero(model.trees.n_children[: len(model.trees.nodes_of(0))] == 0)
    largest = leaves[np.argsort(-model.trees.samples[leaves], kind="stable")[:most]]
    return [_leaf(model, node) for node in largest.tolist()], len(leaves)


def _leaf(model: Model, node: int) -> Leaf:
    """C5.0 sends a missing value down every branch, so its rules single none out."""
    [rule] = model.path_formatter.rules([node], with_missing=not model.ensemble.has_weighted_paths)
    prediction = model.node_prediction(node)
    probability = None
    if isinstance(prediction, str):
        probability = model.trees.value.item(node, model.classes.index(model.positive_class or prediction))
    return Leaf(node, rule, model.trees.samples.item(node), prediction, probability)
