"""Snapshots: an applicant's encoded features as bytes, which monitoring reads in bulk without parsing."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.lending.policy.assessment import unusable_values
from app.tabular.encoding.encoded import Encoded

_MARKS = {"missing": 1, "unseen": 2}


class Snapshots(NamedTuple):
    """The snapshots of many decisions. Each array is indexed by [row, feature]."""

    values: FloatArray
    missing: BoolArray
    unseen: BoolArray


def take_snapshot(encoded: Encoded) -> bytes:
    """Return the first row's encoded values, followed by a byte for each that marks missing or unseen."""
    marks = bytearray(len(encoded.features))
    for feature, absence in unusable_values(encoded, 0).items():
        marks[feature] = _MARKS[absence]
    return encoded.matrix[:1].astype("<f8").tobytes() + marks


def read_snapshots(snapshots: Iterable[bytes], n_features: int) -> Snapshots:
    """Unpack the snapshots of decisions that one model made."""
    rows = np.frombuffer(
        b"".join(snapshots), [("values", "<f8", (n_features,)), ("marks", "u1", (n_features,))]
    )
    by_column = np.asfortranarray(rows["values"])
    return Snapshots(by_column, rows["marks"] == _MARKS["missing"], rows["marks"] == _MARKS["unseen"])
