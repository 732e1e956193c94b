"""The content of a model's report, which the console's page of a model shows too."""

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
from app.models.scorecard.schemas import Scorecard, ScorecardQuery
from app.models.scorecard.service import get_scorecard
from app.models.service import get_model
from app.models.views.rules import describe_rules
from app.web.plots import bars, curves, service
from app.web.plots.drawing.svg import Picture
from app.web.plots.outline import outline_tree
from app.web.plots.schemas import RegionsRequest
from app.web.plots.tree import draw_tree

# One tree of many says little about the model.
_MAX_LEAVES_OF_ENSEMBLE_TREE = 15
LEFT_OUT_FOR = {
    "id_left_out": "it looks like an id",
    "date_left_out": "it holds dates",
    "text_left_out": "it holds free text",
    "too_many_categories": "it has too many categories",
    "unused_column": "it is empty or constant",
}


class Leaf(NamedTuple):
    """One row of the report's table of leaves."""

    id: int
    rule: str
    rows: int | None
    prediction: str | float
    """The class or the number or, in a sum, what the leaf adds to the raw score."""
    probability: float | None
    """The probability of the positive class or, if there is none, of the predicted class."""


@dataclass
class ReportContent:
    """All that the templates show about a model."""

    details: ModelDetails
    model: Model
    dataset: Dataset | None = None
    holdout_dataset: Dataset | None = None
    performance: Performance | None = None
    charts: list[Picture] = field(default_factory=list)
    tree: Picture | None = None
    leaves: list[Leaf] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    scorecard: Scorecard | None = None
    n_listable: int = 0
    """The total number of leaves or rules, of which only the first are listed."""

    @property
    def left_out(self) -> dict[str, str]:
        """Why each of the dataset's other columns is not a feature.

        Once the dataset is deleted, only those with a role or a notice are still known.
        """
        details = self.details
        noticed = {
            each.field: LEFT_OUT_FOR[each.code] for each in details.notices if each.code in LEFT_OUT_FOR
        }
        roles = [
            (details.group_column, "it keeps rows together"),
            (details.weight_column, "it holds the weights"),
            (details.holdout.column if details.holdout else None, "it divides the holdout"),
        ]
        unexplained = "on request" if details.params else "the imported model doesn't use it"
        columns = [(name, unexplained) for name in self.dataset.profiles] if self.dataset else []
        used = {details.target, *details.features}
        reasons = [*columns, *noticed.items(), *roles]  # a later reason replaces an earlier one
        return {name: why for name, why in reasons if isinstance(name, str) and name not in used}


def gather_facts(
    resources: Resources, model_id: str, model: Model, *, with_data: bool, positive_class: str | None = None
) -> ReportContent:
    """Collect the content without its pictures, leaves and rules."""
    details = get_model(resources.db, model_id)
    report = ReportContent(details, model)
    if with_data:
        report.dataset = _dataset(resources, details.dataset_id)
        report.holdout_dataset = _dataset(resources, details.holdout.dataset_id if details.holdout else None)
        with suppress(Conflict):
            query = PerformanceQuery.model_validate({"positive_class": positive_class})
            report.performance = get_performance(resources, model_id, model, query)
    return report


def gather_report(
    resources: Resources, model_id: str, model: Model, max_listed: int, *, with_data: bool
) -> ReportContent:
    """Collect the report's content. Without `with_data`, it holds only what a `score` key may read."""
    report = gather_facts(resources, model_id, model, with_data=with_data)
    for draw in _charts(resources, report, with_data):
        with suppress(Conflict):  # this kind of model has no such picture
            report.charts.append(draw())
    with suppress(Conflict):
        report.scorecard = get_scorecard(resources, model_id, model, ScorecardQuery())
    if model.ensemble.is_rule_set:
        rules = describe_rules(model)["rules"]
        report.rules, report.n_listable = list(map(Rule.model_validate, rules[:max_listed])), len(rules)
    else:
        report.tree = draw_tree(outline_tree(model, 0, None))
        max_leaves = max_listed if model.trees.n_trees == 1 else _MAX_LEAVES_OF_ENSEMBLE_TREE
        report.leaves, report.n_listable = _largest_leaves(model, max_leaves)
    return report


def _dataset(resources: Resources, dataset_id: str | None) -> Dataset | None:
    try:
        return get_dataset(resources.db, dataset_id) if dataset_id else None
    except NotFound:
        return None


def _charts(resources: Resources, report: ReportContent, with_data: bool) -> Iterator[Callable[[], Picture]]:
    """Yield a function for each chart. It raises `Conflict` if the model has no such chart."""
    details, performance = report.details, report.performance
    if performance:
        yield lambda: service.model_curves(curves.draw_roc, details, performance)
        yield lambda: service.model_curves(curves.draw_calibration, details, performance)
        yield lambda: service.confusion(performance)
    yield lambda: curves.draw_pruning(details)
    yield lambda: curves.draw_oob_error(details)
    yield lambda: curves.draw_loss(details)
    yield lambda: bars.draw_importance(details)
    if with_data:
        yield lambda: service.regions(resources, details.id, report.model, RegionsRequest())


def _largest_leaves(model: Model, max_leaves: int) -> tuple[list[Leaf], int]:
    """Return the first tree's largest leaves, and its total number of leaves."""
    leaves = np.flatnonzero(model.trees.n_children[: len(model.trees.nodes_of(0))] == 0)
    sizes = model.trees.weight if model.node_samples(0) is None else model.trees.samples
    largest = leaves[np.argsort(-sizes[leaves], kind="stable")[:max_leaves]]
    return [_leaf(model, node) for node in largest.tolist()], len(leaves)


def _leaf(model: Model, node: int) -> Leaf:
    """Describe a leaf. A C5.0 rule mentions no missing values, since those go down every branch."""
    [rule] = model.path_formatter.rules([node], with_missing=not model.ensemble.has_weighted_paths)
    prediction = model.node_prediction(node)
    probability = None
    if isinstance(prediction, str):
        probability = model.trees.value.item(node, model.classes.index(model.positive_class or prediction))
    return Leaf(node, rule, model.node_samples(node), prediction, probability)
