"""The distributions of the training rows, and the test of whether the holdout differs from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.engine.control import Control
from app.engine.data import Column, TrainingSet
from app.engine.stats.drift.distribution import Distribution, describe_column
from app.engine.stats.drift.population import Population
from app.engine.stats.drift.shift import compare_histograms, compare_minorities
from app.errors import Notice
from app.models.results import Likeness, Shift
from app.tabular.values.labels import quoted

# The probability that any column of a random split fails its test.
_FAMILY_ERROR_RATE = 0.001
# The target's threshold is lower: a bad rate that goes from 10% to 15% has a PSI of only 0.023.
_LARGE_PSI, _LARGE_TARGET_PSI = 0.1, 0.02
_MAX_NOTICES = 5
_SAMPLE_ROWS = 5000


def describe_features(
    names: Sequence[str],
    training: TrainingSet,
    control: Control,
    filled: Mapping[str, BoolArray] | None = None,
) -> dict[str, Distribution]:
    """Return each feature's distribution in the training rows, with which later rows are compared.

    `filled` marks, by feature, the rows whose missing values were filled by preparation.
    """
    population = _population(training)

    def describe(feature: int) -> Distribution:
        name, column = names[feature], training.columns[feature]
        distribution = describe_column(column, training.n_categories[feature] > 0, population)
        if filled and name in filled and (baseline := distribution.baseline):
            weights = filled[name] * training.weights / training.weights.sum()
            shares = np.bincount(baseline.find_bins(column), weights, baseline.n_bins)
            return replace(distribution, baseline=replace(baseline, filled=shares.tolist()))
        return distribution

    return dict(zip(names, control.map(describe, range(len(names))), strict=True))


def sample_rows(training: TrainingSet) -> FloatArray:
    """Return a weighted sample of a few thousand training rows, as a matrix to score."""
    return training.matrix(Population(training.n_rows, training.weights).sample(_SAMPLE_ROWS))


def measure_holdout_shift(
    distributions: Mapping[str, Distribution], training: TrainingSet, holdout: TrainingSet, control: Control
) -> Likeness:
    """Compare the weighted distributions of the target and each feature between the two sets of rows."""
    population, level = _population(holdout), _FAMILY_ERROR_RATE / (len(distributions) + 1)
    befores = list(distributions.values())

    def measure(feature: int | None) -> Shift:
        if feature is not None:
            return _measure_shift(befores[feature], holdout.columns[feature], population, level, _LARGE_PSI)
        described = describe_column(training.target, training.n_classes > 0, _population(training))
        return _measure_shift(described, holdout.target, population, level, _LARGE_TARGET_PSI)

    target, *shifts = control.map(measure, [None, *range(len(befores))])
    features = sorted(zip(distributions, shifts, strict=True), key=lambda entry: -entry[1].psi)
    alike = not target.differs and not any(each.differs for _, each in features)
    return Likeness(alike=alike, target=target, features=dict(features))


def holdout_shift_notices(likeness: Likeness | None, target: str) -> list[Notice]:
    """Return a notice for each of the first few columns that differ in the holdout."""
    shifts = {target: likeness.target, **likeness.features} if likeness else {}
    return [_notice(name, shift) for name, shift in shifts.items() if shift.differs][:_MAX_NOTICES]


def _notice(name: str, shift: Shift) -> Notice:
    message = (
        f"{quoted(name)} is distributed differently in the holdout than in the training rows (PSI "
        f"{shift.psi:.2f}), so the holdout's metrics speak for another population. See `likeness`."
    )
    return Notice("holdout_differs", name, message)


def _population(rows: TrainingSet) -> Population:
    return Population(rows.n_rows, rows.weights, rows.groups)


def _measure_shift(
    training: Distribution, values: Column, holdout: Population, level: float, min_psi: float
) -> Shift:
    """Return the shift of the whole column, or that of its minority values if only those differ."""
    baseline = training.baseline
    assert baseline is not None
    before, after = baseline.expected(), holdout.histogram(baseline.find_bins(values), baseline.n_bins)
    if baseline.categories is not None:  # an encoded row has a new category as a missing value
        before = baseline.expected(new_share=max(after.shares[-1] - before.shares[-1], 0))
        before, after = before.with_last_bins_merged(), after.with_last_bins_merged()
    whole, minority = (
        compare_histograms(before, after),
        compare_minorities(before, after, baseline.categories is None),
    )
    if minority:
        level /= 2
    if whole.psi >= min_psi and whole.p_value < level:
        return Shift(**whole._asdict(), differs=True)
    if minority and minority.psi >= _LARGE_PSI and minority.p_value < level:
        return Shift(**minority._asdict(), differs=True)
    return Shift(**whole._asdict(), differs=False)
