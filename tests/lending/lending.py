"""Short ways to deploy and decide through HTTP, and a small generated book of loans."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np

from tests.api import answer
from tests.servers import wait_for_job

POLICY = {"approve_below": 0.3, "decline_from": 0.5}
REFER_ALL = {"approve_below": 0, "decline_from": 1}
RISKY = {"income": 12, "debt": 0.9, "job": "temp"}
SAFE = {"income": 90, "debt": 0.05, "job": "clerk"}


def book(n_rows=3000, seed=0):
    """Return loans, where a low or missing income, a high debt and temporary work raise the risk."""
    rng = np.random.default_rng(seed)
    income, debt = rng.uniform(10, 100, n_rows).round(1), rng.random(n_rows).round(3)
    job, is_missing = rng.choice(["clerk", "smith", "temp"], n_rows), rng.random(n_rows) < 0.1
    margin = -3.6 + np.where(is_missing, 2.5, (55 - income) / 18) + 2.5 * debt + 1.2 * (job == "temp")
    is_bad = rng.random(n_rows) < 1 / (1 + np.exp(-margin))
    return {
        "income": np.where(is_missing, None, income),
        "debt": debt,
        "job": job,
        "y": np.where(is_bad, "bad", "good"),
    }


def version_request(model, **changes):
    return {"model_id": model["id"], "bad_class": model["positive_class"], "policy": POLICY, **changes}


def when(feature, operator, operand=None):
    operands = {} if operand is None else {"values" if isinstance(operand, list) else "threshold": operand}
    return {"feature": feature, "operator": operator, **operands}


def rule(code, *conditions, then="decline"):
    return {"code": code, "text": f"The text of {code}", "when": conditions, "then": then}


def moment():
    return datetime.now(UTC).isoformat()


def at_once(call, items):
    """Several at a time, so that decisions share their commits."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(call, items))


class Lender:
    """One deployment, under a name that no other test uses."""

    def __init__(self, client, name=None):
        self.client, self.name = client, name or f"test-{secrets.token_hex(4)}"
        self.url = f"/v1/deployments/{self.name}"

    def put(self, model, **changes):
        return self.client.put(self.url, json=version_request(model, **changes))

    def deploy(self, model, **changes):
        """Some tests need a table that predicts perfectly. Those of leakage itself use `put`."""
        self.version = answer(self.put(model, **{"accept": ["leakage"], **changes}))
        return self

    def post(self, applicant, key=None, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.client.post(
            f"{self.url}/decisions", json={"applicant": applicant, **body}, headers=headers
        )

    def decide(self, applicant, key=None, **body):
        return answer(self.post(applicant, key, **body), 201)

    def decide_all(self, applicants):
        """Decide all the applicants, each with its position as its reference."""
        return at_once(lambda n: self.decide(applicants[n], reference=n), range(len(applicants)))

    def search(self, **query):
        query = {"deployment": self.name, "limit": 1000, **query}
        return answer(self.client.get("/v1/decisions", params=query))["items"]

    def replay(self, decision):
        return answer(self.client.post(f"/v1/decisions/{decision['id']}/replay"))

    def preview(self, model, **changes):
        started = self.client.post(f"{self.url}/preview", json=version_request(model, **changes))
        wait_for_job(self.client, answer(started, 202)["job_id"])
        return answer(self.client.get(started.headers["location"]))

    def report(self, *outcomes):
        return self.client.post(f"{self.url}/outcomes", json={"outcomes": outcomes})

    def review(self, decision, **body):
        body = {"outcome": "approve", "note": "Checked", **body}
        return self.client.post(f"/v1/decisions/{decision['id']}/review", json=body)

    def audit(self, **query):
        return answer(self.client.get("/v1/audit", params={"deployment": self.name, **query}))["items"]

    def erase(self, **body):
        return self.client.post("/v1/decisions/erase", json={"deployment": self.name, **body})

    def monitor(self, **query):
        return answer(self.client.get(f"{self.url}/monitoring", params=query))
