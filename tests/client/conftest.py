"""A Python client of the shared server, and a model and a deployment of generated loans."""

import io
from uuid import uuid4

import pandas as pd
import pytest

from app.demo.loans import loans_csv
from leafpath import Client
from tests.servers import ADMIN_KEY


@pytest.fixture(scope="module")
def leafpath(server):
    with Client(server.url, ADMIN_KEY, on_notice=None) as leafpath:
        yield leafpath


@pytest.fixture(scope="module")
def loans():
    return pd.read_csv(io.BytesIO(loans_csv()), nrows=600).set_index("loan_id")


@pytest.fixture(scope="module")
def dataset(leafpath, loans):
    return leafpath.upload(loans)


@pytest.fixture(scope="module")
def model(leafpath, dataset):
    return leafpath.train(dataset, target="outcome", algorithm="random_forest", params={"n_trees": 5})


@pytest.fixture(scope="module")
def deployment(leafpath, model):
    policy = {"approve_below": 0.15, "decline_from": 0.3}
    return leafpath.deploy(f"client-{uuid4()}", model, bad_class="bad", policy=policy)
