"""Fixtures that the lending tests share: loans, models and a deployment."""

import pytest

from tests.api import answer
from tests.lending.lending import Lender, book


@pytest.fixture(scope="package")
def loans(api):
    return api.upload(book())


@pytest.fixture(scope="package")
def tree(api, loans):
    return api.train(loans, params={"min_samples_leaf": 40})


@pytest.fixture(scope="package")
def forest(api, loans):
    return api.train(loans, algorithm="random_forest", params={"n_trees": 30, "min_samples_leaf": 10})


@pytest.fixture
def lender(client):
    return Lender(client)


@pytest.fixture(scope="package")
def hmeq(api, shared):
    return api.upload((shared / "data/hmeq.csv").read_bytes())


@pytest.fixture(scope="package")
def hmeq_rows(client, hmeq):
    rows, query = [], {"limit": 1000}
    while True:
        page = answer(client.get(f"/v1/datasets/{hmeq}/rows", params=query))
        rows += page["items"]
        if page["next_cursor"] is None:
            return rows
        query["cursor"] = page["next_cursor"]
