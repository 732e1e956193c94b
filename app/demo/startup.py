"""The demo's set-up and its greeting: sample loans, models, a prediction and a decline."""

import json
import shlex

import httpx

from app.demo.examples import fill_in_examples, make_spares
from app.demo.resources import DemoResources, Json
from app.predictions.schemas import EXAMPLE_APPLICANT
from leafpath import ApiError, Client, Result, results


def run(base_url: str, key: str, openapi: Json) -> None:
    """Create what earlier starts have not, put the ids into `openapi`'s examples, and print a greeting."""
    access_details = f"  Console: {base_url}/\n  Docs:    {base_url}/docs\n  Key:     {key}"
    # Shown first too, because the demo's jobs may have to wait behind a user's.
    print(f"Leafpath is serving, and sets up its demo.\n{access_details}\n", flush=True)
    try:
        print(_set_up(base_url, key, openapi, access_details), flush=True)
    except ApiError as error:
        print(f"The demo could not be set up: {error}\n{access_details}", flush=True)


def _set_up(base_url: str, key: str, openapi: Json, access_details: str) -> str:
    """Create the demo's resources, and return the greeting."""
    with (
        httpx.Client(timeout=None, trust_env=False) as http,  # no proxy, whatever address the server is on
        Client(base_url, key, http=http, progress=False, on_notice=None) as api,
    ):
        demo = DemoResources(api)
        spares, tree, forest = make_spares(demo), demo.tree, demo.forest
        demo.history()
        decision = demo.decision("A-1001", EXAMPLE_APPLICANT)
        fill_in_examples(openapi, demo, spares, decision)
        answer, decline = api.predict(tree, EXAMPLE_APPLICANT), demo.decline_with_offers()
        n_pending = len(api.search_decisions(deployment=demo.deployment_name, pending=True, limit=1000))
    sections = [
        f"Leafpath is ready, with {demo.loans['rows']:,} generated loans and three models of them:",
        "\n".join(map(_describe_model, (tree, forest, demo.scorecard))),
        _describe_answer(answer),
        f"The scorecard is deployed as {demo.deployment_name!r}, with rules, grades, and the forest as its "
        "challenger.",
        _describe_decision(decline or decision),
        f"The console has {n_pending} referrals to review, the monitoring, and a report for a validator.",
        access_details,
        f"Ask the forest about an applicant:\n\n{_curl_line(base_url, key, forest['id'])}\n",
    ]
    return "\n\n".join(sections)


def _describe_model(model: Result) -> str:
    auc, leaves = model["metrics"]["holdout"]["auc"], model["size"]["leaves"]
    return f"  {model['name']:<15} {model['id']}  holdout AUC {auc:.3f}, {leaves:,} leaves"


def _describe_answer(answer: Result) -> str:
    [path] = answer["paths"]
    risk = answer["probabilities"]["bad"]
    lines = [f"The tree gives one applicant a {risk:.0%} risk of a bad loan, by this path:\n"]
    for step in path["steps"]:
        operand = ", ".join(step["values"]) if "values" in step else step.get("threshold", "")
        test = f"{step['feature']} {step['operator']} {operand}"
        lines.append(f"  {test:<44} has {json.dumps(step['observed']):<8} {step['samples']:>6,} such loans")
    return "\n".join([*lines, f"\n  Rule: {path['rule']}"])


def _describe_decision(decision: results.Decision | results.RecordedDecision) -> str:
    heading = (
        f"Its decision on {decision.reference} is {decision.outcome!r}, at {decision.score:.0f} points:\n"
    )
    reasons = [f"  - {reason.text}" for reason in decision.reasons]
    return "\n".join([heading, *reasons, *map(_describe_offer, decision.counter_offers or [])])


def _describe_offer(offer: Result) -> str:
    amount = offer["changes"]["loan_amount"]
    return (
        f"\n  Counter-offer: it would approve {amount['to']:,} in place of {amount['from']:,}, "
        f"in grade {offer['grade']} at {offer['terms']['rate']:.1%}."
    )


def _curl_line(base_url: str, key: str, model_id: str) -> str:
    headers = ["-H", f"Authorization: Bearer {key}", "-H", "Content-Type: application/json"]
    body = json.dumps({"rows": [EXAMPLE_APPLICANT], "max_paths": 1})
    return shlex.join(["curl", "-s", f"{base_url}/v1/models/{model_id}/predictions", *headers, "-d", body])
