"""The demo's resources. Each is made only if no earlier start left one."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import httpx

from app.decisions.previews.schemas import EXAMPLE_CANDIDATE
from app.demo.loans import later_loans, loans_csv
from app.deployments.schemas import EXAMPLE_DEPLOYMENT

Json = dict[str, Any]

DEPLOYMENT = "loans"
SPARE = "spare"

_SLOW_FOREST = {"n_trees": 5000}
_LIVE = ("queued", "running", "ready", "succeeded")


class DemoFailed(Exception):
    pass


def call(client: httpx.Client, method: str, address: str, **arguments: Any) -> Json:
    response = client.request(method, address, **arguments)
    answer: Json = response.json()
    if response.is_error:
        raise DemoFailed(answer["detail"])
    return answer


class Stock:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    @cached_property
    def loans(self) -> Json:
        return self.dataset("demo loans")

    @cached_property
    def rules(self) -> Json:
        return self.model("demo rules", "c50", rules=True)

    @cached_property
    def tree(self) -> Json:
        return self.model("demo tree", "cart")

    @cached_property
    def forest(self) -> Json:
        return self.model("demo forest", "random_forest")

    def dataset(self, name: str) -> Json:
        if found := self._find("/v1/datasets", name=name):
            return found
        files = {"file": ("loans.csv", loans_csv())}
        return call(self._client, "POST", "/v1/datasets", files=files, data={"name": name})

    def model(self, name: str, algorithm: str, **params: Any) -> Json:
        model = self._find("/v1/models", _LIVE, name=name) or self._start_training(name, algorithm, params)
        self._wait_for(model)
        return call(self._client, "GET", f"/v1/models/{model['id']}")

    def cancelled_job_id(self, name: str) -> str:
        model = self._find("/v1/models", ["cancelled"], name=name)
        if model is None:
            model = self._start_training(name, "random_forest", _SLOW_FOREST)
            call(self._client, "POST", f"/v1/jobs/{model['job_id']}/cancel")
        return str(model["job_id"])

    def batch(self, model_id: str, dataset_id: str) -> Json:
        batch = self._find("/v1/batch-predictions", _LIVE, model_id=model_id, dataset_id=dataset_id)
        if batch is None:
            body = {"dataset_id": dataset_id, "keep_columns": ["loan_id"]}
            batch = call(self._client, "POST", f"/v1/models/{model_id}/batch-predictions", json=body)
        self._wait_for(batch)
        return batch

    def evaluation(self, model_ids: list[str], dataset_id: str) -> Json:
        body: Json = {"model_ids": model_ids, "dataset_id": dataset_id}
        found = self._find("/v1/evaluations", _LIVE, **body)
        evaluation = found or call(self._client, "POST", "/v1/evaluations", json=body)
        self._wait_for(evaluation)
        return evaluation

    def deployment(self, name: str, model_id: str) -> Json:
        body = EXAMPLE_DEPLOYMENT | {"model_id": model_id}
        found = self._find("/v1/deployments", name=name)
        return found or call(self._client, "PUT", f"/v1/deployments/{name}", json=body)

    def decision(self, name: str, reference: str, applicant: Json) -> Json:
        body, headers = {"reference": reference, "applicant": applicant}, {"Idempotency-Key": reference}
        return call(self._client, "POST", f"/v1/deployments/{name}/decisions", json=body, headers=headers)

    def history(self, name: str) -> None:
        """Decisions on later applicants, and how the approved loans were repaid."""
        made = call(self._client, "GET", "/v1/decisions", params={"deployment": name, "limit": 2})["items"]
        if any(decision["reference"] != SPARE for decision in made):
            return
        repayments = []
        for applicant in later_loans():
            reference, went_bad = applicant.pop("loan_id"), applicant.pop("outcome") == "bad"
            if self.decision(name, reference, applicant)["outcome"] != "decline":
                repayments.append({"reference": reference, "went_bad": went_bad})
        call(self._client, "POST", f"/v1/deployments/{name}/outcomes", json={"outcomes": repayments})

    def preview(self, name: str, model_id: str, dataset_id: str) -> Json:
        body = EXAMPLE_CANDIDATE | {"model_id": model_id, "dataset_id": dataset_id}
        found = self._find("/v1/previews", _LIVE, deployment=name, dataset_id=dataset_id)
        preview = found or call(self._client, "POST", f"/v1/deployments/{name}/preview", json=body)
        self._wait_for(preview)
        return preview

    def key(self, name: str) -> Json:
        """Its secret is thrown away, so nobody can use it."""
        return self._find("/v1/keys", name=name) or call(
            self._client, "POST", "/v1/keys", json={"name": name}
        )

    def _start_training(self, name: str, algorithm: str, params: Json) -> Json:
        body = {"dataset_id": self.loans["id"], "target": "outcome", "algorithm": algorithm}
        return call(self._client, "POST", "/v1/models", json={**body, "name": name, "params": params})

    def _wait_for(self, subject: Json) -> None:
        job = call(self._client, "GET", f"/v1/jobs/{subject['job_id']}", params={"wait": 3600})
        if job["status"] != "succeeded":
            raise DemoFailed(job["error"] or f"Job {job['id']} is {job['status']}.")

    def _find(self, address: str, statuses: Collection[str] = (), **wanted: str) -> Json | None:
        query: Json = {}
        while True:
            page = call(self._client, "GET", address, params=query)
            items: list[Json] = page["items"]
            for item in items:
                if wanted.items() <= item.items() and (not statuses or item["status"] in statuses):
                    return item
            if page["next_cursor"] is None:
                return None
            query = {"cursor": page["next_cursor"]}
