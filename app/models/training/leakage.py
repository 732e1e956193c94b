"""The detection of target leakage, by three tests that docs/models.md lists.

A feature can be a near copy of the target, or isolate much of a rarer class (a one-sided leak). Or the
model's metrics can be too good to be true.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.data import Column, TrainingSet
from app.engine.stats import metrics
from app.errors import Notice
from app.models.model import Model
from app.models.reference_data import EvaluationSet, ScoredRows
from app.models.results import Importance
from app.tabular.values.labels import quoted

LEAKAGE = "leakage"

_SAMPLE_ROWS = 2000
# With fewer differences between neighbouring targets than this, a feature can remove them all by chance.
_MIN_DIFFERENCES = 8
# A feature with about one value for each class is probably a copy of the target with some errors. One with
# more values may be a legitimate measurement, so it must match the target more closely to count as a leak.
_TOLERANCE_FOR_LABELS, _TOLERANCE_FOR_MEASUREMENTS, _TOLERANCE_FOR_REGRESSION = 0.2, 0.04, 0.01

# A one-sided leak, such as the amount recovered, isolates part of the rarer class with high precision.
_ONE_SIDED_SAMPLE_ROWS = 20_000
_ONE_SIDED_RECALL, _ONE_SIDED_PRECISION, _ONE_SIDED_MIN_ROWS = 0.4, 0.99, 30

# The best legitimate credit models reach an AUC of 0.97 and a KS of 0.85. The KS catches small trees.
_SUSPECT_AUC, _SUSPECT_KS, _SUSPECT_R2 = 0.99, 0.92, 0.995
# The rows needed in and outside a class. One of several classes is often easy to separate, and needs more.
_MIN_ROWS_OF_TWO_CLASSES, _MIN_ROWS = 20, 100
# With more classes than this, the task is recognition, where such metrics are normal.
_MAX_CLASSES = 10
_MIN_ROWS_PER_LEAF = 10

_MAX_NAMED_FEATURES, _MIN_SHARE_OF_TOP_IMPORTANCE = 5, 0.1
_REMEDY = "If it is a copy of the target, or is known only afterwards, put it in `exclude`."


def find_leakage(
    model: Model, training: TrainingSet, scores: Mapping[EvaluationSet, ScoredRows], importance: Importance
) -> list[Notice]:
    """Return a notice for each feature that seems to leak the target."""
    names = model.encoder.names
    near_copies = _near_copy_notices(training, names)
    if near_copies:
        return near_copies
    samples = list(scores.values()) or _training_scores_if_small(model, training)
    by_field = {notice.field: notice for notice in suspect_metric_notices(samples, model.classes, importance)}
    by_field |= {notice.field: notice for notice in _one_sided_notices(training, names, model.classes)}
    return list(by_field.values())


def suspect_metric_notices(
    samples: Sequence[ScoredRows], classes: Sequence[str], importance: Importance
) -> list[Notice]:
    """Return a notice for each of the most important features, if the metrics are too good to be true."""
    sample = max(samples, key=lambda each: len(each.target), default=None)
    if sample is None or not (metric := _describe_suspect_metric(sample, classes)):
        return []
    shuffled = {name: value for name, value in (importance.permutation or {}).items() if value and value > 0}
    ranked = shuffled or importance.impurity
    lowest = _MIN_SHARE_OF_TOP_IMPORTANCE * max(ranked.values())
    names = [name for name, value in ranked.items() if value >= lowest][:_MAX_NAMED_FEATURES]
    return [
        Notice(LEAKAGE, name, f"{metric} is too good to be true, and it rests on {quoted(name)}. {_REMEDY}")
        for name in names
    ]


def _describe_suspect_metric(sample: ScoredRows, classes: Sequence[str]) -> str | None:
    """Return a phrase such as "An AUC of 0.9990" if a metric is too good to be true."""
    n_rows = len(sample.target)
    if not classes:
        r2 = metrics.regression_errors(sample.target, sample.scores[:, 0]).r2
        return f"An R² of {r2:.4f}" if n_rows >= _MIN_ROWS and r2 >= _SUSPECT_R2 else None
    if len(classes) > _MAX_CLASSES:
        return None
    is_binary = len(classes) == 2
    for label in [1] if is_binary else range(len(classes)):
        n_label = np.count_nonzero(is_label := sample.target == label)
        if min(n_label, n_rows - n_label) < (_MIN_ROWS_OF_TWO_CLASSES if is_binary else _MIN_ROWS):
            continue
        roc = metrics.roc(is_label, sample.scores[:, label])
        if (auc := roc.auc()) >= _SUSPECT_AUC or (auc > 0.5 and roc.ks() >= _SUSPECT_KS):
            return f"An AUC of {auc:.4f}" + ("" if is_binary else f" for {quoted(classes[label])}")
    return None


def _training_scores_if_small(model: Model, training: TrainingSet) -> list[ScoredRows]:
    """Return scores of the training rows, but only if the trees are too small to have memorised them."""
    sizes = np.bincount(training.target.astype(np.intp)) if model.classes else [training.n_rows]
    if model.trees.n_leaves * _MIN_ROWS_PER_LEAF > np.min(sizes):
        return []
    rows = _sample(training, _ONE_SIDED_SAMPLE_ROWS)
    return [ScoredRows(training.target[rows], model.predictor.predict(training.matrix(rows)))]


def _sample(data: TrainingSet, size: int) -> np.typing.NDArray[np.intp]:
    return np.random.default_rng(0).choice(data.n_rows, min(data.n_rows, size), replace=False)


def _one_sided_notices(data: TrainingSet, names: Sequence[str], classes: Sequence[str]) -> list[Notice]:
    """Return a notice for each feature that isolates much of a rarer class, with almost no other rows."""
    if not 2 <= len(classes) <= _MAX_CLASSES:
        return []
    rows = _sample(data, _ONE_SIDED_SAMPLE_ROWS)
    sizes = np.bincount(data.target[rows].astype(np.intp), minlength=len(classes))
    notices = []
    for rarer in sizes.argsort(kind="stable")[:-1]:
        if len(classes) > 2 and sizes[rarer] < _MIN_ROWS:
            continue
        is_rarer = data.target[rows] == rarer
        needed = max(_ONE_SIDED_RECALL * sizes[rarer], _ONE_SIDED_MIN_ROWS)
        for name, column, n_categories in zip(names, data.columns, data.n_categories, strict=True):
            count = _count_isolated_categorical if n_categories else _count_isolated_numeric
            if (n_isolated := count(column[rows], is_rarer)) >= needed:
                message = (
                    f"{quoted(name)} alone picks out {n_isolated / sizes[rarer]:.0%} of the class "
                    f"{quoted(classes[rarer])}, almost without a mistake. {_REMEDY}"
                )
                notices.append(Notice(LEAKAGE, name, message))
    return notices


def _count_isolated_numeric(values: Column, is_rarer: BoolArray) -> int:
    """Return the most rows of the rarer class that one threshold, or being missing, isolates."""
    is_missing = np.isnan(values)
    rarer_rows, others = values[is_rarer & ~is_missing], values[~is_rarer & ~is_missing]
    mistakes = int((1 - _ONE_SIDED_PRECISION) * _ONE_SIDED_RECALL * np.count_nonzero(is_rarer))
    if len(others) <= mistakes:
        return len(rarer_rows)
    low, high = np.partition(others, [mistakes, -1 - mistakes])[[mistakes, -1 - mistakes]]
    by_missing = _count_isolated_categorical(is_missing.astype(np.int32), is_rarer)
    return max(by_missing, int(np.count_nonzero(rarer_rows < low)), int(np.count_nonzero(rarer_rows > high)))


def _count_isolated_categorical(codes: Column, is_rarer: BoolArray) -> int:
    """Return how many rows of the rarer class are in large categories that hold almost no other rows."""
    bins = codes.astype(np.intp) + 1
    sizes, rarer_rows = np.bincount(bins), np.bincount(bins, is_rarer)
    return int(
        rarer_rows[(rarer_rows >= _ONE_SIDED_PRECISION * sizes) & (sizes >= _ONE_SIDED_MIN_ROWS)].sum()
    )


def _near_copy_notices(data: TrainingSet, names: Sequence[str]) -> list[Notice]:
    """Return a notice for each feature that nearly determines the target.

    When the rows are sorted by such a feature, neighbouring rows nearly always have the same target.
    """
    rows = _sample(data, _SAMPLE_ROWS)
    target = data.target[rows]
    if np.count_nonzero(np.diff(target)) < _MIN_DIFFERENCES:
        return []
    if not data.n_classes:
        target = np.searchsorted(np.sort(target), target).astype(np.float64)  # outliers can't sway ranks
    shuffled, lowest = (_neighbour_difference(order, data.n_classes) for order in (target, np.sort(target)))

    def leaks(values: Column) -> bool:
        difference = _neighbour_difference(target[np.argsort(values, kind="stable")], data.n_classes)
        return difference - lowest < _tolerance(values, data.n_classes) * (shuffled - lowest)

    return [
        Notice(LEAKAGE, name, f"{quoted(name)} alone predicts the target almost perfectly. {_REMEDY}")
        for name, column in zip(names, data.columns, strict=True)
        if leaks(column[rows])
    ]


def _neighbour_difference(target: FloatArray, n_classes: int) -> float:
    """Return how much neighbouring rows differ: the number of class changes, or the sum of squared steps."""
    steps = np.diff(target)
    return float(np.count_nonzero(steps) if n_classes else np.sum(steps**2))


def _tolerance(values: Column, n_classes: int) -> float:
    """Return the share of a shuffled target's neighbour difference that may remain in a leak."""
    if not n_classes:
        return _TOLERANCE_FOR_REGRESSION
    return _TOLERANCE_FOR_LABELS if len(np.unique(values)) <= n_classes + 1 else _TOLERANCE_FOR_MEASUREMENTS
