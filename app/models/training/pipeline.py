"""Carry out a plan: divide the rows, grow the model, and judge it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.arrays import BoolArray, FloatArray, IntArray
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.groups import merge_groups, take_groups
from app.engine.learners.forest.out_of_bag import score_out_of_bag
from app.engine.stats.duplicates import find_copies
from app.engine.stats.row_hashes import RowHashes, SeenRows, coincidence_probability, hash_rows
from app.engine.tree.memory_map import MappedColumns
from app.errors import Notice
from app.infra.memory import release_memory
from app.jobs.subtasks import SubtaskCoordinator
from app.models.dataset_reader import DatasetReader
from app.models.learners.base import MAX_CELLS_IN_MEMORY, Fitted
from app.models.metrics import measure, trace_curve
from app.models.model import Model
from app.models.planning.grouping import column_groups
from app.models.planning.holdout import TrainTestSplit, split_rows, take_rows
from app.models.planning.plan import Plan, find_known_groups, read_group_column
from app.models.planning.target import encode_target
from app.models.planning.weights import read_weights, row_weights
from app.models.reference_data import ReferenceData, ScoredRows
from app.models.results import Metrics, Size, TrainingResults
from app.models.training.cross_validation import cross_validate
from app.models.training.fitting import encode_training_rows, grow_model, with_competing_splits
from app.models.training.holdout_shift import (
    describe_features,
    holdout_shift_notices,
    measure_holdout_shift,
    sample_rows,
)
from app.models.training.importance import importance_notices, measure_importance
from app.models.training.leakage import find_leakage
from app.models.training.seen_rows import find_training_rows, recognise_rows
from app.models.unusual.fitting import fit_usual_inputs
from app.models.unusual.inputs import UsualInputs
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.encoder import Encoder

_SCORED_CELLS = 1 << 20


class Trained(NamedTuple):
    model: Model
    plan: Plan
    """With the parameters that training chose, and its notices."""
    findings: TrainingResults
    evidence: ReferenceData


class _Rows(NamedTuple):
    encoder: Encoder
    training: TrainingSet
    holdout: TrainingSet | None
    unencoded: pa.Table | None
    """The training rows, kept only for cross-validation."""
    row_weights: FloatArray
    """The training rows' weights, without class weights."""
    usual_inputs: UsualInputs
    unusual_in_training: BoolArray
    division: TrainTestSplit
    unusual_in_holdout: BoolArray | None = None
    overlap_notices: Sequence[Notice] = ()

    @property
    def population(self) -> TrainingSet:
        """The training rows, weighted as the population that they stand for."""
        return replace(self.training, weights=self.row_weights)


def train(
    plan: Plan,
    source: DatasetReader,
    holdout_source: DatasetReader | None,
    control: Control,
    subtasks: SubtaskCoordinator,
) -> Trained:
    rows = load_rows(plan, source, holdout_source, control)
    n_folds = plan.cross_validation.folds if plan.cross_validation else 0
    own_part = control.part(0, 1 / (1 + n_folds))
    model, fitted = grow_model(plan, rows.encoder, rows.training, own_part.part(0, 0.7), subtasks)
    _release_if_large(source)
    model = with_competing_splits(model, fitted, rows.training, own_part.part(0.7, 0.8))
    model = replace(model, stored_usual_inputs=rows.usual_inputs)
    evidence = _describe_rows(rows, model)
    metrics = _judge(model, fitted, rows, evidence, own_part.part(0.8, 0.9))
    importance = measure_importance(
        model, rows.population, fitted.in_bag, rows.holdout, plan.seed, own_part.part(0.9, 1)
    )
    if n_folds:
        metrics.cv, scored = cross_validate(
            plan,
            rows.unencoded,
            source.columns,
            rows.training.groups,
            n_folds,
            control.part(1 / (1 + n_folds), 1),
        )
        evidence.scores["cv"] = scored._replace(is_unusual=rows.unusual_in_training)

    findings = fitted.findings
    findings.metrics, findings.importance = metrics, importance
    findings.size, findings.prepared = _size(model), model.encoder.fitted_steps
    if rows.holdout:
        findings.likeness = measure_holdout_shift(evidence.distributions, rows.population, rows.holdout)
    # The plan could not see copies, so what the job found of the rows replaces what it said.
    planned = {(notice.code, notice.field): notice for notice in (*plan.notices, *rows.division.notices)}
    notices = [
        *planned.values(),
        *rows.overlap_notices,
        *find_leakage(model, rows.training, evidence.scores, importance),
        *fitted.notices,
        *_no_split_notices(plan, model),
        *importance_notices(importance),
        *holdout_shift_notices(findings.likeness, plan.target),
    ]
    plan = plan.model_copy(update={"params": fitted.params, "notices": notices})
    return Trained(model, plan, findings, evidence)


