"""The arrays that the reports are made of, and a rate with its interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.engine.stats.intervals import wilson_interval
from app.errors import InvalidInput
from app.lending.impact.schemas import Rate
from app.lending.policy.assessment import Assessment
from app.lending.policy.outcomes import OUTCOMES

UNKNOWN = -1


class Verdicts(NamedTuple):
    """What one policy makes of each applicant."""

    outcomes: NDArray[np.int8]
    """Positions in `OUTCOMES`, with `UNKNOWN` where the policy would refuse the application."""
    probabilities: FloatArray

    @classmethod
    def of(cls, results: Sequence[Assessment | InvalidInput]) -> "Verdicts":
        assessed = [each if isinstance(each, Assessment) else None for each in results]
        return cls(
            np.array([OUTCOMES.index(each.outcome) if each else UNKNOWN for each in assessed], np.int8),
            np.array([each.probability if each else np.nan for each in assessed], np.float64),
        )


class Loans(NamedTuple):
    """What really became of each applicant."""

    went_bad: NDArray[np.int8]
    """1, 0 or `UNKNOWN`."""
    is_granted: BoolArray
    is_granted_by_review: BoolArray


def to_rate(count: int | np.integer, total: int | np.integer) -> Rate | None:
    """Return the rate with its interval, or None if `total` is 0."""
    count, total = int(count), int(total)
    if not total:
        return None
    return Rate(count=count, total=total, rate=count / total, interval=wilson_interval(count, total))
