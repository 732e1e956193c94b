"""What a model's inputs usually look like, and the notices for rows that depart from it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.engine.arrays import BoolArray, FloatArray
from app.errors import Notice
from app.tabular.encoding.encoded import Encoded
from app.tabular.encoding.feature import Feature

NoticesByRow = dict[int, list[Notice]]
Range = tuple[float, float]


@dataclass(frozen=True)
class UsualValues:
    """What is usual for one feature."""

    may_be_missing: bool
    may_be_new: bool = False
    """Whether categories that training never saw are usual, as among towns."""
    ranges: Sequence[Range] = ()
    """The ranges in which a numeric or date value is usual, in ascending order and with both ends
    included."""
    has_gaps: bool = False
    """Whether the `ranges` leave out part of the training range, as between real values and an outlier."""
    median: float | None = None
    spread: float | None = None
    """The interquartile range or, if that is 0, the standard deviation. It is None for a constant."""
    decimals: int | None = None
    """The most decimal places of a training value, which is 0 for whole numbers. None if they are many."""
    step_categories: Sequence[str] = ()
    """The categories that a preparation step names, and that no training row had."""

    def is_outside(self, values: FloatArray) -> BoolArray:
        """Return whether each value lies in none of the `ranges`. A missing value does not."""
        edges, is_outside = self._intervals
        return is_outside.take(edges.searchsorted(values, "right"))

    @cached_property
    def _intervals(self) -> tuple[FloatArray, BoolArray]:
        """The sorted edges of the ranges, and whether each interval is outside. NaN sorts into the last."""
        edges = [edge for low, high in self.ranges for edge in (low, math.nextafter(high, math.inf))]
        return np.maximum.accumulate([*edges, math.inf]), np.arange(len(edges) + 2) % 2 == 0


@dataclass(frozen=True)
class UsualInputs:
    """What is usual for a model's rows. It is stored in the model."""

    features: Sequence[UsualValues]
    max_missing: int
    """The maximum number of missing values in a usual row, among the features that may be missing."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls([UsualValues(**each) for each in stored["features"]], stored["max_missing"])

    def notices(self, encoded: Encoded) -> NoticesByRow:
        """Return all notices about the rows' values, whether unusual or not, for the rows that have any."""
        by_row = {row: encoded.notices(row) for row in encoded.rows_with_notices()} if encoded.flags else {}
        for row, notice in self._unflagged_notices(encoded):
            by_row.setdefault(row, []).append(notice)
        return by_row

    def find_unusual(self, encoded: Encoded) -> NoticesByRow:
        """Return only the notices that mark an unusual input, for the rows that have any."""
        by_row: NoticesByRow = defaultdict(list)
        for position, flags in sorted(encoded.flags.items()):
            for row in self._unusual_among(encoded, position, list(flags)):
                by_row[row].append(encoded.notice(row, position))
        for row, notice in self._unflagged_notices(encoded):
            by_row[row].append(notice)
        return dict(by_row)

    def mark_unusual(self, encoded: Encoded) -> BoolArray:
        """Return whether each row has an unusual input."""
        is_unusual = np.zeros(len(encoded.matrix), np.bool_)
        is_unusual[list(self.find_unusual(encoded))] = True
        return is_unusual

    def _unusual_among(self, encoded: Encoded, position: int, rows: list[int]) -> list[int]:
        """Return those of the flagged rows whose value is an unusual new category or far out of range."""
        usual, values = self.features[position], encoded.matrix[rows, position]
        if encoded.features[position].kind == "categorical":
            # A new category that `pool` took in is not NaN: the trees know its pool.
            # An imported model's pool of other codes is only a branch, and no evidence.
            is_unusual = (np.isnan(values) | encoded.features[position].is_coded) & (not usual.may_be_new)
        else:
            is_unusual = usual.is_outside(values)
        return [
            row for row in np.compress(is_unusual, rows).tolist() if not encoded.was_missing(row, position)
        ]

    def _unflagged_notices(self, encoded: Encoded) -> Iterator[tuple[int, Notice]]:
        """Yield the unusual inputs that the encoder misses, since it knows only ranges and categories."""
        if (is_missing := encoded.missing_cells()) is not None:
            yield from self._unexpected_missing_notices(encoded.features, is_missing)
        for position in self._positions_with_gaps:
            is_far = self.features[position].is_outside(encoded.matrix[:, position])
            for row in is_far.nonzero()[0].tolist():
                if row not in encoded.flags.get(position, ()):
                    message = f"{encoded.observed(row, position)} is far from nearly all values in training."
                    yield row, Notice("out_of_range", encoded.features[position].name, message)

    def _unexpected_missing_notices(
        self, features: Sequence[Feature], is_missing: NDArray[np.bool_]
    ) -> Iterator[tuple[int, Notice]]:
        for cell in (is_missing > self._may_be_missing).ravel().nonzero()[0].tolist():
            row, position = divmod(cell, len(features))
            message = "The value is missing, which it was in no or almost no training row."
            yield row, Notice("unexpected_missing", features[position].name, message)
        n_missing = (is_missing & self._may_be_missing).sum(axis=1)
        for row in (n_missing > self.max_missing).nonzero()[0].tolist():
            count = np.count_nonzero(is_missing[row])
            message = (
                f"The row lacks {count} of its {len(features)} values, too many for the model to assess."
            )
            yield row, Notice("unexpected_missing", None, message)

    @cached_property
    def _may_be_missing(self) -> BoolArray:
        return np.array([each.may_be_missing for each in self.features])

    @cached_property
    def _positions_with_gaps(self) -> list[int]:
        return [position for position, each in enumerate(self.features) if each.has_gaps]
