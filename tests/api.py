"""Short ways to upload, train and predict through HTTP."""

import csv
import io
import json

import numpy as np

from tests.servers import wait_for_job


def to_csv(columns):
    file = io.StringIO()
    cells = (np.asarray(column, dtype=object).tolist() for column in columns.values())
    csv.writer(file).writerows([columns, *zip(*cells, strict=True)])
    return file.getvalue().encode()


def to_rows(columns):
    cells = (np.asarray(column, dtype=object).tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def answer(response, status=200):
    assert response.status_code == status, response.text
    return json.loads(response.content, parse_constant=_refuse_constant)


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def notice_codes(body):
    return {(notice["code"], notice["field"]) for notice in body["notices"]}


class Api:
    def __init__(self, client):
        self.client = client

    def upload(self, content, **options):
        """Upload bytes, or {name: values} with None for a missing value, and return the dataset's id."""
        files = {"file": ("table.csv", content if isinstance(content, bytes) else to_csv(content))}
        response = self.client.post("/v1/datasets", files=files, data={"options": json.dumps(options)})
        return answer(response, 201)["id"]

    def post_model(self, data, **request):
        """`data` is a dataset's id, or what `upload` takes."""
        dataset_id = data if isinstance(data, str) else self.upload(data)
        return self.client.post(
            "/v1/models", json={"dataset_id": dataset_id, "target": "y", "algorithm": "cart", **request}
        )

    def train(self, data, **request):
        started = answer(self.post_model(data, **request), 202)
        wait_for_job(self.client, started["job_id"])
        return self.model(started)

    def post_import(self, content, **options):
        return self.client.post(
            "/v1/models/import", files={"file": ("model", content)}, data={"options": json.dumps(options)}
        )

    def import_model(self, content, **options):
        started = answer(self.post_import(content, **options), 202)
        wait_for_job(self.client, started["job_id"])
        return self.model(started)

    def model(self, model):
        return answer(self.client.get(f"/v1/models/{model['id']}"))

    def tree(self, model, tree=0):
        return answer(self.client.get(f"/v1/models/{model['id']}/trees/{tree}"))

    def nodes(self, model, tree=0):
        return self.tree(model, tree)["nodes"]

    def rules(self, model):
        return answer(self.client.get(f"/v1/models/{model['id']}/rules"))

    def post_rows(self, model, rows, **request):
        return self.client.post(f"/v1/models/{model['id']}/predictions", json={"rows": rows, **request})

    def predict(self, model, rows, **request):
        return answer(self.post_rows(model, rows, **request))["predictions"]

    def post_batch(self, model, dataset_id, **request):
        address = f"/v1/models/{model['id']}/batch-predictions"
        return self.client.post(address, json={"dataset_id": dataset_id, **request})

    def score_batch(self, model, dataset_id, **request):
        """Score a dataset as a batch, and return the bytes of the result."""
        batch = answer(self.post_batch(model, dataset_id, **request), 202)
        wait_for_job(self.client, batch["job_id"])
        return self.client.get(batch["result_url"]).raise_for_status().content
