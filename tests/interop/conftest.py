"""The fixtures that the ONNX and inference protocol tests share."""

import csv

import pytest

from tests.predictions.applicants import FEATURES, loans


@pytest.fixture(scope="session")
def loans_id(api):
    return api.upload(loans())


@pytest.fixture(scope="session")
def train_on_loans(api, loans_id):
    def train(target="binary", **request):
        return api.train(loans_id, **{"target": target, "features": FEATURES, **request})

    return train


@pytest.fixture(scope="session")
def forest(train_on_loans):
    return train_on_loans(algorithm="random_forest", params={"n_trees": 15})


@pytest.fixture(scope="session")
def public_rows(shared):
    """Return a public file's rows, with numbers parsed and None for a missing value."""

    def cell(text):
        try:
            return float(text)
        except ValueError:
            return text or None

    def read(name):
        with (shared / "data" / name).open(newline="") as file:
            return [{field: cell(text) for field, text in row.items()} for row in csv.DictReader(file)]

    return read
