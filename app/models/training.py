"""Carry out a plan: encode the training rows, grow the trees, and measure the model."""

import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.distribution import describe
from app.engine.fingerprints import fingerprint
from app.engine.jit import Floats
from app.engine.out_of_bag import score_out_of_bag
from app.engine.trees import Trees
from app.errors import Notice
from app.models import learners
from app.models.evidence import Basis, Evidence, Scored
from app.models.leakage import leakage_notices
from app.models.measuring import measure, trace_curve
from app.models.model import Model, count_categories
from app.models.plan import Plan, read_holdout_target
from app.models.report import Findings, Importance, Metrics, Size
from app.models.rows import divide_rows, row_weights, take_rows
from app.models.source import Source
from app.models.target import encode_target
from app.tabular.encoder import Encoder
from app.tabular.profile import ColumnProfile
from app.tabular.table import MILLISECONDS_A_DAY


class Trained(NamedTuple):
    model: Model
    plan: Plan
    """With the parameters that training chose, and its notices."""
    findings: Findings
    evidence: Evidence


class _Holdout(NamedTuple):
    matrix: Floats
    target: Floats


def train(plan: Plan, source: Source, holdout_source: Source | None, control: Control) -> Trained:
    encoder, data, holdout = _load(plan, source, holdout_source)
    started = time.perf_counter()
    fitted = learners.fit(data, plan.params, plan.seed, control.part(0, 0.9))
    findings = fitted.findings
    findings.fit_seconds = round(time.perf_counter() - started, 4)

    _round_date_thresholds(fitted.trees, encoder, data)
    model = Model(
        plan.algorithm, encoder, fitted.trees, plan.classes, data.costs, fitted.majority, plan.positive_class
    )
    findings.size = Size(trees=model.trees.n_trees, nodes=model.trees.n_nodes, leaves=model.trees.n_leaves)
    findings.importance = _importance(model)
    findings.metrics = Metrics(holdout=None, oob=None)
    scored: dict[Basis, Scored] = {}
    if fitted.in_bag is not None:
        out_of_bag = score_out_of_bag(model.predictor, data, fitted.in_bag, control.part(0.9, 0.97))
        scored["oob"] = Scored(data.target, out_of_bag.predictions).known()
        findings.metrics.oob = measure(model, data.target, out_of_bag.predictions)
        findings.oob_curve = trace_curve(out_of_bag, data.n_classes) if findings.metrics.oob else None
    if holdout is not None:
        scores = model.predictor.predict(holdout.matrix, control.part(0.97, 1))
        scored["holdout"] = Scored(holdout.target, scores).known()
        findings.metrics.holdout = measure(model, holdout.target, scores)
    notices = plan.notices + leakage_notices(data, encoder.names) + _no_split_notice(model.trees)
    features = zip(encoder.names, data.columns, data.n_categories, strict=True)
    evidence = Evidence(
        {basis: rows for basis, rows in scored.items() if len(rows.target)},
        {name: describe(column, n_categories > 0) for name, column, n_categories in features},
        fingerprint([*data.columns, data.target], data.n_rows),
    )
    return Trained(
        model, plan.model_copy(update={"params": fitted.params, "notices": notices}), findings, evidence
    )


def encode_training_rows(
    plan: Plan, table: pa.Table, columns: dict[str, ColumnProfile]
) -> tuple[Encoder, TrainingSet]:
    """The encoder learns from these rows alone."""
    encoder = Encoder.fit(table, [columns[name] for name in plan.features])
    target, weights = encode_target(table[plan.target], plan.classes).copy(), row_weights(plan, table)
    if plan.class_weight:
        weights *= np.array([plan.class_weight[name] for name in plan.classes])[target.astype(np.intp)]
    features = encoder.training_columns(table)
    data = TrainingSet(
        features, count_categories(encoder), target, len(plan.classes), weights, _costs(plan), plan.directions
    )
    return encoder, data


def _load(
    plan: Plan, source: Source, holdout_source: Source | None
) -> tuple[Encoder, TrainingSet, _Holdout | None]:
    """The holdout is encoded first, so that a value which can't be read fails the job before it trains."""
    table = source.read([*plan.features, *plan.deciding_columns])
    division = divide_rows(plan, table, source.columns)
    encoder, data = encode_training_rows(plan, take_rows(table, division.training), source.columns)
    if holdout_source:
        rows = holdout_source.read_for(encoder.features)
        target = read_holdout_target(plan, source, holdout_source)
    elif division.holdout.any():
        rows = take_rows(table, division.holdout)
        target = encode_target(rows[plan.target], plan.classes)
    else:
        return encoder, data, None
    return encoder, data, _Holdout(encoder.encode_table(rows).matrix, target)


def _costs(plan: Plan) -> Floats | None:
    if plan.costs is None:
        return None
    return np.array(
        [[plan.costs[actual][predicted] for predicted in plan.classes] for actual in plan.classes]
    )


def _round_date_thresholds(trees: Trees, encoder: Encoder, data: TrainingSet) -> None:
    """Move each up to a whole day or millisecond, which prints exactly. No training row changes sides."""
    for position, feature in enumerate(encoder.features):
        if feature.kind == "date":
            ticks_a_day = MILLISECONDS_A_DAY if np.any(data.columns[position] % 1 > 0) else 1
            splits = trees.feature == position
            trees.threshold[splits] = (
                np.ceil(np.round(trees.threshold[splits] * ticks_a_day, 1)) / ticks_a_day
            )


def _importance(model: Model) -> Importance:
    names = model.encoder.names
    shares = zip(names, model.trees.importance(len(names)).tolist(), strict=True)
    return Importance(impurity=dict(sorted(shares, key=lambda entry: -entry[1])))


def _no_split_notice(trees: Trees) -> list[Notice]:
    if trees.n_nodes > trees.n_trees:
        return []
    message = (
        "No split was worth keeping, so every row gets the same prediction. The features may tell little "
        "about the target, or the rows may be too few for `params` such as `min_samples_split` or `cp`."
    )
    return [Notice("no_split", None, message)]
