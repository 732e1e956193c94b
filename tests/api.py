"""Short ways to upload, train and predict through HTTP."""

import csv
import io
import json
from functools import cached_property

import numpy as np

from leafpath import Client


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
    """The Python client, with the tests' defaults and plain JSON. A `post_` method gives the raw response."""

    def __init__(self, client):
        self.client = client

    @cached_property
    def leafpath(self):
        """A retry would hide the failure that a test should see."""
        return Client(http=self.client, retries=0, progress=False, on_notice=None)

    def upload(self, content, **options):
        """Upload bytes, or {name: values} with None for a missing value, and return the dataset's id."""
        file = io.BytesIO(content if isinstance(content, bytes) else to_csv(content))
        file.name = "table.csv"
        return self.leafpath.upload(file, options=options).id

    def _model_request(self, data, request):
        """`data` is a dataset's id, or what `upload` takes."""
        dataset_id = data if isinstance(data, str) else self.upload(data)
        return {"dataset_id": dataset_id, "target": "y", "algorithm": "cart", **request}

    def post_model(self, data, **request):
        return self.client.post("/v1/models", json=self._model_request(data, request))

    def train(self, data, **request):
        return self.leafpath.train(**self._model_request(data, request)).to_dict()

    def post_import(self, content, **options):
        return self.client.post(
            "/v1/models/import", files={"file": ("model", content)}, data={"options": json.dumps(options)}
        )

    def import_model(self, content, **options):
        content = content.encode() if isinstance(content, str) else bytes(content)
        return self.leafpath.import_model(content, **options).to_dict()

    def model(self, model):
        return self.leafpath.get_model(model["id"]).to_dict()

    def tree(self, model, tree=0):
        return self.leafpath.get_tree(model["id"], tree).to_dict()

    def nodes(self, model, tree=0):
        return self.tree(model, tree)["nodes"]

    def rules(self, model):
        return self.leafpath.get_rules(model["id"]).to_dict()

    def post_rows(self, model, rows, **request):
        return self.client.post(f"/v1/models/{model['id']}/predictions", json={"rows": rows, **request})

    def predict(self, model, rows, **request):
        return self.leafpath.predict_rows(model["id"], rows, **request)["predictions"]

    def post_batch(self, model, dataset_id, **request):
        address = f"/v1/models/{model['id']}/batch-predictions"
        return self.client.post(address, json={"dataset_id": dataset_id, **request})

    def score_batch(self, model, dataset_id, **request):
        """Score a dataset as a batch, and return the bytes of the result."""
        batch = self.leafpath.create_batch(model["id"], dataset_id, **request)
        return self.leafpath.download_batch(batch).content
