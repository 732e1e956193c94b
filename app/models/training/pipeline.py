"""The training pipeline: fit the plan's model on the loaded rows, evaluate it, and store it.

A step either divides its own work among the job's threads, or runs in a pool beside other steps. One more
thread stores the files meanwhile, since it mostly waits for the storage.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.explain.scorecard import weigh_bins
from app.engine.learners.forest.out_of_bag import score_out_of_bag
from app.errors import Notice
from app.infra.scratch import scratch_path
from app.infra.storage import Storage
from app.jobs.subtasks import SubtaskCoordinator
from app.models.dataset_reader import DatasetReader
from app.models.file import write_model
from app.models.learners.base import FitResult
from app.models.metrics import compute_metrics, out_of_bag_curve
from app.models.model import Model
from app.models.planning.plan import Plan
from app.models.reference_data import EvaluationSet, ReferenceData, ScoredRows, save_reference_data
from app.models.results import Metrics, Size, TrainingResults
from app.models.training.cross_validation import cross_validate
from app.models.training.fitting import fit_model, with_competing_splits
from app.models.training.holdout_shift import (
    describe_features,
    holdout_shift_notices,
    measure_holdout_shift,
    sample_rows,
)
from app.models.training.importance import importance_notices, measure_importance
from app.models.training.leakage import find_leakage
from app.models.training.loading import LoadedRows, hash_seen_rows, load_rows, release_memory_if_large

_CELLS_PER_CHUNK = 1 << 20


def train(
    plan: Plan,
    dataset: DatasetReader,
    holdout_dataset: DatasetReader | None,
    storage: Storage,
    key: str,
    control: Control,
    subtasks: SubtaskCoordinator,
) -> tuple[Plan, TrainingResults]:
    """Carry out a plan, and store the model at `key`, with its reference data beside it.

    The returned plan has the parameters that training chose, and all its notices.
    """
    rows = load_rows(plan, dataset, holdout_dataset, control)
    n_folds = plan.cross_validation.folds if plan.cross_validation else 0
    main_fit, folds = control.part(0, 1 / (1 + n_folds)), control.part(1 / (1 + n_folds), 1)
    model, fitted = fit_model(plan, rows.encoder, rows.training, main_fit.part(0, 0.7), subtasks)
    release_memory_if_large(dataset)
    model = with_competing_splits(plan, model, fitted, rows.training, main_fit.part(0.7, 0.8))
    model, results = replace(model, stored_usual_inputs=rows.usual_inputs), fitted.results

    with ThreadPoolExecutor(1) as storing:
        checksum = storing.submit(_save_model, storage, key, model)
        reference = _reference_data(model, rows, main_fit.part(0.8, 0.8))
        scores = _score_unseen_rows(model, fitted, rows, main_fit.part(0.8, 0.9))
        reference.scores.update(scores)
        fold_metrics = None
        if n_folds:
            fold_metrics, scored = cross_validate(
                plan, rows.unencoded, dataset.columns, rows.training.groups, n_folds, folds
            )
            reference.scores["cv"] = rows.locate(scored)
        saved = storing.submit(save_reference_data, storage, key, reference)

        results.importance = importance = measure_importance(
            model, rows.population, fitted.in_bag, rows.holdout, plan.seed, main_fit.part(0.9, 1)
        )
        if rows.holdout:
            results.likeness = measure_holdout_shift(
                reference.distributions, rows.population, rows.holdout, main_fit.part(1, 1)
            )
        with ThreadPoolExecutor(control.threads) as pool:
            leakage = pool.submit(find_leakage, model, rows.training, reference.scores, importance)
            metrics = {
                basis: pool.submit(compute_metrics, model, scores[basis]) for basis in reversed(scores)
            }
    results.checksum = checksum.result()
    saved.result()
    results.metrics = Metrics.model_validate({basis: each.result() for basis, each in metrics.items()})
    results.metrics.cv = fold_metrics
    results.size, results.prepared = model_size(model), model.encoder.fitted_steps
    notices = [
        *_row_notices(plan, rows),
        *leakage.result(),
        *fitted.notices,
        *_no_split_notices(plan, model),
        *importance_notices(importance),
        *holdout_shift_notices(results.likeness, plan.target),
    ]
    return plan.model_copy(update={"params": fitted.params, "notices": notices}), results


def _save_model(storage: Storage, key: str, model: Model) -> str:
    """Store the model's file, and return its checksum."""
    with scratch_path() as path:
        checksum = write_model(model, path)
        storage.put(key, path)
    return checksum


