"""The `uploads` fixture, which sends files to the shared server."""

import json

import pytest

from tests.api import answer
from tests.tabular.reading.samples import summarise


class Uploads:
    def __init__(self, client):
        self.client = client

    def send(self, content, **options):
        content = content.encode() if isinstance(content, str) else content
        data = {"options": json.dumps(options)} if options else {}
        return self.client.post("/v1/datasets", files={"file": ("table.csv", content)}, data=data)

    def accepted(self, content, **options):
        """Check that the file is accepted, and return the dataset with its values."""
        dataset = answer(self.send(content, **options), 201)
        page = self.client.get(f"/v1/datasets/{dataset['id']}/rows", params={"limit": 2000})
        return summarise(dataset, answer(page)["items"])

    def refused(self, content, status=422, **options):
        """Check that the file is refused with this status, and return the error's detail."""
        return answer(self.send(content, **options), status)["detail"]


@pytest.fixture(scope="session")
def uploads(client):
    return Uploads(client)
