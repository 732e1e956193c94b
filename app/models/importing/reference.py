"""The measurement of an imported model on reference data, which stands in for training rows and holdout."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from app.engine.arrays import BoolArray, FloatArray
from app.engine.control import Control
from app.engine.data import TrainingSet
from app.engine.explain.scorecard import weigh_bins
from app.engine.stats import metrics
from app.engine.stats.row_hashes import SeenRows, coincidence_probability, hash_rows
from app.errors import InvalidInput, Notice, TooLarge
from app.infra.memory import memory_capacity
from app.models.dataset_reader import DatasetReader
from app.models.importing.features import with_known_codes
from app.models.importing.schemas import ImportPlan
from app.models.metrics import compute_metrics
from app.models.model import Model, count_categories
from app.models.planning.row_filter import left_out_notices
from app.models.planning.weights import read_weights
from app.models.reference_data import MAY_BE_TRAINING_DATA, MISCALIBRATED, ReferenceData, ScoredRows
from app.models.results import Metrics, TrainingResults
from app.models.training.holdout_shift import describe_features, sample_rows
from app.models.training.importance import measure_importance
from app.models.training.leakage import find_leakage
from app.models.training.pipeline import model_size
from app.models.training.seen_rows import group_copies
from app.models.unusual.fitting import fit_usual_inputs
from app.models.unusual.inputs import UsualInputs
from app.settings import PREFIX, Settings
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.encoder import Encoder
from app.tabular.encoding.feature import Feature
from app.tabular.table import column_labels
from app.tabular.values.labels import quoted

_MIN_ROWS = 20
_BYTES_PER_CELL = 40
# From the first share on, unknown categories are usual. Past the second, the column has other names for them.
_USUAL_UNSEEN_SHARE, _MAX_UNSEEN_SHARE = 0.005, 0.5
# A difference of this many standard errors is no chance.
_MAX_ERRORS = 4
_MAX_ODDS_RATIO = 1.5


class MeasuredModel(NamedTuple):
    """A model with the ranges and usual inputs of its reference data, and all that was measured on that."""

    model: Model
    results: TrainingResults
    reference: ReferenceData
    notices: list[Notice]


def check_reference(model: Model, plan: ImportPlan, dataset: DatasetReader) -> None:
    """Raise a 422 unless the dataset has the model's features, and enough rows with a usable target."""
    dataset.check_scorable(model.encoder.features, "options.dataset_id")
    _read_outcomes(plan, dataset)


def _read_outcomes(plan: ImportPlan, dataset: DatasetReader) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return each row's target and weight, and whether it has both."""
    target = plan.signature.read_target(dataset)
    known = ~np.isnan(target)
    if plan.classes and len(np.unique(target[known])) < 2:
        found = column_labels(dataset.read([str(plan.target)])[0])[0]
        raise InvalidInput.at(
            "options.classes",
            f"The model's classes are {quoted(plan.classes[:5])}, but {quoted(plan.target)} holds "
            f"{quoted(found[:5])}. Name them in `classes`, in the source's order, "
            f"and give rows of at least two.",
        )
    weights = read_weights(plan.weight_column, dataset, known, "options.dataset_id")
    usable = known & (weights > 0)
    if (n_usable := np.count_nonzero(usable)) < _MIN_ROWS:
        message = f"Reference data needs {_MIN_ROWS} rows with a known target, and this has {n_usable}."
        raise InvalidInput.at("options.dataset_id", message)
    return target, weights, usable


def describe_alone(model: Model) -> TrainingResults:
    """Return what can be reported of a model from its trees alone."""
    importance = measure_importance(model, None, None, None, 0, Control(threads=1))
    return TrainingResults(size=model_size(model), importance=importance, metrics=Metrics())


