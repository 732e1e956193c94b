"""The demo's resources. Each is made only if no earlier start left one.

A user may give theirs the same names, so the demo knows its own by their content too.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from hashlib import sha256
from io import BytesIO
from typing import Any, TypeVar

from app.demo.loans import later_loans, loans_csv
from app.lending.deployments.schemas import EXAMPLE_DEPLOYMENT
from app.lending.previews.schemas import EXAMPLE_CANDIDATE
from leafpath import Client, Result, results

Json = dict[str, Any]
R = TypeVar("R", bound=Result)

DEPLOYMENT = "loans"
SPARE = "spare"

_MONOTONE = dict.fromkeys(["loan_amount", "term_months", "debt_to_income", "late_payments"], "increasing")
_MONOTONE |= dict.fromkeys(["income", "credit_score", "years_employed"], "decreasing")
_SLOW_FOREST = {"n_trees": 5000}
_FEW = 20
_N_REVIEWED = 240  # the referrals of later applicants wait in the queue
_LIVE = ("queued", "running", "ready", "succeeded")


class DemoResources:
    """Methods that each find one of the demo's resources, or else create it."""

    def __init__(self, api: Client) -> None:
        self._api = api
        self._checksum = sha256(loans_csv()).hexdigest()

    @cached_property
    def loans(self) -> results.DatasetSummary | results.Dataset:
        return self.dataset("demo loans")

    @cached_property
    def rules(self) -> results.ModelDetails:
        return self.model("demo rules", "c50", params={"rules": True})

    @cached_property
    def scorecard(self) -> results.ModelDetails:
        settings = {"params": {"max_depth": 1}, "positive_class": "bad", "monotone": _MONOTONE}
        return self.model("demo scorecard", "gradient_boosting", **settings)

    @cached_property
    def tree(self) -> results.ModelDetails:
        return self.model("demo tree", "cart")

    @cached_property
    def forest(self) -> results.ModelDetails:
        return self.model("demo forest", "random_forest")

    @cached_property
    def deployment_name(self) -> str:
        return self.deployment(DEPLOYMENT, self.scorecard.id, challenger={"model_id": self.forest.id})

    def dataset(self, name: str) -> results.DatasetSummary | results.Dataset:
        if found := _find(self._api.list_datasets(), name=name, sha256=self._checksum):
            return found
        file = BytesIO(loans_csv())
        file.name = "loans.csv"
        return self._api.upload(file, name=name)

    def model(self, name: str, algorithm: str, **settings: Any) -> results.ModelDetails:
        model = self._find_model(name, algorithm, _LIVE) or self._start_training(name, algorithm, settings)
        return self._api.get_model(self._finish(model))

    def cancelled_job_id(self, name: str) -> str:
        model = self._find_model(name, "random_forest", ["cancelled"])
        if model is None:
            model = self._start_training(name, "random_forest", {"params": _SLOW_FOREST})
            self._api.cancel_job(model)
        return model.job_id

    def batch(self, model_id: str, dataset_id: str) -> Result:
        found = _find(self._api.list_batches(), _LIVE, model_id=model_id, dataset_id=dataset_id)
        return (
            self._finish(found)
            if found
            else self._api.create_batch(model_id, dataset_id, keep_columns=["loan_id"])
        )

    def decision_batch(self, dataset_id: str) -> Result:
        name = self.deployment_name
        if found := _find(self._api.list_decision_batches(), _LIVE, deployment=name, dataset_id=dataset_id):
            return self._finish(found)
        return self._api.create_decision_batch(name, dataset_id, keep_columns=["loan_id"])

    def evaluation(self, model_ids: list[str], dataset_id: str) -> Result:
        found = _find(self._api.list_evaluations(), _LIVE, model_ids=model_ids, dataset_id=dataset_id)
        return self._finish(found) if found else self._api.evaluate(model_ids, dataset_id)

    def deployment(self, wanted_name: str, model_id: str, **settings: Any) -> str:
        """Return the name of the model's deployment, which gets a number if a user's has the wanted one."""
        body: Json = EXAMPLE_DEPLOYMENT | {"model_id": model_id, **settings}
        taken = {each.name: each.to_dict() for each in self._api.list_deployments()}
        names = [wanted_name, *(f"{wanted_name}-{number}" for number in range(2, len(taken) + 2))]
        if own := [name for name in names if name in taken and _matches_request(taken[name], body)]:
            return own[0]
        return self._api.deploy(next(name for name in names if name not in taken), **body).name

    def decision(
        self, reference: str, applicant: Json, **wanted: object
    ) -> results.Decision | results.RecordedDecision:
        made = self._api.search_decisions(deployment=self.deployment_name, reference=reference)
        found = _find(made, (), applicant=applicant, **wanted)
        return found or self._api.decide(self.deployment_name, applicant, reference=reference)

    def history(self) -> None:
        """Decide on later applicants, close most of the referrals, and report how the loans were repaid."""
        name = self.deployment_name
        if any(
            not (each.reference or "").startswith(SPARE)
            for each in self._api.search_decisions(deployment=name, limit=3)
        ):
            return
        repayments = []
        for number, applicant in enumerate(later_loans()):
            reference, went_bad = applicant.pop("loan_id"), applicant.pop("outcome") == "bad"
            decision = self._api.decide(name, applicant, reference=reference)
            outcome: str = decision.outcome
            if outcome == "refer" and number < _N_REVIEWED:
                outcome = self._review(decision)
            if outcome == "approve":
                repayments.append({"decision_id": decision.id, "went_bad": went_bad})
        self._api.report_outcomes(name, repayments)

    def decline_with_offers(self) -> results.RecordedDecision | None:
        """Return the history's first decline that has a counter-offer."""
        declines = self._api.search_decisions(deployment=self.deployment_name, outcome="decline", limit=200)
        return next((each for each in reversed(declines) if each.counter_offers), None)

    def repaid_loan(self) -> results.RecordedDecision | None:
        """Return an approval of the demo's history that is already reported as repaid."""
        approvals = self._api.search_decisions(deployment=self.deployment_name, outcome="approve", limit=_FEW)
        return _find(approvals, went_bad=False)

    def preview(self, model_id: str, dataset_id: str) -> Result:
        name = self.deployment_name
        if found := _find(self._api.list_previews(), _LIVE, deployment=name, dataset_id=dataset_id):
            return self._finish(found)
        body: Json = EXAMPLE_CANDIDATE | {"model_id": model_id, "dataset_id": dataset_id}
        return self._api.preview(name, **body)

    def extract(self) -> Result:
        """Return a job that makes a dataset of the deployment's repaid loans."""
        found = _find(self._api.list_extracts(), _LIVE, deployment=self.deployment_name)
        return self._finish(found) if found else self._api.create_extract(self.deployment_name)

    def key(self, name: str) -> Result:
        """Return an API key's record. Its secret is thrown away, so nobody can use it."""
        return _find(self._api.list_keys(), name=name) or self._api.create_key(name=name)

    def _review(self, referral: results.Decision) -> str:
        """Close a referral by a fixed rule, in place of an underwriter, and return its final outcome."""
        note = "The demo closes referrals by their probability."
        if referral.probability < 0.22:
            return self._api.review_decision(referral, outcome="approve", note=note).final_outcome
        reasons = [referral.reasons[0].code]
        return self._api.review_decision(
            referral, outcome="decline", reasons=reasons, note=note
        ).final_outcome

    def _find_model(
        self, name: str, algorithm: str, statuses: Collection[str]
    ) -> results.ModelDetails | None:
        """Find a model by its data's checksum, since the dataset may have been deleted and uploaded again."""
        alike = _find_all(self._api.list_models(), statuses, name=name, algorithm=algorithm, target="outcome")
        models = map(self._api.get_model, alike)
        return next((each for each in models if each.dataset and each.dataset.sha256 == self._checksum), None)

    def _start_training(self, name: str, algorithm: Any, settings: Json) -> results.ModelDetails:
        return self._api.train(
            self.loans, target="outcome", algorithm=algorithm, name=name, wait=False, **settings
        )

    def _finish(self, subject: R) -> R:
        self._api.wait(subject)
        return subject


def _find(items: Sequence[R], statuses: Collection[str] = (), **wanted: object) -> R | None:
    return next(iter(_find_all(items, statuses, **wanted)), None)


def _find_all(items: Sequence[R], statuses: Collection[str], **wanted: object) -> list[R]:
    """Return the matching items of a list, oldest first, since a later one may be a user's copy."""
    matching = (item for item in reversed(items) if all(item[name] == wanted[name] for name in wanted))
    return [item for item in matching if not statuses or item["status"] in statuses]


def _matches_request(version: Json, request: Json) -> bool:
    """Return whether a deployment's version has the model, the cutoffs and the reasons of a request."""
    return (
        version["model_id"] == request["model_id"]
        and request["policy"].items() <= version["policy"].items()
        and {each["text"] for each in request["reasons"]} <= {each["text"] for each in version["reasons"]}
    )
