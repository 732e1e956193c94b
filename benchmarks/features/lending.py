"""Time a lender's calls and pages on a loan book with 800 postal codes, and on one ten times as large."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO

import httpx

from benchmarks.features.timing import Timed, Work, growth_row, timed
from benchmarks.harness import Options, Row, running_server
from benchmarks.loan_book import loan_book
from benchmarks.shapes import TARGET
from leafpath import Client
from tests.api import Api
from tests.servers import ADMIN_KEY, Server

_USUAL_SIZE = 30_000
_TRAINING = {
    "target": TARGET,
    "target_map": {"good": ["good"], "bad": ["bad"]},
    "where": [{"feature": "amount", "operator": ">", "threshold": 1000}],
    "positive_class": "bad",
    "monotone": {"income": "decreasing", "amount": "increasing"},
}
_LIMIT = [{"feature": "amount", "operator": ">", "threshold": 35_000}]
_VERSION = {
    "bad_class": "bad",
    "policy": {"approve_below": 0.15, "decline_from": 0.2},
    "rules": [{"code": "limit", "text": "The amount is too large", "when": _LIMIT, "then": "decline"}],
    "counter_offers": {"vary": {"amount": {"step": 100, "direction": "down"}, "term": {"values": [36, 60]}}},
    "protected": ["band"],
}
_FREE = [
    "amount",
    "term",
    "income",
    "debt_to_income",
    "credit_score",
    "revolving_usage",
    "inquiries",
    "purpose",
]


def run(options: Options) -> Iterator[Row]:
    if not options.wants("lending"):
        return
    with running_server() as server:

        def at_size(n_loans: int) -> dict[str, Timed]:
            calls = _calls(server, n_loans)
            return {name: timed(f"{n_loans:,} loans", work, options.repeats) for name, work in calls.items()}

        usual, tenfold = at_size(_USUAL_SIZE), at_size(10 * _USUAL_SIZE)
        for name in usual:
            yield growth_row(name, usual[name], tenfold[name])


def _calls(server: Server, n_loans: int) -> dict[str, Work]:
    api: Client = Api(server.client).leafpath
    loans = loan_book(n_loans, 800, seed=7).assign(band=lambda table: table.index % 3)
    dataset, tenth = api.upload(loans), api.upload(loans[: n_loans // 10])
    train = partial(api.train, dataset, algorithm="gradient_boosting", exclude=["band"], **_TRAINING)
    model, scorecard = train(), train(params={"max_depth": 1})
    version = _VERSION | {"challenger": {"model_id": scorecard.id}}
    deploy = partial(api.deploy, name := f"loans-{n_loans}", model, **version)
    deploy()
    riskiest = api.predict(model, loans[:100], explain=[])["probability_bad"].nlargest(10).index[-1]
    row = loans.loc[[riskiest]]
    decision, exported = api.decide(name, row), api.export_model(model, format="leafpath").content
    search = {"goal": {"below": 0.1}, "vary": {feature: {} for feature in _FREE}}
    page = partial(_open_page, _sign_in(server))
    return {
        "Train a monotone boosted model on a raw export": train,
        "Train a scorecard": partial(train, params={"max_depth": 1}),
        "Make a version with a challenger, and its reason report": deploy,
        "The same, with the baseline `near_cutoff`": partial(deploy, reason_baseline="near_cutoff"),
        "The cutoff table, under rules": partial(api.get_deployment_cutoffs, name),
        "Decide a tenth of the loans in a batch": partial(api.create_decision_batch, name, tenth),
        "Preview on that tenth, with fairness and swap sets": partial(
            api.preview, name, model, dataset_id=tenth, **version
        ),
        "Counterfactuals over 8 features": partial(api.find_counterfactuals, model, row, **search),
        "A what-if curve": partial(api.get_what_if, model, row, feature="income"),
        "Partial dependence": partial(api.get_partial_dependence, model, feature="income"),
        "The scorecard's points": partial(api.get_scorecard, scorecard),
        "The model's report": partial(api.get_report, model),
        "Export the model": partial(api.export_model, model, format="leafpath"),
        "Import that file": lambda: api.upload_model(BytesIO(exported)),
        "Console: the training form": partial(page, f"datasets/{dataset.id}/train"),
        "Console: the model": partial(page, f"models/{model.id}"),
        "Console: its features": partial(page, f"models/{model.id}/features"),
        "Console: the form to deploy": partial(page, "deploy", model_id=model.id),
        "Console: the policy": partial(page, f"deployments/{name}/policy"),
        "Console: a decision with its curves": partial(page, f"decisions/{decision.id}"),
    }


def _sign_in(server: Server) -> httpx.Client:
    browser = server.client_with(None)
    browser.post("/console/sign-in", data={"key": ADMIN_KEY}, headers={"Sec-Fetch-Site": "same-origin"})
    return browser


def _open_page(browser: httpx.Client, address: str, **query: str) -> None:
    browser.get(f"/console/{address}", params=query).raise_for_status()