def load_rows(
    plan: Plan, source: DatasetReader, holdout_source: DatasetReader | None, control: Control
) -> _Rows:
    rows = _load_own_rows(plan, source, control)
    control.check()
    _release_if_large(source)
    if holdout_source:
        encoded = rows.encoder.encode_table(holdout_source.read_for(rows.encoder.features))
        target = plan.signature.read_target(holdout_source)
        weights = read_weights(plan.weight_column, holdout_source, ~np.isnan(target))
        is_known = find_known_groups(plan, source, holdout_source, rows.division.training)
        usable = ~np.isnan(target) & (weights > 0) & ~is_known
        if holdout_source.dataset_id != source.dataset_id:
            seen = _seen_rows(rows)
            recognised = recognise_rows(np.sort(seen.training), encoded, target, len(plan.classes))
            is_trained = find_training_rows(plan, seen, source, holdout_source, recognised, usable)
            rows = rows._replace(overlap_notices=_overlap_notices(int(is_trained.sum()), int(usable.sum())))
            usable &= ~is_trained
        if usable.any():
            groups = _group_holdout(plan, source, holdout_source, encoded, target)
            rows = _with_holdout(plan, rows, encoded, target, np.where(usable, weights, 0), groups, source)
        _release_if_large(source)
    return rows


def _group_holdout(
    plan: Plan, source: DatasetReader, holdout_source: DatasetReader, encoded: Encoded, target: FloatArray
) -> IntArray | None:
    """Returns the groups within a holdout that is a dataset of its own."""
    customers = read_group_column(plan, holdout_source)
    groups = None if customers is None else column_groups(customers)
    if not plan.group_copies:
        return groups
    order = np.argsort([-source.columns[name].distinct for name in plan.features], kind="stable")
    columns = [encoded.matrix[:, position] for position in order]
    return merge_groups(groups, find_copies(columns, target, bool(plan.classes), groups))


def _load_own_rows(plan: Plan, source: DatasetReader, control: Control) -> _Rows:
    table, held, division = _read_divided(plan, source)
    control.check()
    encoder, training = encode_training_rows(plan, table, source.columns, division.training_groups)
    control.check()
    unencoded, weights = table if plan.cross_validation else None, row_weights(plan.weight_column, table)
    usual, is_unusual = fit_usual_inputs(encoder, training, table)
    rows = _Rows(
        encoder,
        _spill_if_large(plan, training, source),
        None,
        unencoded,
        weights,
        usual,
        is_unusual,
        division,
    )
    if not held.num_rows:
        return rows
    del table, training  # the holdout's copies can then take their memory
    _release_if_large(source)
    target = encode_target(held[plan.target], plan.classes)
    weights = row_weights(plan.weight_column, held)
    return _with_holdout(
        plan, rows, encoder.encode_table(held), target, weights, division.holdout_groups, source
    )


def _read_divided(plan: Plan, source: DatasetReader) -> tuple[pa.Table, pa.Table, TrainTestSplit]:
    """The training rows and the holdout. A column goes once it is divided, or all would be held twice."""
    table = source.read([*plan.features, *plan.split_columns])
    division = split_rows(plan, table, source.columns, plan.features)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    del table
    _release_if_large(source)
    training, held = {}, {}
    for name in list(columns):
        column = columns.pop(name)
        training[name], held[name] = take_rows(column, division.training), take_rows(column, division.holdout)
    return pa.table(training), pa.table(held), division


def _release_if_large(source: DatasetReader) -> None:
    """Memory that is given back takes time to get again."""
    if source.n_rows * len(source.columns) > MAX_CELLS_IN_MEMORY:
        release_memory()


def _spill_if_large(plan: Plan, data: TrainingSet, source: DatasetReader) -> TrainingSet:
    """A forest grows from binned codes, and needs the values again only to be judged."""
    n_cells = max(data.n_rows, source.n_rows) * data.n_features
    if not plan.learner.fits_on_bins or n_cells <= MAX_CELLS_IN_MEMORY:
        return data
    return replace(data, columns=MappedColumns(data.columns))


