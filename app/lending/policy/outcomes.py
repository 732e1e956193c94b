"""The rule that turns probabilities into outcomes. Every decision, preview and cutoff table applies it."""

import math
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.calibration import MIN_PROBABILITY
from app.lending.policy.schemas import Grade, Outcome, Points, Policy

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
APPROVE, REFER, DECLINE = range(len(OUTCOMES))


class Outcomes(NamedTuple):
    """The outcomes of some applicants, as positions in `OUTCOMES`. A higher position is stricter."""

    final: NDArray[np.intp]
    by_cutoffs: NDArray[np.intp]
    """The outcomes that the cutoffs alone give."""


def apply_policy(
    policy: Policy,
    probabilities: FloatArray,
    is_unusual: BoolArray | None = None,
    by_rules: NDArray[np.intp] | None = None,
) -> Outcomes:
    """Return each applicant's outcome, given their calibrated probability of the bad class.

    `is_unusual` marks the applicants with an unusual input, and is None if there are none. Such an applicant
    is at least referred, however low the probability, unless the policy's `on_unusual` is "score".
    `by_rules` has the mildest outcome that the rules allow each applicant.
    """
    cutoffs = np.array((policy.approve_below, policy.decline_from))
    final = by_cutoffs = cutoffs.searchsorted(probabilities, "right")
    if is_unusual is not None and policy.on_unusual != "score":
        final = np.where(is_unusual, np.maximum(final, REFER), final)
    if by_rules is not None:
        final = np.maximum(final, by_rules)
    return Outcomes(final, by_cutoffs)


def find_grade(grades: Sequence[Grade], probability: float) -> Grade | None:
    """Return the grade of this probability of the bad class, or None if it is beyond the last."""
    for grade in grades:
        if probability < grade.below or grade.below == 1:
            return grade
    return None


def to_points(scale: Points, probability: float) -> float:
    """Return the credit score that stands for this probability of the bad class."""
    # The engine's `log_odds` is for arrays, and would slow every decision down.
    bounded = min(max(probability, MIN_PROBABILITY), 1 - MIN_PROBABILITY)
    log_odds = float(np.log(bounded) - np.log1p(-bounded))
    factor = scale.to_double_odds / math.log(2)
    offset = scale.score - factor * math.log(scale.at_odds)
    return offset - factor * log_odds
