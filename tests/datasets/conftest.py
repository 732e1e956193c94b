import json

import pytest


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


@pytest.fixture(scope="session")
def uploads(client):
    return Uploads(client)
