"""A book of loans with every kind of field that can be varied, and its models in this process."""

import numpy as np

from app.infra.resources import Resources
from app.infra.storage import Storage
from app.models.service import load_model
from app.settings import Settings
from tests.api import to_rows

FEATURES = ["amount", "term", "instalment", "income", "debt", "job", "since"]
PREPARE = [
    {"step": "missing", "columns": "income", "values": [50]},
    {"step": "fill", "columns": "income", "method": "mean"},
    {"step": "missing", "columns": "job", "values": ["refused"]},
    {"step": "fill", "columns": "job", "value": "Not stated"},
    {"step": "map", "columns": "job", "map": {"clerk": "office", "typist": "office"}},
]


def book(n_rows=1500, seed=0):
    """Return loans, of which the safest have an income of 50, and a job that they refused to state."""
    rng = np.random.default_rng(seed)
    amount, term = rng.integers(10, 300, n_rows) * 100, rng.choice([12, 24, 36, 48, 60], n_rows)
    instalment, income = (amount / term * 1.13).round(2), rng.integers(20, 80, n_rows)
    debt, days = rng.random(n_rows), rng.integers(0, 300, n_rows)
    job = rng.choice(["clerk", "typist", "smith", "temp", "refused"], n_rows)
    margin = -5.5 + amount / 9000 + instalment / income / 12 + 2 * debt + days / 200
    margin += 1.5 * (job == "temp") - 3 * (job == "refused") - 3 * (income == 50)
    return {
        "amount": amount,
        "term": term,
        "instalment": instalment,
        "income": income,
        "debt": np.where(rng.random(n_rows) < 0.1, None, debt),
        "job": job,
        "since": (np.datetime64("2024-01-01") + days).astype(str),
        "deposit": rng.integers(0, 50, n_rows) * 100,
        "y": np.where(rng.random(n_rows) < 1 / (1 + np.exp(-margin)), "bad", "good"),
    }


def applicants(count, seed=1):
    return to_rows({name: values for name, values in book(count, seed).items() if name != "y"})


def changed(row, alternative):
    return row | {name: change["to"] for name, change in alternative["changes"].items()}


def in_memory(server, model):
    """Return the `Model` that the server would score with."""
    settings = Settings(data_dir=server.data_dir, storage_url=server.env.get("LEAFPATH_STORAGE_URL"))
    return load_model(Resources(settings, server.database(), Storage(settings)), model["id"])
