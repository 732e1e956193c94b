"""Where to put a threshold between two neighbouring values."""

import math

import numpy as np

from app.engine.jit import inline

_TRUSTED_DIGITS = 15
_MOST_DECIMALS = 22  # a float holds no higher power of ten exactly


def rounding_for(largest: float) -> float:
    """The power of ten that makes a whole number of the last trusted digit of a column's `largest` value."""
    decimals = _TRUSTED_DIGITS - math.ceil(math.log10(largest or 1.0))
    return float(10.0 ** min(max(decimals, 0), _MOST_DECIMALS))


@inline
def midpoint(below: float, above: float, rounding: float) -> float:
    """Above the one, and at most the other."""
    middle = below / 2 + above / 2
    # People read thresholds: 264.65, not 264.65000000000003.
    tidy = np.rint(middle * rounding) / rounding
    if below < tidy < above and abs(tidy - middle) <= 1e-15 * max(abs(below), abs(above)):
        return float(tidy)
    return float(middle if below < middle <= above else above)
