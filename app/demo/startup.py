"""The demo's set-up and its greeting: sample loans, two models, a prediction and a decision."""

import json
import shlex

import httpx

from app.demo.examples import fill_in_examples, make_spares
from app.demo.resources import DemoResources, Json
from app.predictions.schemas import EXAMPLE_APPLICANT
from leafpath import ApiError, Client, Result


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
        answer = api.predict(tree, EXAMPLE_APPLICANT)
    sections = [
        f"Leafpath is ready, with {demo.loans['rows']:,} generated loans and two models of them:",
        "\n".join(map(_describe_model, (tree, forest))),
        _describe_answer(answer),
        _describe_decision(decision),
        access_details,
        f"Ask the forest about the same applicant:\n\n{_curl_line(base_url, key, forest['id'])}\n",
    ]
    return "\n\n".join(sections)


def _describe_model(model: Result) -> str:
    auc, leaves = model["metrics"]["holdout"]["auc"], model["size"]["leaves"]
    return f"  {model['name']:<12} {model['id']}  holdout AUC {auc:.3f}, {leaves:,} leaves"


def _describe_answer(answer: Result) -> str:
    [path] = answer["paths"]
    risk = answer["probabilities"]["bad"]
    lines = [f"The tree gives one applicant a {risk:.0%} risk of a bad loan, by this path:\n"]
    for step in path["steps"]:
        operand = ", ".join(step["values"]) if "values" in step else step.get("threshold", "")
        test = f"{step['feature']} {step['operator']} {operand}"
        lines.append(f"  {test:<44} has {json.dumps(step['observed']):<8} {step['samples']:>6,} such loans")
    return "\n".join([*lines, f"\n  Rule: {path['rule']}"])


def _describe_decision(decision: Result) -> str:
    heading = (
        f"The forest is deployed as {decision['deployment']!r}. Its decision on that applicant is "
        f"{decision['outcome']!r}, at {decision['score']:.0f} points:\n"
    )
    return "\n".join([heading, *(f"  - {reason['text']}" for reason in decision["reasons"])])


def _curl_line(base_url: str, key: str, model_id: str) -> str:
    headers = ["-H", f"Authorization: Bearer {key}", "-H", "Content-Type: application/json"]
    body = json.dumps({"rows": [EXAMPLE_APPLICANT], "max_paths": 1})
    return shlex.join(["curl", "-s", f"{base_url}/v1/models/{model_id}/predictions", *headers, "-d", body])
