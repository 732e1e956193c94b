"""Rows as the trees see them, and what became of each value on the way."""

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

Flags = dict[int, str | None]
"""One feature's rows that get a notice: an unseen category as sent, or None if out of range or filled."""
Markers = dict[tuple[int, int], Cell]
"""By row and feature: what was sent to stand for a missing value."""


class Original(NamedTuple):
    """A prepared feature's rows, as they came."""

    feature: Feature
    values: NDArray[np.float64]
    unseen: Flags
    was_missing: NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Encoded:
    """Rows ready to score."""

    features: Sequence[Feature]
    matrix: NDArray[np.float64]
    """C-contiguous [rows, features]. A category is its code; missing and unseen are NaN."""
    flags: Mapping[int, Flags]
    """By the feature's position; only features with a flagged row are present."""
    originals: Mapping[int, Original] = field(default_factory=dict)
    """By the feature's position, for those that are prepared."""
    markers: Markers = field(default_factory=dict)

    def observed(self, row: int, feature: int) -> Cell:
        """What the trees see: a number, ISO date or category (as in training; as sent if unseen), or None."""
        value = self.features[feature].display(self.matrix.item(row, feature))
        return self.flags[feature].get(row) if value is None and feature in self.flags else value

    def sent(self, row: int, feature: int) -> Cell:
        """The value before any preparation."""
        if (original := self.originals.get(feature)) is None:
            return self.observed(row, feature)
        value = original.feature.display(original.values.item(row))
        return self.markers.get((row, feature), original.unseen.get(row)) if value is None else value

    def was_missing(self, row: int, feature: int) -> bool:
        """Whether the row has no value of its own here, even if one was filled in."""
        original = self.originals.get(feature)
        return bool(original.was_missing[row]) if original else self.observed(row, feature) is None

    def absences(self, row: int) -> dict[int, str]:
        """The features for which the row has no usable value: "missing", even if filled, or "unseen"."""
        return {
            feature: "missing" if self.was_missing(row, feature) else "unseen"
            for feature, value in enumerate(self.matrix[row].tolist())
            if value != value or (feature in self.originals and self.was_missing(row, feature))
        }

    def missing_cells(self) -> NDArray[np.bool_] | None:
        """[row, feature] whether the value `was_missing`, or None if no value was."""
        is_missing = np.isnan(self.matrix)
        for feature, flags in self.flags.items():
            is_missing[list(flags), feature] = False  # an unseen category is NaN too
        for feature, original in self.originals.items():
            is_missing[:, feature] = original.was_missing
        return is_missing if np.count_nonzero(is_missing) else None

    def notices(self, row: int) -> list[Notice]:
        return [self.notice(row, feature) for feature in sorted(self.flags) if row in self.flags[feature]]

    def rows_with_notices(self) -> list[int]:
        """In order. In a large batch, ask for the `notices` of these rows alone."""
        return sorted(set().union(*self.flags.values()))

    def notice(self, row: int, position: int) -> Notice:
        """The notice for a value that is in `flags`."""
        feature, value = self.features[position], self.observed(row, position)
        if self.was_missing(row, position):
            message = f"The value is missing, and is filled with {quoted(value)}."
            return Notice("filled", feature.name, message)
        if feature.min is None or feature.max is None:
            stand_in = "missing" if math.isnan(self.matrix.item(row, position)) else quoted(value)
            sent = quoted(self.sent(row, position))
            message = f"{sent} was not seen in training, and is treated as {stand_in}."
            return Notice("unseen_category", feature.name, message)
        span = f"{feature.display(feature.min)} to {feature.display(feature.max)}"
        return Notice("out_of_range", feature.name, f"{value} is outside the training range, {span}.")
