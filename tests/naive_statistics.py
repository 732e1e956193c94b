"""Slow, plain statistics to check ours against."""

import numpy as np
import pytest
from scipy import stats


def close_to(expected):
    return pytest.approx(expected, rel=0, abs=1e-9)


def delong(is_positive, scores, baseline=None):
    """Return the AUC or its lead over the baseline, with its interval and p-value, from all pairs of rows."""

    def wins(values):
        return (np.sign(values[is_positive, None] - values[~is_positive]) + 1) / 2

    pairs = wins(scores) - (0 if baseline is None else wins(baseline))
    error = np.sqrt(sum(stats.sem(pairs.mean(axis=axis)) ** 2 for axis in (0, 1)))
    low, high = stats.norm.interval(0.95, pairs.mean(), error)
    return pairs.mean(), low, high, 2 * stats.norm.sf(abs(pairs.mean()) / error)
