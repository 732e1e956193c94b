"""Approval rate against bad rate, to choose cutoffs by."""

import numpy as np

from app.deployments.assessor import to_points
from app.deployments.calibrating import HOW_TO_GET_SCORES, Sample, as_function, calibrate, load_sample
from app.deployments.schemas import Calibration, Cutoff, Cutoffs, Method, Points, Terms
from app.deployments.terms import read_plan
from app.engine.jit import Floats
from app.errors import Conflict, InvalidInput
from app.models.tables import ModelRecord
from app.models.target import find_class
from app.resources import Resources

_STEPS = 20


def cutoffs_of_model(resources: Resources, model_id: str, spelling: str | None, method: Method) -> Cutoffs:
    record, plan = read_plan(resources, model_id)
    if (spelling := spelling or plan.positive_class) is None:
        raise InvalidInput.at("bad_class", "The model has more than two classes. Name the `bad_class`.")
    bad_class = find_class(spelling, plan.classes, "bad_class")
    sample = _sample(resources, record, bad_class)
    calibration, _ = calibrate(plan, bad_class, method, sample)
    return _table(model_id, bad_class, calibration, Points.model_validate({}), sample)


def cutoffs_of_version(resources: Resources, terms: Terms) -> Cutoffs:
    record, _ = read_plan(resources, terms.model_id)
    sample = _sample(resources, record, terms.bad_class)
    return _table(terms.model_id, terms.bad_class, terms.calibration, terms.points, sample)


def _sample(resources: Resources, record: ModelRecord, bad_class: str) -> Sample:
    if sample := load_sample(resources.storage, record, bad_class):
        return sample
    raise Conflict(f"The model has no scores of rows that it never saw. {HOW_TO_GET_SCORES}")


def _table(model_id: str, bad_class: str, calibration: Calibration, scale: Points, sample: Sample) -> Cutoffs:
    probabilities = as_function(calibration)(sample.raw)
    cutoffs = _round_cutoffs(np.sort(probabilities))
    items = []
    for cutoff, score in zip(cutoffs.tolist(), to_points(scale, cutoffs).tolist(), strict=True):
        approved = probabilities < cutoff
        items.append(
            Cutoff(
                approve_below=cutoff,
                score=score,
                approved=int(approved.sum()),
                approval_rate=approved.mean(),
                bad_rate=sample.is_bad[approved].mean(),
                bad_rate_of_others=None if approved.all() else sample.is_bad[~approved].mean(),
            )
        )
    return Cutoffs(
        model_id=model_id,
        bad_class=bad_class,
        calibration=calibration,
        measured_on=sample.basis,
        rows=len(probabilities),
        items=items,
    )


def _round_cutoffs(ordered: Floats) -> Floats:
    """The shortest decimals that approve each share of the rows, with all that tie with the last of them."""
    last_approved = np.unique(np.quantile(ordered, np.arange(1, _STEPS + 1) / _STEPS, method="inverted_cdf"))
    first_refused = np.append(ordered, 1.0)[np.searchsorted(ordered, last_approved, side="right")]
    gaps = zip(last_approved.tolist(), first_refused.tolist(), strict=True)
    return np.array([_shortest_between(low, high) for low, high in gaps if low < high])


def _shortest_between(low: float, high: float) -> float:
    middles = (round((low + high) / 2, digits) for digits in range(1, 16))
    return next((middle for middle in middles if low < middle < high), high)
