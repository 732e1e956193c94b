"""A loan backend's whole use of Leafpath: ask for a decision, and write to the applicant.

LEAFPATH_KEY=... python examples/loan_backend.py DEPLOYMENT REFERENCE < applicant.json

A `score` key is enough. Set LEAFPATH_URL if the service is not at http://127.0.0.1:8000.
"""

import json
import os
import random
import sys
import time
import uuid
from typing import Any

import httpx

TIMEOUT = httpx.Timeout(5, connect=1)
TRIES = 8
FIRST_PAUSE_SECONDS = 0.25

Json = dict[str, Any]


class NoDecision(Exception):
    """The application stays pending. It is neither approved nor declined."""


def decide(api: httpx.Client, deployment: str, reference: str, applicant: Json) -> Json:
    """Ask for a decision, with retries.

    The Idempotency-Key comes from the reference, so even a retry after our own crash can't decide twice.
    """
    body = {"reference": reference, "applicant": applicant}
    headers = {"Idempotency-Key": str(uuid.uuid5(uuid.NAMESPACE_URL, reference))}  # a header must be ASCII
    for attempt in range(TRIES):
        if attempt:
            time.sleep(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) * random.uniform(0.5, 1))
        try:
            response = api.post(f"/v1/deployments/{deployment}/decisions", json=body, headers=headers)
        except httpx.TransportError as error:
            print(f"Try {attempt + 1} failed: {type(error).__name__}", file=sys.stderr)
            continue
        if response.is_success:
            return response.json()
        if response.status_code < 500 and response.status_code != httpx.codes.TOO_MANY_REQUESTS:
            raise NoDecision(response.json()["detail"])  # the same request would fail again
        print(f"Try {attempt + 1} failed: {response.status_code}", file=sys.stderr)
    raise NoDecision("The service did not answer. Send the application again later.")


def letter(decision: Json) -> str:
    """Return the text to send to the applicant."""
    heading = f"Application {decision['reference']}, decided on {decision['created_at'][:10]}"
    if decision["outcome"] == "approve":
        return f"{heading}\n\nYour application is approved."
    if decision["outcome"] == "refer":
        return f"{heading}\n\nAn underwriter is reviewing your application."
    return f"{heading}\n\n{adverse_action_notice(decision['reasons'])}"


def adverse_action_notice(reasons: list[Json]) -> str:
    """Return the statement of reasons. Your jurisdiction decides what else a notice must say."""
    if not reasons:
        raise NoDecision("No single factor explains this decline. An underwriter must give the reason.")
    lines = (f"  {rank}. {reason['text']}" for rank, reason in enumerate(reasons, 1))
    return "\n".join(["We are unable to approve your application. The principal reasons are:", *lines])


def main(deployment: str, reference: str) -> None:
    with httpx.Client(
        base_url=os.environ.get("LEAFPATH_URL", "http://127.0.0.1:8000"),
        headers={"Authorization": f"Bearer {os.environ['LEAFPATH_KEY']}"},
        timeout=TIMEOUT,
    ) as api:
        try:
            print(letter(decide(api, deployment, reference, json.load(sys.stdin))))
        except NoDecision as error:
            sys.exit(str(error))


if __name__ == "__main__":
    if len(sys.argv) != 3 or "LEAFPATH_KEY" not in os.environ:
        sys.exit(__doc__)
    main(*sys.argv[1:])
