"""`leafpath serve --demo`: sample loans, two models, a prediction and a decision, all made over HTTP."""

import json
import shlex

import httpx

from app.demo.examples import fill_in_examples, make_spares
from app.demo.stock import DEPLOYMENT, DemoFailed, Json, Stock, call
from app.predictions.schemas import EXAMPLE_APPLICANT


def run(base_url: str, key: str, openapi: Json) -> None:
    """Make what earlier starts have not, put its ids into the examples of `openapi`, and show the way in."""
    headers = {"Authorization": f"Bearer {key}"}
    try:
        with httpx.Client(base_url=base_url, headers=headers, timeout=None, trust_env=False) as client:
            stock = Stock(client)
            spares, tree, forest = make_spares(stock), stock.tree, stock.forest
            stock.history(DEPLOYMENT)
            decision = stock.decision(DEPLOYMENT, "A-1001", EXAMPLE_APPLICANT)
            fill_in_examples(openapi, stock, spares, decision)
            address = f"/v1/models/{tree['id']}/predictions"
            [answer] = call(client, "POST", address, json={"rows": [EXAMPLE_APPLICANT]})["predictions"]
    except (DemoFailed, httpx.TransportError) as error:
        print(f"The demo could not be set up: {error}\n  Docs: {base_url}/docs", flush=True)
        return
    sections = [
        f"Leafpath is ready, with {stock.loans['rows']:,} generated loans and two models of them:",
        "\n".join(map(_describe_model, (tree, forest))),
        _describe_answer(answer),
        _describe_decision(decision),
        f"  Console: {base_url}/\n  Docs:    {base_url}/docs\n  Key:     {key}",
        f"Ask the forest about the same applicant:\n\n{_curl_line(base_url, key, forest['id'])}\n",
    ]
    print("\n\n".join(sections), flush=True)


def _describe_model(model: Json) -> str:
    auc, leaves = model["metrics"]["holdout"]["auc"], model["size"]["leaves"]
    return f"  {model['name']:<12} {model['id']}  holdout AUC {auc:.3f}, {leaves:,} leaves"


def _describe_answer(answer: Json) -> str:
    [path] = answer["paths"]
    risk = answer["probabilities"]["bad"]
    lines = [f"The tree gives one applicant a {risk:.0%} risk of a bad loan, by this path:\n"]
    for step in path["steps"]:
        operand = ", ".join(step["values"]) if "values" in step else step.get("threshold", "")
        test = f"{step['feature']} {step['operator']} {operand}"
        lines.append(f"  {test:<44} has {json.dumps(step['observed']):<8} {step['samples']:>6,} such loans")
    return "\n".join([*lines, f"\n  Rule: {path['rule']}"])


def _describe_decision(decision: Json) -> str:
    heading = (
        f"The forest is deployed as {decision['deployment']!r}. Its decision on that applicant is "
        f"{decision['outcome']!r}, at {decision['score']:.0f} points:\n"
    )
    return "\n".join([heading, *(f"  - {reason['text']}" for reason in decision["reasons"])])


def _curl_line(base_url: str, key: str, model_id: str) -> str:
    headers = ["-H", f"Authorization: Bearer {key}", "-H", "Content-Type: application/json"]
    body = json.dumps({"rows": [EXAMPLE_APPLICANT], "max_paths": 1})
    return shlex.join(["curl", "-s", f"{base_url}/v1/models/{model_id}/predictions", *headers, "-d", body])