def measure(
    model: Model, plan: ImportPlan, dataset: DatasetReader, settings: Settings, control: Control
) -> MeasuredModel:
    """Score the reference data, and learn from it all that training learns from its rows."""
    _refuse_if_too_large(model, dataset, settings)
    target, weights, usable = _read_outcomes(plan, dataset)
    table = dataset.read_for(model.encoder.features).filter(usable)
    encoded = _encode(model.encoder, table)
    columns = [
        np.nan_to_num(values, nan=-1).astype(np.int32) if feature.categories else values.copy()
        for feature, values in zip(encoded.features, encoded.matrix.T, strict=True)
    ]
    rows = TrainingSet(
        columns,
        count_categories(model.encoder),
        target[usable],
        len(model.classes),
        weights[usable],
        groups=group_copies([plan], dataset, usable),
    )
    notices = _left_out_notices(plan, dataset, target)
    notices += _unseen_category_notices(encoded)
    scored = ScoredRows.of(rows, model.predictor.predict(encoded.matrix, control.part(0, 0.3)))
    _refuse_misnamed_classes(model.classes, scored)
    importance = measure_importance(model, rows, None, rows, 0, control.part(0.3, 1))

    encoder = Encoder(map(_with_range, encoded.features, encoded.matrix.T))
    usual, is_unusual = _fit_usual_inputs(encoder, rows, table, encoded)
    coincidence = coincidence_probability([*columns, rows.target])
    reference = ReferenceData(
        {"holdout": scored._replace(is_unusual=is_unusual, positions=np.flatnonzero(usable))},
        describe_features(encoder.names, rows, control.part(1, 1)),
        SeenRows(hash_rows(columns, rows.target), np.empty(0, np.uint64), coincidence),
        model.predictor.predict(sample_rows(rows)),
        weigh_bins(model.ensemble, rows),
    )
    results = TrainingResults(
        size=model_size(model), importance=importance, metrics=Metrics(holdout=compute_metrics(model, scored))
    )
    notices += [
        _overlap_notice(model, dataset.n_rows),
        *_shift_notices(model, scored),
        *find_leakage(model, rows, reference.scores, importance),
    ]
    return MeasuredModel(
        replace(model, encoder=encoder, stored_usual_inputs=usual), results, reference, notices
    )


def _refuse_if_too_large(model: Model, dataset: DatasetReader, settings: Settings) -> None:
    n_cells = dataset.n_rows * (len(model.encoder.features) + len(model.classes) + 1)
    if n_cells * _BYTES_PER_CELL > (settings.max_job_memory or memory_capacity()):
        raise TooLarge(
            "The reference data would not fit in memory. Use a sample of its rows, or give the workers more "
            f"memory and set {PREFIX}MAX_JOB_MEMORY to match."
        )


def _encode(encoder: Encoder, table: pa.Table) -> Encoded:
    """Encode the rows, for features that have learned from them the codes that their splits leave out."""
    encoded = encoder.encode_table(table)
    if not encoded.originals:
        return encoded
    others = [set(filter(None, encoded.flags.get(at, {}).values())) for at in range(len(encoder.features))]
    return Encoder(map(with_known_codes, encoder.features, others)).encode_table(table)


def _left_out_notices(plan: ImportPlan, dataset: DatasetReader, target: FloatArray) -> list[Notice]:
    is_unknown, notices = np.isnan(target), list[Notice]()
    if plan.row_filter:
        kept, notices = plan.row_filter.select_from(dataset)
        is_unknown &= kept
    why = "the target is not one that the model predicts"
    return notices + left_out_notices("unknown_target", str(plan.target), int(is_unknown.sum()), why)


def _with_range(feature: Feature, values: FloatArray) -> Feature:
    if feature.categories or np.isnan(values).all():
        return feature
    return replace(feature, min=float(np.nanmin(values)), max=float(np.nanmax(values)))


