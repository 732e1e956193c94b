"""Whether the holdout is like the training rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from app.engine.data import Column, TrainingSet
from app.engine.distribution import Distribution, describe
from app.engine.inference import same_shares_p_value
from app.engine.jit import Floats
from app.errors import Notice
from app.models.report import Likeness, Shift
from app.tabular.labels import quoted

# The chance that any column of a random split fails its test.
_FALSE_ALARMS = 0.001
# The target's bar is lower: a bad rate that goes from 10% to 15% has an index of only 0.023.
_LARGE_PSI, _LARGE_TARGET_PSI = 0.1, 0.02
_MOST_NOTICES = 5
_SAMPLE_ROWS = 5000


def describe_features(names: Sequence[str], training: TrainingSet) -> dict[str, Distribution]:
    """Each feature's distribution in the training rows, with which later rows are compared."""
    features = zip(names, training.columns, training.n_categories, strict=True)
    return {name: describe(column, n_categories > 0) for name, column, n_categories in features}


def sample_rows(training: TrainingSet) -> Floats:
    """A few thousand of the training rows, as scoring takes them."""
    return training.matrix(slice(None, None, training.n_rows // _SAMPLE_ROWS + 1))


def check_likeness(
    distributions: Mapping[str, Distribution], training: TrainingSet, holdout: TrainingSet
) -> Likeness:
    def shift(before: Distribution, values: Column, large: float) -> Shift:
        counts = before.count(values)
        psi, p_value = before.psi(counts), same_shares_p_value(np.array(before.counts), counts)
        is_real = p_value < _FALSE_ALARMS / (len(distributions) + 1)
        return Shift(psi=psi, p_value=p_value, differs=is_real and psi >= large)

    target = shift(describe(training.target, training.n_classes > 0), holdout.target, _LARGE_TARGET_PSI)
    features = [
        (name, shift(before, values, _LARGE_PSI))
        for (name, before), values in zip(distributions.items(), holdout.columns, strict=True)
    ]
    features.sort(key=lambda entry: -entry[1].psi)
    alike = not target.differs and not any(each.differs for _, each in features)
    return Likeness(alike=alike, target=target, features=dict(features))


def likeness_notices(likeness: Likeness | None, target: str) -> list[Notice]:
    shifts = {target: likeness.target, **likeness.features} if likeness else {}
    return [_notice(name, shift) for name, shift in shifts.items() if shift.differs][:_MOST_NOTICES]


def _notice(name: str, shift: Shift) -> Notice:
    message = (
        f"{quoted(name)} is distributed differently in the holdout than in the training rows (PSI "
        f"{shift.psi:.2f}), so the holdout's metrics speak for another population. See `likeness`."
    )
    return Notice("holdout_differs", name, message)
