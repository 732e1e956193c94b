import json
from dataclasses import replace
from tempfile import TemporaryFile

import pytest

from app.errors import Problem
from app.tabular.reading.options import Limits, ReadOptions
from app.tabular.reading.reader import read_file
from app.tabular.table import json_cells


class Uploads:
    def __init__(self, client):
        self.client = client

    def send(self, content, **options):
        content = content.encode() if isinstance(content, str) else content
        data = {"options": json.dumps(options)} if options else {}
        return self.client.post("/v1/datasets", files={"file": ("table.csv", content)}, data=data)

    def accepted(self, content, **options):
        """The dataset, with its `values` and `types` by column and the `codes` of its notices."""
        response = self.send(content, **options)
        assert response.status_code == 201, response.text
        dataset = response.json()
        rows = self.client.get(f"/v1/datasets/{dataset['id']}/rows", params={"limit": 2000}).json()["items"]
        dataset["types"] = {column["name"]: column["type"] for column in dataset["columns"]}
        dataset["values"] = {name: [row[name] for row in rows] for name in dataset["types"]}
        dataset["codes"] = [notice["code"] for notice in dataset["notices"]]
        return dataset

    def refused(self, content, status=422, **options):
        """The problem's detail."""
        response = self.send(content, **options)
        assert response.status_code == status, response.text
        return response.json()["detail"]


class Files:
    """Reads files as an upload does, without a server."""

    limits = Limits(max_unpacked_size=2**28, max_columns=5000, max_cells=10**7, max_cell_size=2**20)

    def read(self, content, limits=None, **options):
        with TemporaryFile() as file:
            file.write(content.encode() if isinstance(content, str) else content)
            return read_file(file, ReadOptions(**options), replace(self.limits, **(limits or {})))

    def values(self, content, **options):
        table = self.read(content, **options).table
        return {name: json_cells(table[name]) for name in table.column_names}

    def refused(self, content, status=422, **options):
        with pytest.raises(Problem) as refusal:
            self.read(content, **options)
        assert refusal.value.status == status, refusal.value.detail
        return refusal.value.detail


@pytest.fixture(scope="session")
def files():
    return Files()


@pytest.fixture(scope="session")
def uploads(client):
    return Uploads(client)
