"""The demo's resources. Each is made only if no earlier start left one.

A user may give theirs the same names, so the demo knows its own by their content too.
"""

from collections.abc import Collection
from functools import cached_property
from hashlib import sha256
from typing import Any

import httpx

from app.demo.loans import later_loans, loans_csv
from app.lending.deployments.schemas import EXAMPLE_DEPLOYMENT
from app.lending.previews.schemas import EXAMPLE_CANDIDATE

Json = dict[str, Any]

DEPLOYMENT = "loans"
SPARE = "spare"

_SLOW_FOREST = {"n_trees": 5000}
_LIVE = ("queued", "running", "ready", "succeeded")


class DemoFailed(Exception):
    """A call that the demo needs was refused, or one of its jobs failed."""


def call(client: httpx.Client, method: str, address: str, **arguments: Any) -> Json:
    """Make an API call and return its JSON, or raise `DemoFailed`."""
    response = client.request(method, address, **arguments)
    answer: Json = response.json()
    if response.is_error:
        raise DemoFailed(answer["detail"])
    return answer


class DemoResources:
    """An API client whose methods each find one of the demo's resources, or else create it."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._checksum = sha256(loans_csv()).hexdigest()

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

    @cached_property
    def deployment_name(self) -> str:
        return self.deployment(DEPLOYMENT, self.forest["id"])

    def dataset(self, name: str) -> Json:
        if found := self._find("/v1/datasets", name=name, sha256=self._checksum):
            return found
        files = {"file": ("loans.csv", loans_csv())}
        return call(self._client, "POST", "/v1/datasets", files=files, data={"name": name})

    def model(self, name: str, algorithm: str, **params: Any) -> Json:
        model = self._find_model(name, algorithm, _LIVE) or self._start_training(name, algorithm, params)
        self._wait_for(model)
        return call(self._client, "GET", f"/v1/models/{model['id']}")

    def cancelled_job_id(self, name: str) -> str:
        model = self._find_model(name, "random_forest", ["cancelled"])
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

    def decision_batch(self, dataset_id: str) -> Json:
        name, body = self.deployment_name, {"dataset_id": dataset_id, "keep_columns": ["loan_id"]}
        found = self._find("/v1/batch-decisions", _LIVE, deployment=name, dataset_id=dataset_id)
        batch = found or call(self._client, "POST", f"/v1/deployments/{name}/batch-decisions", json=body)
        self._wait_for(batch)
        return batch

    def evaluation(self, model_ids: list[str], dataset_id: str) -> Json:
        body: Json = {"model_ids": model_ids, "dataset_id": dataset_id}
        found = self._find("/v1/evaluations", _LIVE, **body)
        evaluation = found or call(self._client, "POST", "/v1/evaluations", json=body)
        self._wait_for(evaluation)
        return evaluation

    def deployment(self, wanted_name: str, model_id: str) -> str:
        """Return the name of the model's deployment, which gets a number if a user's has the wanted one."""
        body = EXAMPLE_DEPLOYMENT | {"model_id": model_id}
        taken = {each["name"]: each for each in self._list("/v1/deployments")}
        names = [wanted_name, *(f"{wanted_name}-{number}" for number in range(2, len(taken) + 2))]
        if own := [name for name in names if name in taken and _matches_request(taken[name], body)]:
            return own[0]
        name = next(name for name in names if name not in taken)
        call(self._client, "PUT", f"/v1/deployments/{name}", json=body)
        return name

    def decision(self, reference: str, applicant: Json) -> Json:
        query = {"deployment": self.deployment_name, "reference": reference}
        for found in reversed(self._list("/v1/decisions", **query)):
            decision = call(self._client, "GET", f"/v1/decisions/{found['id']}")
            if decision["applicant"] == applicant:
                return decision
        return self._decide(reference, applicant)

    def history(self) -> None:
        """Make decisions on later applicants, and report how the approved loans were repaid."""
        query = {"deployment": self.deployment_name, "limit": 2}
        made = call(self._client, "GET", "/v1/decisions", params=query)["items"]
        if any(decision["reference"] != SPARE for decision in made):
            return
        repayments = []
        for applicant in later_loans():
            reference, went_bad = applicant.pop("loan_id"), applicant.pop("outcome") == "bad"
            if (decision := self._decide(reference, applicant))["outcome"] != "decline":
                repayments.append({"decision_id": decision["id"], "went_bad": went_bad})
        address = f"/v1/deployments/{self.deployment_name}/outcomes"
        call(self._client, "POST", address, json={"outcomes": repayments})

    def preview(self, model_id: str, dataset_id: str) -> Json:
        name = self.deployment_name
        body = EXAMPLE_CANDIDATE | {"model_id": model_id, "dataset_id": dataset_id}
        found = self._find("/v1/previews", _LIVE, deployment=name, dataset_id=dataset_id)
        preview = found or call(self._client, "POST", f"/v1/deployments/{name}/preview", json=body)
        self._wait_for(preview)
        return preview

    def extract(self) -> Json:
        """Return a job that makes a dataset of the deployment's repaid loans."""
        found = self._find("/v1/extracts", _LIVE, deployment=self.deployment_name)
        extract = found or call(self._client, "POST", f"/v1/deployments/{self.deployment_name}/datasets")
        self._wait_for(extract)
        return extract

    def key(self, name: str) -> Json:
        """Return an API key's record. Its secret is thrown away, so nobody can use it."""
        return self._find("/v1/keys", name=name) or call(
            self._client, "POST", "/v1/keys", json={"name": name}
        )

    def _decide(self, reference: str, applicant: Json) -> Json:
        body = {"reference": reference, "applicant": applicant}
        return call(self._client, "POST", f"/v1/deployments/{self.deployment_name}/decisions", json=body)

    def _find_model(self, name: str, algorithm: str, statuses: Collection[str]) -> Json | None:
        """Find a model by its data's checksum, since the dataset may have been deleted and uploaded again."""
        for found in self._find_all("/v1/models", statuses, name=name, algorithm=algorithm, target="outcome"):
            model = call(self._client, "GET", f"/v1/models/{found['id']}")
            if model["dataset"]["sha256"] == self._checksum:
                return model
        return None

    def _start_training(self, name: str, algorithm: str, params: Json) -> Json:
        body = {"dataset_id": self.loans["id"], "target": "outcome", "algorithm": algorithm}
        return call(self._client, "POST", "/v1/models", json={**body, "name": name, "params": params})

    def _wait_for(self, subject: Json) -> None:
        job = call(self._client, "GET", f"/v1/jobs/{subject['job_id']}", params={"wait": 3600})
        if job["status"] != "succeeded":
            raise DemoFailed(job["error"] or f"Job {job['id']} is {job['status']}.")

    def _find(self, address: str, statuses: Collection[str] = (), **wanted: object) -> Json | None:
        return next(iter(self._find_all(address, statuses, **wanted)), None)

    def _find_all(self, address: str, statuses: Collection[str], **wanted: object) -> list[Json]:
        """Return the matching items, oldest first, since a later one may be a user's copy."""
        items = (item for item in reversed(self._list(address)) if wanted.items() <= item.items())
        return [item for item in items if not statuses or item["status"] in statuses]

    def _list(self, address: str, **query: str) -> list[Json]:
        items: list[Json] = []
        while True:
            page = call(self._client, "GET", address, params=query)
            items += page["items"]
            if page["next_cursor"] is None:
                return items
            query["cursor"] = page["next_cursor"]


def _matches_request(version: Json, request: Json) -> bool:
    """Return whether a deployment's version has the model, the cutoffs and the reasons of a request."""
    return (
        version["model_id"] == request["model_id"]
        and request["policy"].items() <= version["policy"].items()
        and {each["text"] for each in request["reasons"]} <= {each["text"] for each in version["reasons"]}
    )
