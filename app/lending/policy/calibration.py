"""The choice and the fit of a version's calibration, on out-of-sample scores."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.calibration import (
    MIN_PROBABILITY,
    MIN_PROBABILITY_OF_SUM,
    Isotonic,
    Platt,
    fit_isotonic,
    fit_platt,
)
from app.engine.tree.ensemble import Ensemble
from app.errors import InvalidInput, Notice
from app.infra.storage import Storage
from app.lending.policy.schemas import Calibration, CalibrationMethod
from app.models.planning.weights import unweighted_notices
from app.models.reference_data import EvaluationSet, ScoredRows, load_scores
from app.models.signature import ModelSignature
from app.models.tables import ModelRecord

_MIN_ROWS_PER_CLASS = 10
_ENOUGH_ROWS_PER_CLASS = 50
HOW_TO_GET_SCORES = (
    "Train the model again with a larger `holdout` or with `cross_validation`, "
    "or import it with more reference data."
)


class Sample(NamedTuple):
    """A model's out-of-sample scores, with the true class of each row."""

    basis: EvaluationSet
    raw: FloatArray
    """The model's probability of the bad class."""
    is_bad: BoolArray
    weights: FloatArray
    """The weight of each row in the population."""
    is_unusual: BoolArray | None
    """Whether each row has an unusual input, or None if the model was stored without that."""
    n_rarer: int
    """The number of independent rows in the smaller of the bad and the good class."""
    positions: NDArray[np.intp] | None
    """Each row's position in its dataset, or None if the model was stored without that."""

    @classmethod
    def of(cls, basis: EvaluationSet, rows: ScoredRows, bad: int) -> Self:
        is_bad = rows.target == bad
        weights = np.ones(len(is_bad)) if rows.weights is None else rows.weights
        sizes = [
            np.count_nonzero(side) if rows.groups is None else len(np.unique(rows.groups[side]))
            for side in (is_bad, ~is_bad)
        ]
        return cls(
            basis, rows.scores[:, bad], is_bad, weights, rows.is_unusual, int(min(sizes)), rows.positions
        )


def load_sample(
    storage: Storage, record: ModelRecord, signature: ModelSignature, bad_class: str
) -> Sample | None:
    """Return the model's first set of out-of-sample scores that is large enough, or else its largest.

    Return None for a weighted model whose scores were stored without weights: they describe another
    population.
    """
    if unweighted_notices(record):
        return None
    scores, bad = load_scores(storage, record), signature.classes.index(bad_class)
    if not signature.has_unseen_holdout:
        scores.pop("holdout", None)
    samples = (Sample.of(basis, rows, bad) for basis, rows in scores.items())
    return max(samples, key=lambda sample: min(sample.n_rarer, _ENOUGH_ROWS_PER_CLASS), default=None)


def calibrate(
    signature: ModelSignature,
    ensemble: Ensemble,
    bad_class: str,
    method: CalibrationMethod,
    sample: Sample | None,
) -> tuple[Calibration, list[Notice]]:
    """Return the calibration for a requested method, and the notices about it.

    Raise a 422 if the method needs a fit and `sample` is too small for one.
    """
    shift = signature.probability_shift
    if method == "none" or (method == "auto" and not shift):
        warning = f"The probabilities are shifted by {shift}, so they are not bad rates. Set `calibration`."
        notices = [Notice("shifted_probabilities", "calibration", warning)] if shift else []
        return Calibration(method="none"), notices
    if sample is not None and sample.n_rarer < _MIN_ROWS_PER_CLASS:
        sample = None
    min_probability = MIN_PROBABILITY_OF_SUM if ensemble.is_additive else MIN_PROBABILITY
    if method == "auto" and sample is None and _can_divide_out(signature):
        calibration = _divide_out_class_weights(signature, bad_class, min_probability)
    elif sample is None:
        raise _no_sample_error(shift)
    else:
        calibration = _fit(method, sample, min_probability)
    notices = _fit_notices(sample, calibration) if sample and calibration.fitted_on else []
    if method == "auto":
        message = f"The shift from {shift} is undone by the calibration {calibration.method!r}."
        notices.insert(0, Notice("calibrated", "calibration", message))
    return calibration, notices


def as_function(calibration: Calibration) -> Callable[[FloatArray], FloatArray]:
    """Return the function that maps raw probabilities to calibrated ones."""
    if calibration.line:
        return partial(Platt(*calibration.line).apply, min_probability=calibration.min_probability)
    if calibration.knots:
        return Isotonic(*np.array(calibration.knots).T.copy()).apply
    return lambda raw: raw


def _can_divide_out(signature: ModelSignature) -> bool:
    return len(signature.classes) == 2 and signature.probability_shift == "class weights"


def _divide_out_class_weights(
    signature: ModelSignature, bad_class: str, min_probability: float
) -> Calibration:
    others = dict(signature.class_weight or {})
    bad_weight = others.pop(bad_class)
    [good_weight] = others.values()
    line = 1.0, math.log(good_weight / bad_weight)
    return Calibration(method="prior", line=line, min_probability=min_probability)


def _fit(method: CalibrationMethod, sample: Sample, min_probability: float) -> Calibration:
    basis, rows = sample.basis, len(sample.raw)
    if method == "isotonic":
        knots = np.column_stack(fit_isotonic(sample.raw, sample.is_bad, sample.weights)).tolist()
        return Calibration(method="isotonic", fitted_on=basis, rows=rows, knots=knots)
    line = fit_platt(sample.raw, sample.is_bad, sample.weights, min_probability)
    return Calibration(method="platt", fitted_on=basis, rows=rows, line=line, min_probability=min_probability)


def _fit_notices(sample: Sample, calibration: Calibration) -> list[Notice]:
    notices = []
    if np.ptp(as_function(calibration)(np.array([0.0, 1.0]))) == 0:
        message = (
            "The model doesn't tell bad from good among rows that it never saw, so every applicant gets the "
            "same probability and outcome, whatever their reasons say. Train a better model."
        )
        notices.append(Notice("flat_calibration", "calibration", message))
    if sample.n_rarer < _ENOUGH_ROWS_PER_CLASS:
        message = f"The calibration rests on only {sample.n_rarer} rows of one class. {HOW_TO_GET_SCORES}"
        notices.append(Notice("few_calibration_rows", "calibration", message))
    return notices


def _no_sample_error(shift: str | None) -> InvalidInput:
    why = f"The model's probabilities are shifted by {shift}. " if shift else ""
    return InvalidInput.at(
        "calibration",
        f"{why}Calibration needs at least {_MIN_ROWS_PER_CLASS} bad and {_MIN_ROWS_PER_CLASS} good rows "
        f'that the trees never saw. {HOW_TO_GET_SCORES} Or set `calibration` to "none".',
    )
