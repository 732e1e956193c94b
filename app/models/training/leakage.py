"""Notice leakage: features that give the target away, and figures that are too good to be true."""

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
# With fewer differences between neighbours than this, luck can hide them all.
_FEWEST_DIFFERENCES = 8
# The share of a shuffled target's differences that a leak may leave. A feature with about a value for each
# class is likely a copy with slips. One with more may be an honest measurement, so it must come closer.
_RELABELLED, _MEASURED, _AMOUNT = 0.2, 0.04, 0.01

# A one-sided leak, as recoveries are, marks this share of the rarer class, with next to no row of the other.
_ONE_SIDED_SAMPLE_ROWS = 20_000
_ONE_SIDED_RECALL, _ONE_SIDED_PRECISION, _ONE_SIDED_MIN_ROWS = 0.4, 0.99, 30

# The best honest credit models reach an AUC of 0.97 and a KS of 0.85. A small tree has the higher KS.
_SUSPECT_AUC, _SUSPECT_KS, _SUSPECT_R2 = 0.99, 0.92, 0.995
# The rows that each side needs. Among several classes one often stands apart, so that takes more.
_MIN_ROWS_OF_TWO_CLASSES, _MIN_ROWS = 20, 100
# With more classes than this, the task is recognition, where such figures are usual.
_MAX_CLASSES = 10
_MIN_ROWS_PER_LEAF = 10

_MAX_NAMED, _MIN_SHARE_OF_TOP_IMPORTANCE = 5, 0.1
_REMEDY = "If it is a copy of the target, or is known only afterwards, put it in `exclude`."


def find_leakage(
    model: Model, training: TrainingSet, scores: Mapping[EvaluationSet, ScoredRows], importance: Importance
) -> list[Notice]:
    """A notice for each feature that leaks alone, or else for those behind figures that are too good."""
    names = model.encoder.names
    alone = _near_copies(training, names)
    if alone:
        return alone
    samples = list(scores.values()) or _scores_of_small_model(model, training)
    by_field = {notice.field: notice for notice in suspect_metric_notices(samples, model.classes, importance)}
    by_field |= {notice.field: notice for notice in _one_sided_leaks(training, names, model.classes)}
    return list(by_field.values())


def suspect_metric_notices(
    samples: Sequence[ScoredRows], classes: Sequence[str], importance: Importance
) -> list[Notice]:
    """If the model's figures are too good to be true, a notice for each feature that it leans on most."""
    sample = max(samples, key=lambda each: len(each.target), default=None)
    if sample is None or not (figure := _suspect_figure(sample, classes)):
        return []
    shuffled = {name: value for name, value in (importance.permutation or {}).items() if value and value > 0}
    ranked = shuffled or importance.impurity
    least = _MIN_SHARE_OF_TOP_IMPORTANCE * max(ranked.values())
    names = [name for name, value in ranked.items() if value >= least][:_MAX_NAMED]
    return [
        Notice(LEAKAGE, name, f"{figure} is too good to be true, and it rests on {quoted(name)}. {_REMEDY}")
        for name in names
    ]


def _suspect_figure(sample: ScoredRows, classes: Sequence[str]) -> str | None:
    """The words for a figure that is too good to be true, if there is one."""
    n_rows = len(sample.target)
    if not classes:
        r2 = metrics.regression_errors(sample.target, sample.scores[:, 0]).r2
        return f"An R² of {r2:.4f}" if n_rows >= _MIN_ROWS and r2 >= _SUSPECT_R2 else None
    if len(classes) > _MAX_CLASSES:
        return None
    is_binary = len(classes) == 2
    for label in [1] if is_binary else range(len(classes)):
        n_own = np.count_nonzero(is_own := sample.target == label)
        if min(n_own, n_rows - n_own) < (_MIN_ROWS_OF_TWO_CLASSES if is_binary else _MIN_ROWS):
            continue
        roc = metrics.roc(is_own, sample.scores[:, label])
        if (auc := roc.auc()) >= _SUSPECT_AUC or (auc > 0.5 and roc.ks() >= _SUSPECT_KS):
            return f"An AUC of {auc:.4f}" + ("" if is_binary else f" for {quoted(classes[label])}")
    return None


