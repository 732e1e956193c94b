"""The checks of an export's parts: that each has the right types and sizes, and that they fit each other."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import TypeAdapter

from app.engine.stats.drift.baseline import Baseline
from app.engine.stats.drift.distribution import Distribution
from app.engine.tree.competing_splits import SplitComparison
from app.engine.tree.ensemble import Aggregation, Link
from app.engine.tree.validation import require, validate_ensemble, validate_trees
from app.models.algorithms import Algorithm
from app.models.importing.schemas import ImportPlan
from app.models.importing.source import check_counts, check_memory
from app.models.model import Model, count_categories
from app.models.planning.plan import Plan
from app.models.reference_data import ReferenceData, ScoredRows
from app.models.results import TrainingResults
from app.models.unusual.inputs import UsualInputs
from app.settings import Settings
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import Draw, Fill, PreparedFeature, Recode, raw_feature

_USUAL_INPUTS, _DISTRIBUTIONS = TypeAdapter(UsualInputs), TypeAdapter(dict[str, Distribution])


def check_model(model: Model, settings: Settings) -> Model:
    """Return a model that was read from an untrusted file, once it is known to be safe to serve."""
    ensemble, classes, features = model.ensemble, model.classes, model.encoder.features
    kinds = (model.algorithm, Algorithm), (ensemble.aggregation, Aggregation), (ensemble.link, Link)
    require(all(value in get_args(known) for value, known in kinds), "Its kind of model is unknown.")
    require(ensemble.is_additive or ensemble.link == "identity", "Only a sum has a link.")
    are_labels = isinstance(classes, list) and all(isinstance(name, str) for name in classes)
    require(are_labels and len(set(classes)) == len(classes) != 1, "Its classes are not distinct labels.")
    require(model.positive_class in (None, *classes), "Its positive class is not a class.")
    if model.costs is not None:
        require(
            model.costs.shape == (len(classes),) * 2 and np.isfinite(model.costs).all(),
            "Its costs are wrong.",
        )
    # A rule set has a tree for each rule, which no setting limits.
    check_counts(
        settings, len(features), max(len(classes), 1), 1 if ensemble.is_rule_set else model.trees.n_trees
    )
    require(len(set(model.encoder.names)) == len(features), "Two features have the same name.")
    for feature in features:
        _check_feature(feature)

    n_categories, trees = count_categories(model.encoder), model.trees
    validate_ensemble(ensemble, n_categories, len(classes))
    check_memory(settings, trees.n_nodes, trees.value.shape[1], len(trees.branches))
    if model.competing_splits is not None:
        _check_competing_splits(model.competing_splits, model)
    usual = _USUAL_INPUTS.validate_json(orjson.dumps(model.stored_usual_inputs))
    require(len(usual.features) == len(features), "Its usual inputs do not fit its features.")
    checked = replace(model, stored_usual_inputs=usual)
    checked.warm_up()
    checked.predictor.predict(checked.encoder.encode_rows([dict.fromkeys(checked.encoder.names)]).matrix)
    return checked


def _check_feature(feature: Feature) -> None:
    raw = raw_feature(feature)
    for each in (feature, raw):
        is_range = each.min is not None and each.max is not None and each.min <= each.max
        has_no_range = each.min is None and each.max is None
        fits_kind = (
            has_no_range if each.kind == "categorical" else not each.categories and (is_range or has_no_range)
        )
        require(
            fits_kind and (each.name, each.kind) == (raw.name, feature.kind), "A feature is not of its kind."
        )
        require(len(set(each.categories)) == len(each.categories), "A feature has a category twice.")
    n_codes = len(raw.categories) + 1  # the last stands for an unseen category
    for step in feature.operations if isinstance(feature, PreparedFeature) else ():
        values: tuple[float, ...] = ()
        if isinstance(step, Recode):
            require(raw.kind == "categorical" and len(step.new_codes) == n_codes, "A step lacks a category.")
            values = step.new_codes
        elif isinstance(step, Draw):
            require(len(step.choices) == len(step.counts) and min(step.counts) > 0, "A random fill is wrong.")
            values = step.choices
        elif isinstance(step, Fill):
            values = (step.filler,)
        if raw.kind == "categorical":
            require(np.isin(values, np.arange(n_codes)), "A step gives a category that does not exist.")


def _check_competing_splits(splits: SplitComparison, model: Model) -> None:
    (nodes, stumps), n_nodes = splits.competitors, model.trees.n_nodes
    validate_trees(stumps, count_categories(model.encoder), model.trees.value.shape[1])
    require(stumps.n_children[stumps.roots] > 0, "A competing split has no branches.")
    _require_array(nodes, np.int32, stumps.n_trees)
    require(np.diff([0, *nodes, n_nodes - 1]) >= 0, "A competing split has no node.")
    has_ratios = splits.ratios.size > 0
    _require_array(splits.ratios, np.float64, n_nodes * has_ratios)
    _require_array(splits.competitor_ratios, np.float64, len(nodes) * has_ratios)


def check_details(model: Model, plan: Plan | ImportPlan, results: TrainingResults) -> None:
    """Check that the plan and the results are those of this model."""
    names = model.encoder.names
    is_same = (plan.features, plan.classes, plan.positive_class) == (
        names,
        model.classes,
        model.positive_class,
    )
    require(is_same, "Its details are not those of its model.")
    weights = plan.signature.class_weight
    if weights is not None:
        require(
            weights.keys() == set(model.classes) and min(weights.values()) > 0, "Its class weights are wrong."
        )
    importance, likeness = results.importance, results.likeness
    require(
        importance is not None and results.size is not None and results.metrics is not None,
        "It lacks results.",
    )
    by_feature = [
        importance and importance.impurity,
        importance and importance.permutation,
        likeness and likeness.features,
    ]
    require(
        all(each is None or set(each) == set(names) for each in by_feature), "Its results lack a feature."
    )


def check_reference_data(reference: ReferenceData, model: Model) -> ReferenceData:
    """Return the reference data, once it is known to fit the model."""
    width = max(len(model.classes), 1)
    for scored in reference.scores.values():
        _check_scored(scored, len(model.classes))
    _require_array(reference.training_scores, np.float64, len(reference.training_scores), width)
    training, holdout, coincidence = reference.seen
    for hashes in (training, holdout):
        _require_array(hashes, np.uint64, len(hashes))
    require(
        len(training) and len(reference.training_scores) and coincidence >= 0, "It has no reference rows."
    )
    distributions = _DISTRIBUTIONS.validate_json(orjson.dumps(reference.distributions))
    require(list(distributions) == model.encoder.names, "Its distributions are not those of its features.")
    for distribution, feature in zip(distributions.values(), model.encoder.features, strict=True):
        _check_distribution(distribution, len(feature.categories))
    # The positions point into a dataset that stayed on the other server.
    scores = {basis: each._replace(positions=None) for basis, each in reference.scores.items()}
    return reference._replace(scores=scores, distributions=distributions)


def _check_scored(scored: ScoredRows, n_classes: int) -> None:
    n_rows = len(scored.target)
    require(n_rows, "It has an empty set of scores.")
    _require_array(scored.target, np.float64, n_rows)
    _require_array(scored.scores, np.float64, n_rows, max(n_classes, 1))
    if n_classes:
        require(np.isin(scored.target, np.arange(n_classes)), "A reference row's class does not exist.")
        require(np.abs(scored.scores - 0.5) < 0.5 + 1e-9, "A reference row's probability is out of range.")
    if scored.weights is not None:
        _require_array(scored.weights, np.float64, n_rows)
        require(scored.weights > 0, "A reference row has no weight.")
    if scored.groups is not None:
        _require_array(scored.groups, np.int32, n_rows)
        require((scored.groups >= 0) & (scored.groups < 2**26), "A reference row's group is out of range.")
    if scored.is_unusual is not None:
        _require_array(scored.is_unusual, np.bool_, n_rows)


def _check_distribution(distribution: Distribution, n_categories: int) -> None:
    message, baseline = "A distribution does not fit its feature.", distribution.baseline
    all_bins: list[Distribution | Baseline] = [distribution, baseline or distribution]
    for bins in all_bins:
        require((bins.categories is None) == (n_categories == 0), message)
        require(all(0 <= code < n_categories for code in bins.categories or ()), message)
        require(bins.edges == sorted(bins.edges), message)
    counts = distribution.counts
    require(len(counts) == len(distribution.count(np.empty(0))) and min(counts) >= 0 < sum(counts), message)
    if baseline:
        lists = baseline.shares, baseline.sizes, baseline.singletons, baseline.filled
        require(
            all(each is None or (len(each) == baseline.n_bins and min(each) >= 0) for each in lists), message
        )


def _require_array(array: NDArray[Any], dtype: type, *shape: int) -> None:
    is_right = array.dtype == dtype and array.shape == shape and np.isfinite(array).all()
    require(is_right, "An array has the wrong type or size, or a value that is not finite.")