def _with_holdout(
    plan: Plan,
    rows: _Rows,
    encoded: Encoded,
    target: FloatArray,
    weights: FloatArray,
    groups: IntArray | None,
    source: DatasetReader,
) -> _Rows:
    """The holdout is those of the encoded rows whose target is known and whose weight is above 0."""
    known = ~np.isnan(target) & (weights > 0)
    columns = [
        np.nan_to_num(values[known], nan=-1).astype(np.int32) if n_categories else values[known]
        for values, n_categories in zip(encoded.matrix.T, rows.training.n_categories, strict=True)
    ]
    holdout = replace(
        rows.training,
        columns=columns,
        target=target[known],
        weights=weights[known],
        groups=take_groups(groups, known),
    )
    return rows._replace(
        holdout=_spill_if_large(plan, holdout, source),
        unusual_in_holdout=rows.usual_inputs.mark_unusual(encoded)[known],
    )


def _describe_rows(rows: _Rows, model: Model) -> ReferenceData:
    training = rows.population
    distributions = describe_features(rows.encoder.names, training)
    return ReferenceData({}, distributions, _seen_rows(rows), model.predictor.predict(sample_rows(training)))


def _seen_rows(rows: _Rows) -> SeenRows:
    coincidence = coincidence_probability(chain(rows.training.columns, [rows.training.target]))
    return SeenRows(_fingerprints(rows.training), _fingerprints(rows.holdout), coincidence)


def _fingerprints(data: TrainingSet | None) -> RowHashes:
    return hash_rows(data.columns, data.target) if data else np.empty(0, np.uint64)


def _judge(model: Model, fitted: Fitted, rows: _Rows, evidence: ReferenceData, control: Control) -> Metrics:
    """Measure the holdout and the rows out of bag, and add their scores to `evidence`."""
    if rows.holdout:
        scored = _score(model, rows.holdout, control.part(0, 0.3))
        evidence.scores["holdout"] = scored._replace(is_unusual=rows.unusual_in_holdout)
    if fitted.in_bag is not None:
        out_of_bag = score_out_of_bag(model.predictor, rows.population, fitted.in_bag, control.part(0.3, 1))
        if out_of_bag.rows[-1]:
            scored = ScoredRows.of(rows.population, out_of_bag.predictions)
            evidence.scores["oob"] = scored._replace(is_unusual=rows.unusual_in_training).known()
            fitted.findings.oob_curve = trace_curve(out_of_bag, len(model.classes))
    return Metrics.model_validate({basis: measure(model, each) for basis, each in evidence.scores.items()})


def _score(model: Model, data: TrainingSet, control: Control) -> ScoredRows:
    """A part at a time, so that the rows are not held twice."""
    size = max(_SCORED_CELLS // data.n_features, 1)
    starts = range(0, data.n_rows or 1, size)
    scores = [
        model.predictor.predict(
            data.matrix(slice(start, start + size)),
            control.part(part / len(starts), (part + 1) / len(starts)),
        )
        for part, start in enumerate(starts)
    ]
    return ScoredRows.of(data, np.concatenate(scores))


def _size(model: Model) -> Size:
    trees = model.trees
    if not model.ensemble.is_rule_set:
        return Size(trees=trees.n_trees, nodes=trees.n_nodes, leaves=trees.n_leaves)
    n_rules = trees.n_trees - model.n_voters
    return Size(trees=model.n_voters, nodes=trees.n_nodes - trees.n_leaves, leaves=n_rules, rules=n_rules)


def _no_split_notices(plan: Plan, model: Model) -> list[Notice]:
    message = (
        "No split was worth keeping, so every row gets the same prediction. The features may tell "
        f"little about the target, or the rows may be too few. {plan.learner.how_to_get_splits}"
    )
    return [] if model.trees.n_children.any() else [Notice("no_split", None, message)]


def _overlap_notices(n_trained: int, n_rows: int) -> list[Notice]:
    message = (
        f"The model was trained on {n_trained:,} of the holdout's {n_rows:,} rows, or on their copies, so "
    )
    message += "they are not measured." if n_trained < n_rows else "it has no holdout metrics."
    return [Notice("holdout_overlaps_training", "holdout", message)] if n_trained else []
