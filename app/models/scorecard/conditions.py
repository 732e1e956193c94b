"""The conditions of a scorecard's bins, in the values that callers send.

The trees see a value only after the model's preparation steps. A scorecard is read without those, so each
category, special code and missing value is listed in the bin that the steps take it to.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from app.engine.explain.scorecard import FeatureBins
from app.models.views.conditions import Condition, describe, quote
from app.tabular.encoding.feature import Feature
from app.tabular.preparation.operations import Draw, PreparedFeature, raw_feature

_AT_RANDOM = -1


def describe_bins(feature: Feature, bins: FeatureBins) -> Iterator[Condition | None]:
    """Yield the fields that say what each bin holds, or None for a bin that no value reaches."""
    return _category_sets(feature, bins) if feature.categories else _ranges(feature, bins)


def is_filled_at_random(feature: Feature) -> bool:
    """Return whether a step draws the feature's missing values at random, so that they have no one bin."""
    return isinstance(feature, PreparedFeature) and any(isinstance(each, Draw) for each in feature.operations)


def _category_sets(feature: Feature, bins: FeatureBins) -> Iterator[Condition | None]:
    categories = raw_feature(feature).categories
    *found, unseen, missing = _find_bins(feature, bins, [*range(len(categories) + 1), np.nan])
    groups: dict[int, list[str]] = {}
    for category, bin_ in zip(categories, found, strict=True):
        groups.setdefault(bin_, []).append(category)
    for bin_ in range(len(bins.values)):
        values = groups.get(bin_)
        listed = describe({"feature": feature.name, "values": values}) if values else None
        others = ["missing"] * (bin_ == missing) + ["unseen"] * (bin_ == unseen)
        yield _line(
            feature, listed, others, values=values, takes_missing=bin_ == missing, takes_unseen=bin_ == unseen
        )


def _ranges(feature: Feature, bins: FeatureBins) -> Iterator[Condition | None]:
    declared = raw_feature(feature).declared_missing
    codes = sorted({*declared, *(feature.missing_markers if isinstance(feature, PreparedFeature) else ())})
    *found, missing = _find_bins(feature, bins, [*(np.nan if x in declared else x for x in codes), np.nan])
    by_range = bins.find_bins(np.array(codes, np.float64))
    routes = list(zip(map(feature.display, codes), found, by_range, strict=True))
    limits = list(pairwise([None, *map(feature.display, bins.thresholds.tolist()), None]))
    for bin_, (start, below) in enumerate([*limits, (None, None)]):
        taken = [code for code, actual, _ in routes if actual == bin_]
        excluded = [str(code) for code, actual, enclosing in routes if enclosing == bin_ != actual]
        text = _describe_range(quote(feature.name), start, below) if bin_ < len(limits) else None
        if excluded:
            text = f"{text} (not {' or '.join(excluded)})"
        others = ["missing"] * (bin_ == missing) + list(map(str, taken))
        fields = {"start": start, "below": below, "codes": taken or None}
        yield _line(feature, text, others, **fields, takes_missing=bin_ == missing)


def _describe_range(name: str, start: float | str | None, below: float | str | None) -> str:
    if start is None:
        return f"{name} is present" if below is None else f"{name} < {below}"
    return f"{name} >= {start}" if below is None else f"{start} <= {name} < {below}"


def _line(feature: Feature, text: str | None, others: list[str], **fields: Any) -> Condition | None:
    """Return the fields of a bin that holds what the `text` describes, and the `others`."""
    if text:
        return {"condition": " or ".join([text, *others]), **fields}
    return {"condition": f"{quote(feature.name)} is {' or '.join(others)}", **fields} if others else None


def _find_bins(feature: Feature, bins: FeatureBins, sent: Sequence[float]) -> list[int]:
    """Return the bin of each value as it is sent, or _AT_RANDOM. An unseen category has the last code."""
    values, is_drawn = np.array(sent, np.float64), np.zeros(len(sent), np.bool_)
    if isinstance(feature, PreparedFeature):
        so_far, keys = values, np.zeros(len(sent)).copy
        for operation in feature.operations:
            is_drawn |= np.isnan(so_far) & isinstance(operation, Draw)
            so_far = operation.apply(so_far, keys)
        values = feature.prepare(values, keys).values
    if feature.categories:
        values = np.where(values < len(feature.categories), values, -1)
    return list(map(int, np.where(is_drawn, _AT_RANDOM, bins.find_bins(values))))