def _scores_of_small_model(model: Model, training: TrainingSet) -> list[ScoredRows]:
    """Without held-out rows, the training rows' scores serve if the trees are too small to memorise them."""
    sizes = np.bincount(training.target.astype(np.intp)) if model.classes else [training.n_rows]
    if model.trees.n_leaves * _MIN_ROWS_PER_LEAF > np.min(sizes):
        return []
    rows = _sample(training, _ONE_SIDED_SAMPLE_ROWS)
    return [ScoredRows(training.target[rows], model.predictor.predict(training.matrix(rows)))]


def _sample(data: TrainingSet, size: int) -> np.typing.NDArray[np.intp]:
    return np.random.default_rng(0).choice(data.n_rows, min(data.n_rows, size), replace=False)


def _one_sided_leaks(data: TrainingSet, names: Sequence[str], classes: Sequence[str]) -> list[Notice]:
    """Features whose highest values, lowest values or blanks hold much of the rarer class, and it alone."""
    if len(classes) != 2:
        return []
    rows = _sample(data, _ONE_SIDED_SAMPLE_ROWS)
    rarer = int(data.target[rows].mean() < 0.5)
    is_rarer = data.target[rows] == rarer
    needed = max(_ONE_SIDED_RECALL * np.count_nonzero(is_rarer), _ONE_SIDED_MIN_ROWS)
    notices = []
    for name, column, n_categories in zip(names, data.columns, data.n_categories, strict=True):
        count = _count_marked_by_category if n_categories else _count_marked_by_number
        if (n_marked := count(column[rows], is_rarer)) >= needed:
            message = (
                f"{quoted(name)} alone picks out {n_marked / np.count_nonzero(is_rarer):.0%} of the class "
                f"{quoted(classes[rarer])}, almost without a mistake. {_REMEDY}"
            )
            notices.append(Notice(LEAKAGE, name, message))
    return notices


def _count_marked_by_number(values: Column, is_rarer: BoolArray) -> int:
    """The most rows of the rarer class that one threshold, or being blank, marks with next to no mistake."""
    is_blank = np.isnan(values)
    own, others = values[is_rarer & ~is_blank], values[~is_rarer & ~is_blank]
    mistakes = int((1 - _ONE_SIDED_PRECISION) * _ONE_SIDED_RECALL * np.count_nonzero(is_rarer))
    if len(others) <= mistakes:
        return len(own)
    low, high = np.partition(others, [mistakes, -1 - mistakes])[[mistakes, -1 - mistakes]]
    by_blank = _count_marked_by_category(is_blank.astype(np.int32), is_rarer)
    return max(by_blank, int(np.count_nonzero(own < low)), int(np.count_nonzero(own > high)))


def _count_marked_by_category(codes: Column, is_rarer: BoolArray) -> int:
    """How many rows of the rarer class are in large categories that hold next to no other row."""
    places = codes.astype(np.intp) + 1
    sizes, own = np.bincount(places), np.bincount(places, is_rarer)
    return int(own[(own >= _ONE_SIDED_PRECISION * sizes) & (sizes >= _ONE_SIDED_MIN_ROWS)].sum())


def _near_copies(data: TrainingSet, names: Sequence[str]) -> list[Notice]:
    """Features by which, once the rows are sorted, neighbours nearly always share their target."""
    rows = _sample(data, _SAMPLE_ROWS)
    target = data.target[rows]
    if np.count_nonzero(np.diff(target)) < _FEWEST_DIFFERENCES:
        return []
    if not data.n_classes:
        target = np.searchsorted(np.sort(target), target).astype(np.float64)  # outliers can't sway ranks
    shuffled, least = (_roughness(order, data.n_classes) for order in (target, np.sort(target)))

    def leaks(values: Column) -> bool:
        roughness = _roughness(target[np.argsort(values, kind="stable")], data.n_classes)
        return roughness - least < _tolerance(values, data.n_classes) * (shuffled - least)

    return [
        Notice(LEAKAGE, name, f"{quoted(name)} alone predicts the target almost perfectly. {_REMEDY}")
        for name, column in zip(names, data.columns, strict=True)
        if leaks(column[rows])
    ]


def _roughness(target: FloatArray, n_classes: int) -> float:
    steps = np.diff(target)
    return float(np.count_nonzero(steps) if n_classes else np.sum(steps**2))


def _tolerance(values: Column, n_classes: int) -> float:
    if not n_classes:
        return _AMOUNT
    return _RELABELLED if len(np.unique(values)) <= n_classes + 1 else _MEASURED
