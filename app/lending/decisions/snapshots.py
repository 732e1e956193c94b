"""An applicant as the model saw them, in bytes that monitoring reads by the thousand without parsing."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from app.engine.arrays import BoolArray, FloatArray
from app.lending.policy.assessment import unusable_values
from app.tabular.encoding.encoded import Encoded

_MARKS = {"missing": 1, "unseen": 2}


class Snapshots(NamedTuple):
    """Each is [row, feature]."""

    values: FloatArray
    missing: BoolArray
    unseen: BoolArray


def take_snapshot(encoded: Encoded) -> bytes:
    """Of the first row: its encoded values, and then a byte for each that says whether it was absent."""
    marks = bytearray(len(encoded.features))
    for feature, absence in unusable_values(encoded, 0).items():
        marks[feature] = _MARKS[absence]
    return encoded.matrix[:1].astype("<f8").tobytes() + marks


def read_snapshots(snapshots: Iterable[bytes], n_features: int) -> Snapshots:
    rows = np.frombuffer(
        b"".join(snapshots), [("values", "<f8", (n_features,)), ("marks", "u1", (n_features,))]
    )
    by_column = np.asfortranarray(rows["values"])
    return Snapshots(by_column, rows["marks"] == _MARKS["missing"], rows["marks"] == _MARKS["unseen"])
