"""P-values and critical values of the distributions that the significance tests need.

scipy loads `special` when it is first used, so a process that only predicts never imports it.
"""

import math
from statistics import NormalDist

import numpy as np
import scipy

from app.engine.arrays import FloatArray

CONFIDENCE = 0.95
Z_CRITICAL = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
"""How many standard errors a normal confidence interval extends to each side."""


def normal_p_value(z: float) -> float:
    """Return the two-sided p-value of a standard normal statistic."""
    return math.erfc(abs(z) / math.sqrt(2))


def t_p_value(t: float, degrees_of_freedom: float) -> float:
    """Return the two-sided p-value of Student's t."""
    return 2 * float(scipy.special.stdtr(degrees_of_freedom, -abs(t)))


def t_critical_value(degrees_of_freedom: float) -> float:
    """Return the two-sided critical value of Student's t at the level `CONFIDENCE`."""
    return float(scipy.special.stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))


def binomial_p_value(successes: float, trials: float, probability: float) -> float:
    """Return the probability of at least that many successes. The counts need not be whole."""
    return float(scipy.special.betainc(successes, trials - successes + 1, probability)) if successes else 1.0


def chi_square_p_value(statistic: float, degrees_of_freedom: int) -> float:
    """Return the probability of a chi-square statistic at least this large."""
    if statistic <= 0 or not degrees_of_freedom:
        return 1.0
    return float(scipy.special.chdtrc(degrees_of_freedom, statistic))


def g_test_p_value(observed: FloatArray, expected: FloatArray) -> float:
    """Return the p-value of the G-test on two samples' [sample, bin] counts, ignoring unused bins."""
    is_filled = observed > 0
    statistic = 2 * float(np.sum(observed[is_filled] * np.log(observed[is_filled] / expected[is_filled])))
    return chi_square_p_value(statistic, int(is_filled.any(axis=0).sum()) - 1)
