"""Generated tables, and a model's scores of them as a caller gets them."""

import numpy as np

from tests.api import answer, to_rows
from tests.servers import wait_for_job


def book(n_rows, seed, n_classes=2):
    """`y` depends on `risk` and `region`, and not on `noise`. With no classes, it is a number."""
    rng = np.random.default_rng(seed)
    risk, region = rng.normal(size=n_rows).round(4), rng.choice(["north", "south", "west"], n_rows)
    amount = risk + 0.8 * (region == "south") + rng.normal(0, 0.7, n_rows)
    labels = np.array(["fine", "bad", "worse"])[np.digitize(amount, [0.8, 1.6][: max(n_classes - 1, 0)])]
    noise = rng.random(n_rows).round(6)
    return {"risk": risk, "region": region, "noise": noise, "y": labels if n_classes else amount.round(4)}


def take(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


def join(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def served(api, model, columns):
    """Return the predictions, and the probabilities by class."""
    answers = api.predict(model, to_rows(columns), explain=[])
    shares = {
        name: np.array([each["probabilities"][name] for each in answers]) for name in model["classes"] or []
    }
    return np.array([each["prediction"] for each in answers]), shares


def weighted(columns):
    """Return a sample with fewer of the low-risk rows, and the weights `w` that make up for that."""
    weights = np.where(columns["risk"] > 0.3, 1, 2.5 + 2 * columns["noise"]).round(3)
    return take(columns | {"w": weights}, np.random.default_rng(0).random(len(weights)) < 1 / weights)


def post(api, models, data, **request):
    dataset_id = data if isinstance(data, str) else api.upload(data)
    body = {"model_ids": [model["id"] for model in models], "dataset_id": dataset_id, **request}
    return api.client.post("/v1/evaluations", json=body)


def evaluate(api, models, data, **request):
    response = post(api, models, data, **request)
    wait_for_job(api.client, answer(response, 202)["job_id"])
    return answer(api.client.get(response.headers["Location"]))