def _reference_data(model: Model, rows: LoadedRows, control: Control) -> ReferenceData:
    """Return the model's reference data, as yet without any out-of-sample scores."""
    training = rows.population
    distributions = describe_features(rows.encoder.names, training, control)
    with ThreadPoolExecutor(control.threads) as pool:
        scores = pool.submit(lambda: model.predictor.predict(sample_rows(training)))
        seen = pool.submit(hash_seen_rows, rows)
        scorecard_weights = pool.submit(weigh_bins, model.ensemble, training)
    return ReferenceData({}, distributions, seen.result(), scores.result(), scorecard_weights.result())


def _score_unseen_rows(
    model: Model, fitted: FitResult, rows: LoadedRows, control: Control
) -> dict[EvaluationSet, ScoredRows]:
    """Return the holdout's, out-of-bag and validation scores, and add the error curve to the results."""
    scores: dict[EvaluationSet, ScoredRows] = {}
    if rows.holdout:
        scores["holdout"] = rows.locate(_score(model, rows.holdout, control.part(0, 0.3)), in_holdout=True)
    if fitted.in_bag is not None:
        out_of_bag = score_out_of_bag(model.predictor, rows.population, fitted.in_bag, control.part(0.3, 1))
        if out_of_bag.rows[-1]:
            scores["oob"] = rows.locate(ScoredRows.of(rows.population, out_of_bag.predictions)).known()
            fitted.results.oob_curve = out_of_bag_curve(out_of_bag, len(model.classes))
    if fitted.validation_scores is not None:
        scored = ScoredRows.of(rows.population, fitted.validation_scores)
        scores["validation"] = scored._replace(is_unusual=rows.unusual_in_training).known()
    return scores


def _score(model: Model, data: TrainingSet, control: Control) -> ScoredRows:
    """Score the rows in chunks, so that they are not held in memory twice."""
    size = max(_CELLS_PER_CHUNK // data.n_features, 1)
    starts = range(0, data.n_rows or 1, size)
    scores = []
    for done, start in enumerate(starts):
        part = control.part(done / len(starts), (done + 1) / len(starts))
        scores.append(model.predictor.predict(data.matrix(slice(start, start + size)), part))
    return ScoredRows.of(data, np.concatenate(scores))


def model_size(model: Model) -> Size:
    """Return the numbers of trees, nodes and leaves or, for a rule set, of trials, conditions and rules."""
    trees = model.trees
    if not model.ensemble.is_rule_set:
        return Size(trees=trees.n_trees, nodes=trees.n_nodes, leaves=trees.n_leaves)
    n_rules = trees.n_trees - model.n_estimators
    return Size(trees=model.n_estimators, nodes=trees.n_nodes - trees.n_leaves, leaves=n_rules, rules=n_rules)


def _row_notices(plan: Plan, rows: LoadedRows) -> list[Notice]:
    """Return the plan's notices, updated by those from loading: planning could not look for copies."""
    latest = {(notice.code, notice.field): notice for notice in (*plan.notices, *rows.split.notices)}
    return [*latest.values(), *rows.overlap_notices]


def _no_split_notices(plan: Plan, model: Model) -> list[Notice]:
    message = (
        "No split was worth keeping, so every row gets the same prediction. The features may tell "
        f"little about the target, or the rows may be too few. {plan.learner.how_to_get_splits}"
    )
    return [] if model.trees.n_children.any() else [Notice("no_split", None, message)]
