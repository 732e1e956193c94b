"""The two steps that learn from the training rows: fitting the encoder, and fitting the learner.

Cross-validation repeats both for each fold.
"""

import math
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa

from app.engine.arrays import FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.inference.layout import pack_trees
from app.engine.inference.predictor import row_blocks
from app.engine.inference.traversal import find_leaves
from app.engine.tree.concatenation import slice_trees
from app.engine.tree.nodes import Trees, sum_subtrees
from app.jobs.subtasks import SubtaskCoordinator
from app.models.learners.base import FitContext, FitResult
from app.models.model import Model, count_categories
from app.models.planning.category_order import find_ranks, with_category_splits, with_ranks
from app.models.planning.plan import Plan
from app.models.planning.weights import row_weights
from app.tabular.encoding.encoder import Encoder
from app.tabular.profile import ColumnProfile
from app.tabular.table import MILLISECONDS_PER_DAY


def encode_training_rows(
    plan: Plan, table: pa.Table, columns: dict[str, ColumnProfile], groups: IntArray | None = None
) -> tuple[Encoder, TrainingSet]:
    """Fit an encoder on these rows alone, and return it with the encoded rows."""
    profiles = [columns[name] for name in plan.features]
    weights = row_weights(plan.weight_column, table)
    encoder = Encoder.fit(
        table,
        profiles,
        plan.prepare,
        plan.seed,
        # If random fills depended on a monotone feature, raising it could move the prediction either way.
        excluded_from_row_hash=plan.monotone or (),
        weights=weights if plan.weight_column else None,
    )
    target = plan.encode_target(table).copy()
    if plan.class_weight:
        weights *= np.array([plan.class_weight[name] for name in plan.classes])[target.astype(np.intp)]
    features = encoder.training_columns(table)
    data = TrainingSet(
        features,
        count_categories(encoder),
        target,
        len(plan.classes),
        weights,
        _cost_matrix(plan),
        plan.monotone_signs,
        groups,
    )
    return encoder, data


def fit_model(
    plan: Plan,
    encoder: Encoder,
    data: TrainingSet,
    control: Control,
    subtasks: SubtaskCoordinator | None = None,
) -> tuple[Model, FitResult]:
    """Fit the plan's learner, and return the model with all else that the learner found."""
    started = time.perf_counter()
    ranks = find_ranks(plan.category_order, encoder)
    fitted = plan.learner.fit(
        with_ranks(data, ranks), FitContext(encoder.names, plan.seed, control, subtasks, plan.max_trees)
    )
    trees = with_category_splits(fitted.ensemble.trees, ranks)
    fitted = fitted._replace(ensemble=fitted.ensemble._replace(trees=trees))
    fitted.results.fit_seconds = round(time.perf_counter() - started, 4)
    _round_date_thresholds(fitted.ensemble.trees, encoder, data)
    ensemble = fitted.ensemble
    if ensemble.is_additive and plan.class_weight:
        ensemble = ensemble._replace(trees=_with_class_counts(ensemble.trees, data, control))
    model = Model(plan.algorithm, encoder, ensemble, plan.classes, data.costs, plan.positive_class)
    return model, fitted


def with_competing_splits(
    plan: Plan, model: Model, fitted: FitResult, data: TrainingSet, control: Control
) -> Model:
    """Return the model with the competing splits of its nodes, if it is a single tree."""
    if fitted.find_competing_splits is None:
        return model
    splits = fitted.find_competing_splits(control)
    stumps = with_category_splits(splits.competitors.stumps, find_ranks(plan.category_order, model.encoder))
    _round_date_thresholds(stumps, model.encoder, data)
    competitors = splits.competitors._replace(stumps=stumps)
    return replace(model, competing_splits=splits._replace(competitors=competitors))


def _with_class_counts(trees: Trees, data: TrainingSet, control: Control) -> Trees:
    """Return a sum's trees with each node's weight by class, so that reasons can undo class weights."""

    def count_in_leaves(numbers: range) -> FloatArray:
        part = slice_trees(trees, numbers.start, numbers.stop)
        layout, counts = pack_trees(part, data.n_categories), np.zeros((data.n_classes, part.n_nodes))
        for rows in row_blocks(data.n_rows, data.n_features):
            control.check()
            cells = find_leaves(layout, data.matrix(rows)) + data.target[rows].astype(np.intp) * part.n_nodes
            np.add.at(counts.ravel(), cells.ravel(), np.tile(data.weights[rows], part.n_trees))
        return counts.T

    size = math.ceil(trees.n_trees / control.threads)
    shares = [range(trees.n_trees)[start : start + size] for start in range(0, trees.n_trees, size)]
    counts = np.concatenate(list(control.part(1, 1).map(count_in_leaves, shares)))
    return trees._replace(counts=sum_subtrees(trees, counts))


def _cost_matrix(plan: Plan) -> FloatArray | None:
    if plan.costs is None:
        return None
    return np.array(
        [[plan.costs[actual][predicted] for predicted in plan.classes] for actual in plan.classes]
    )


def _round_date_thresholds(trees: Trees, encoder: Encoder, data: TrainingSet) -> None:
    """Round each date threshold up to a whole day or millisecond, so that it prints exactly.

    No training row changes sides.
    """
    for position, feature in enumerate(encoder.features):
        if feature.kind == "date":
            ticks_per_day = MILLISECONDS_PER_DAY if np.any(data.columns[position] % 1 > 0) else 1
            splits = trees.feature == position
            trees.threshold[splits] = (
                np.ceil(np.round(trees.threshold[splits] * ticks_per_day, 1)) / ticks_per_day
            )