def _fit_usual_inputs(
    encoder: Encoder, rows: TrainingSet, table: pa.Table, encoded: Encoded
) -> tuple[UsualInputs, BoolArray]:
    """Return `fit_usual_inputs` for rows that, unlike training rows, may hold unknown categories."""
    columns = list(rows.columns)
    for position, flagged in encoded.flags.items():  # they must not make a missing value look usual
        columns[position] = columns[position].copy()
        columns[position][list(flagged)] = rows.n_categories[position]
    usual, is_unusual = fit_usual_inputs(encoder, replace(rows, columns=columns), table)
    features = list(usual.features)
    for position, flagged in encoded.flags.items():
        if len(flagged) > _USUAL_UNSEEN_SHARE * rows.n_rows:
            features[position] = replace(features[position], may_be_new=True)
        elif not features[position].may_be_new:
            is_unusual[list(flagged)] = True
    return replace(usual, features=features), is_unusual


def _unseen_category_notices(encoded: Encoded) -> list[Notice]:
    """Return a notice for each feature with unknown categories, or raise a 422 if most of its values are."""
    notices, n_rows = [], len(encoded.matrix)
    for position, flagged in encoded.flags.items():
        feature, values = encoded.features[position], encoded.matrix[:, position]
        unseen = list(flagged.values())
        message = (
            f"In {len(unseen):,} of the {n_rows:,} reference rows, "
            f"{quoted(feature.name)} has a category that the "
            f"model does not know, such as {quoted(unseen[0])}. "
            f"It knows {quoted(list(feature.categories[:5]))}."
        )
        if len(unseen) > _MAX_UNSEEN_SHARE * (len(unseen) + np.count_nonzero(~np.isnan(values))):
            raise InvalidInput.at("options.categories", f"{message} Name its categories in `categories`.")
        notices.append(Notice("unseen_category", feature.name, f"{message} Others are scored as missing."))
    return notices


def _refuse_misnamed_classes(classes: list[str], scored: ScoredRows) -> None:
    """Raise a 422 if a class's own rows get clearly lower probabilities of it than the other rows do."""
    n_rows = len(scored.target)
    for position, name in enumerate(classes):
        is_own = scored.target == position
        if not 0 < (n_own := int(is_own.sum())) < n_rows:
            continue
        auc = metrics.roc(is_own, scored.scores[:, position]).auc()
        if auc < 0.5 - _MAX_ERRORS * math.sqrt((n_rows + 1) / (12 * n_own * (n_rows - n_own))):
            raise InvalidInput.at(
                "options.classes",
                f"On the reference data, the AUC of the class {quoted(name)} is {auc:.2f}, "
                f"far worse than chance. "
                "`classes` is probably in the wrong order: list first what the source called 0.",
            )


def _overlap_notice(model: Model, n_rows: int) -> Notice:
    if model.trees.samples[0] == n_rows:
        doubt = (
            f"The model was trained on {n_rows:,} rows, and the reference data has just as many. "
            f"If they are the same,"
        )
    else:
        doubt = "Leafpath can't tell whether the model was trained on the reference rows. If it was,"
    message = f"{doubt} its metrics, calibration and cutoffs flatter it. Use rows that it never saw."
    return Notice(MAY_BE_TRAINING_DATA, "dataset_id", message)


def _shift_notices(model: Model, scored: ScoredRows) -> list[Notice]:
    """Return a notice if the positive class is much more or less common than the model predicts."""
    if model.positive_class is None:
        return []
    positive = model.classes.index(model.positive_class)
    predicted, observed = (
        float(np.average(each, weights=scored.weights))
        for each in (scored.scores[:, positive], scored.target == positive)
    )
    odds = sorted([predicted * (1 - observed), observed * (1 - predicted)])
    error = math.sqrt(observed * (1 - observed) / len(scored.target))
    if odds[1] <= _MAX_ODDS_RATIO * odds[0] or abs(predicted - observed) <= _MAX_ERRORS * error:
        return []
    message = (
        f"The model gives {quoted(model.positive_class)} a mean probability of {predicted:.1%}, but it is "
        f"{observed:.1%} of the reference rows. Its classes may have been weighted in training. "
        f"If the rows stand "
        'for your applicants, deploy it with `"calibration": "platt"`.'
    )
    return [Notice(MISCALIBRATED, "calibration", message)]
