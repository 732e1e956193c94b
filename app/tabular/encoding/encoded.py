"""Encoded rows: the matrix that the trees score, and a record of what happened to each value."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.errors import Notice
from app.tabular.encoding.feature import Feature
from app.tabular.table import Cell
from app.tabular.values.labels import quoted

FlaggedRows = dict[int, str | None]
"""The rows of one feature that get a notice, each with its unseen category, or None for other notices."""
Markers = dict[tuple[int, int], Cell]
"""The values that were sent to stand for a missing value, such as "NA", by row and feature."""


class RawColumn(NamedTuple):
    """The values of a prepared feature before its preparation steps."""

    feature: Feature
    values: NDArray[np.float64]
    unseen: FlaggedRows
    was_missing: NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Encoded:
    """Rows that are ready to score, with what is needed to explain their values."""

    features: Sequence[Feature]
    matrix: NDArray[np.float64]
    """The C-contiguous values, [row, feature]. A category is its code. Missing and unseen are NaN."""
    flags: Mapping[int, FlaggedRows]
    """The rows that get a notice, by feature index. A feature with no such row is left out."""
    originals: Mapping[int, RawColumn] = field(default_factory=dict)
    """The raw values of the features that have preparation steps, by feature index."""
    markers: Markers = field(default_factory=dict)

    def observed(self, row: int, feature: int) -> Cell:
        """Return the value that the trees see: a number, an ISO date, a category, or None if missing.

        A known category is spelled as in training, and an unseen one as it was sent.
        """
        value = self.features[feature].display(self.matrix.item(row, feature))
        return self.flags[feature].get(row) if value is None and feature in self.flags else value

    def sent(self, row: int, feature: int) -> Cell:
        """Return the value as it was before any preparation step."""
        if (original := self.originals.get(feature)) is None:
            return self.observed(row, feature)
        value = original.feature.display(original.values.item(row))
        return self.markers.get((row, feature), original.unseen.get(row)) if value is None else value

    def was_missing(self, row: int, feature: int) -> bool:
        """Return whether the value was missing, even if a step has filled it since."""
        original = self.originals.get(feature)
        return bool(original.was_missing[row]) if original else self.observed(row, feature) is None

    def absences(self, row: int) -> dict[int, str]:
        """Return "missing" or "unseen" for each feature with no usable value. A filled value is missing."""
        return {
            feature: "missing" if self.was_missing(row, feature) else "unseen"
            for feature, value in enumerate(self.matrix[row].tolist())
            if value != value or (feature in self.originals and self.was_missing(row, feature))
        }

    def missing_cells(self) -> NDArray[np.bool_] | None:
        """Return `was_missing` for every [row, feature], or None if no value was missing."""
        if len(self.matrix) == 1 and not self.originals and not math.isnan(sum(self.matrix.tolist()[0])):
            return None  # for one row, this is quicker than numpy
        is_missing = np.isnan(self.matrix)
        for feature, flags in self.flags.items():
            is_missing[list(flags), feature] = False  # an unseen category is NaN too
        for feature, original in self.originals.items():
            is_missing[:, feature] = original.was_missing
        return is_missing if np.count_nonzero(is_missing) else None

    def notices(self, row: int) -> list[Notice]:
        """Return the row's notices, in the order of the features."""
        return [self.notice(row, feature) for feature in sorted(self.flags) if row in self.flags[feature]]

    def rows_with_notices(self) -> list[int]:
        """Return the sorted rows that have notices, so that a large batch can skip the others."""
        return sorted(set().union(*self.flags.values()))

    def notice(self, row: int, position: int) -> Notice:
        """Return the notice for a value that is listed in `flags`."""
        feature, value = self.features[position], self.observed(row, position)
        if self.was_missing(row, position):
            message = f"The value is missing, and is filled with {quoted(value)}."
            return Notice("filled", feature.name, message)
        if feature.min is None or feature.max is None:
            replacement = "missing" if math.isnan(self.matrix.item(row, position)) else quoted(value)
            sent = quoted(self.sent(row, position))
            message = f"{sent} was not seen in training, and is treated as {replacement}."
            return Notice("unseen_category", feature.name, message)
        span = f"{feature.display(feature.min)} to {feature.display(feature.max)}"
        return Notice("out_of_range", feature.name, f"{value} is outside the training range, {span}.")
