"""Kills a busy service at a random moment, and checks that all that it had acknowledged is there, once."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx

from leafpath import NoAnswer
from tests.api import Api, answer, to_csv
from tests.lending.lending import RISKY, Lender, book
from tests.servers import wait_for_job, wait_until

FOREST = {"algorithm": "random_forest", "seed": 1, "params": {"n_trees": 40}}


class Customers:
    """Simulated callers who upload, train and decide without a pause, and remember every answer."""

    def __init__(self, server):
        self._server, self._client, self._api = server, server.client, Api(server.client)
        self._content, self._numbers = to_csv(book()), count()
        self._dataset = self._api.upload(self._content)
        self._model = self._api.train(self._dataset, **FOREST)
        self._lender = Lender(server.client).deploy(self._model)
        self.datasets, self.models, self.decisions, self._unanswered = [], [], {}, set()

    def crash(self, seconds):
        """kill -9 the service once it has been busy for that long, and start it again."""
        before = self._counts()
        with ThreadPoolExecutor() as pool:
            work = [self._upload, self._train, self._decide, self._decide]
            customers = [pool.submit(_until_the_service_dies, each) for each in work]
            try:
                wait_until(lambda: all(now > then for now, then in zip(self._counts(), before, strict=True)))
                time.sleep(seconds)
            finally:
                self._server.kill()
        for customer in customers:
            customer.result()
        self._server.start()
        for job in answer(self._client.get("/v1/jobs", params={"limit": 1}))["items"]:
            wait_for_job(self._client, job["id"])  # or it could be killed three times, and rightly fail

    def check(self):
        self._check_datasets()
        self._check_models()
        self._check_decisions()

    def _counts(self):
        return len(self.datasets), len(self.models), len(self.decisions)

    def _upload(self):
        self.datasets.append(self._api.upload(self._content))

    def _train(self):
        self.models.append(answer(self._api.post_model(self._dataset, **FOREST), 202))
        wait_for_job(self._client, self.models[-1]["job_id"])

    def _decide(self, key=None):
        key = key or f"k{next(self._numbers)}"
        self._unanswered.add(key)
        self.decisions[key] = self._lender.decide(RISKY, key, reference=key)
        self._unanswered.remove(key)

    def _check_datasets(self):
        """Check the stored datasets. One whose answer was lost may be there too, but must be whole."""
        stored = [dataset["id"] for dataset in self._list("/v1/datasets")]
        assert set(self.datasets) <= set(stored)
        for dataset_id in stored:
            address = f"/v1/datasets/{dataset_id}"
            assert self._client.get(f"{address}/file").content == self._content
            assert answer(self._client.get(f"{address}/rows", params={"limit": 1}))["items"]

    def _check_models(self):
        stored = self._list("/v1/models")
        assert {model["id"] for model in self.models} <= {model["id"] for model in stored}
        assert len(self._list("/v1/jobs")) == len(stored)
        for model in stored:
            assert self._api.model(model)["checksum"] == self._model["checksum"]
            assert self._api.predict(model, [RISKY]) == self._api.predict(self._model, [RISKY])

    def _check_decisions(self):
        for key in list(self._unanswered):
            self._decide(key)
        stored = self._list("/v1/decisions")
        assert sorted(decision["reference"] for decision in stored) == sorted(self.decisions)
        assert all(self.decisions[each["reference"]].items() <= each.items() for each in stored)

    def _list(self, address):
        items, query = [], {"limit": 1000}
        while True:
            page = answer(self._client.get(address, params=query))
            items += page["items"]
            if page["next_cursor"] is None:
                return items
            query["cursor"] = page["next_cursor"]


def _until_the_service_dies(work):
    with suppress(httpx.TransportError, NoAnswer):
        while True:
            work()
