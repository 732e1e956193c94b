"""Notice a feature that gives the target away."""

from collections.abc import Sequence

import numpy as np

from app.engine.data import Column, TrainingSet
from app.engine.jit import Floats
from app.errors import Notice
from app.tabular.labels import quoted

_SAMPLE_ROWS = 2000
# With fewer differences between neighbours than this, luck can hide them all.
_FEWEST_DIFFERENCES = 8
# The share of a shuffled target's differences that a leak may leave. A feature with about a value for each
# class is likely a copy with slips. One with more may be an honest measurement, so it must come closer.
_RELABELLED, _MEASURED, _AMOUNT = 0.2, 0.04, 0.01


def leakage_notices(data: TrainingSet, names: Sequence[str]) -> list[Notice]:
    """Sort the rows by a feature. If neighbours then nearly always share their target, it is a leak."""
    rows = np.random.default_rng(0).choice(data.n_rows, min(data.n_rows, _SAMPLE_ROWS), replace=False)
    target = data.target[rows]
    if np.count_nonzero(np.diff(target)) < _FEWEST_DIFFERENCES:
        return []
    if not data.n_classes:
        target = np.searchsorted(np.sort(target), target).astype(
            np.float64
        )  # ranks, which outliers can't sway
    shuffled, least = (_roughness(order, data.n_classes) for order in (target, np.sort(target)))

    def leaks(values: Column) -> bool:
        roughness = _roughness(target[np.argsort(values, kind="stable")], data.n_classes)
        return roughness - least < _tolerance(values, data.n_classes) * (shuffled - least)

    return [_notice(name) for name, column in zip(names, data.columns, strict=True) if leaks(column[rows])]


def _roughness(target: Floats, n_classes: int) -> float:
    steps = np.diff(target)
    return float(np.count_nonzero(steps) if n_classes else np.sum(steps**2))


def _tolerance(values: Column, n_classes: int) -> float:
    if not n_classes:
        return _AMOUNT
    return _RELABELLED if len(np.unique(values)) <= n_classes + 1 else _MEASURED


def _notice(name: str) -> Notice:
    message = (
        f"{quoted(name)} alone predicts the target almost perfectly. If it is a copy of the target, "
        "or is known only afterwards, put it in `exclude`: the metrics are too good to be true."
    )
    return Notice("leakage", name, message)
