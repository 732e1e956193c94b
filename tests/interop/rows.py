"""Test rows with missing values and unseen categories."""

import random

from tests.api import to_rows
from tests.predictions.applicants import FEATURES, loans


def loan_rows(count=150):
    return [{name: row[name] for name in FEATURES} for row in to_rows(loans())[:count]]


def spoil(rows, features):
    """Return copies of the rows with missing values in every column, and with unseen categories."""
    rng = random.Random(0)

    def other(value):
        return (
            "never seen" if isinstance(value, str) and not value[0].isdigit() and rng.random() < 0.5 else None
        )

    return [
        {name: other(row[name]) if rng.random() < 0.2 else row[name] for name in features} for row in rows
    ]


def scores_of(predictions):
    return [
        list(each["probabilities"].values()) if "probabilities" in each else [each["prediction"]]
        for each in predictions
    ]
