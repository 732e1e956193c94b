"""The chance of a statistic at least so extreme, under the distributions that our tests need."""

import math
from statistics import NormalDist

CONFIDENCE = 0.95
NORMAL_REACH = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
"""How many standard errors an interval reaches to each side."""

_MOST_TERMS = 100_000


def normal_tails(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def student_tails(t: float, freedom: float) -> float:
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t), t * t / (freedom + t * t))


def student_reach(freedom: float) -> float:
    """What stands for `NORMAL_REACH` when the standard error is itself estimated."""
    low, high = NORMAL_REACH, 100.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if student_tails(middle, freedom) > 1 - CONFIDENCE else (low, middle)
    return high


def binomial_tail(successes: float, trials: float, chance: float) -> float:
    """Return the chance of at least that many successes. The counts need not be whole."""
    return _incomplete_beta(successes, trials - successes + 1, chance, 1 - chance) if successes else 1.0


def chi_square_tail(statistic: float, freedom: int) -> float:
    if statistic <= 0 or not freedom:
        return 1.0
    half = statistic / 2
    powers = (freedom / 2 - step for step in range(1, freedom // 2 + 1))
    tail = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(tail + freedom % 2 * math.erfc(math.sqrt(half)), 1.0)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """The regularised function. `rest` is 1 - x, which the caller can work out without losing digits."""
    if x == 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # beyond the peak, the fraction converges slowly
        return 1 - _incomplete_beta(b, a, rest, x)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(rest) - log_beta) / (a * _beta_fraction(a, b, x))


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction 1 + d1 / (1 + d2 / (1 + ...)), by Lentz's method."""
    value, above, below = 1.0, 1.0, 0.0
    for term in range(1, _MOST_TERMS):
        m = term // 2
        d = (-(a + m) * (a + b + m) if term % 2 else m * (b - m)) * x / ((a + term - 1) * (a + term))
        above, below = 1 + d / above, 1 / (1 + d * below)
        value *= above * below
        if term % 2 and abs(above * below - 1) < 1e-15:
            break
    return value
