"""The models that the tests of counterfactuals share."""

import pytest

from tests.counterfactuals.book import FEATURES, PREPARE, book

_REQUESTS = {
    "forest": {"algorithm": "random_forest", "params": {"n_trees": 10}, "prepare": PREPARE},
    "boosted": {"algorithm": "gradient_boosting", "params": {"n_trees": 25}},
    "c50": {"algorithm": "c50", "params": {"trials": 3}},
    "rules": {"algorithm": "c50", "params": {"rules": True}},
}


@pytest.fixture(scope="package")
def loans(api):
    return api.upload(book())


@pytest.fixture(scope="package")
def models(api, loans):
    return {kind: api.train(loans, features=FEATURES, **request) for kind, request in _REQUESTS.items()}
