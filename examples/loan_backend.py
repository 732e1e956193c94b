"""A loan backend's whole use of Leafpath: ask for a decision, and write to the applicant.

LEAFPATH_KEY=... python examples/loan_backend.py DEPLOYMENT REFERENCE < applicant.json

A `score` key is enough. Set LEAFPATH_URL if the service is not at http://127.0.0.1:8000.
"""

import json
import os
import sys
import uuid

from leafpath import ApiError, Client
from leafpath.results import Decision, Reason


class NoDecision(Exception):
    """The application stays pending. It is neither approved nor declined."""


def decide(api: Client, deployment: str, reference: str, applicant: dict[str, object]) -> Decision:
    """Ask for a decision. The client retries by itself, and never decides twice.

    This key comes from the reference, so that holds even for a retry after our own crash.
    """
    key = str(uuid.uuid5(uuid.NAMESPACE_URL, reference))
    try:
        return api.decide(deployment, applicant, reference=reference, idempotency_key=key)
    except ApiError as error:
        raise NoDecision(error.detail) from error


def letter(decision: Decision) -> str:
    """Return the text to send to the applicant."""
    heading = f"Application {decision.reference}, decided on {decision.created_at:%Y-%m-%d}"
    if decision.outcome == "approve":
        return f"{heading}\n\nYour application is approved."
    if decision.outcome == "refer":
        return f"{heading}\n\nAn underwriter is reviewing your application."
    return f"{heading}\n\n{adverse_action_notice(decision.reasons)}"


def adverse_action_notice(reasons: list[Reason]) -> str:
    """Return the statement of reasons. Your jurisdiction decides what else a notice must say."""
    if not reasons:
        raise NoDecision("No single factor explains this decline. An underwriter must give the reason.")
    lines = (f"  {rank}. {reason.text}" for rank, reason in enumerate(reasons, 1))
    return "\n".join(["We are unable to approve your application. The principal reasons are:", *lines])


def main(deployment: str, reference: str) -> None:
    with Client(timeout=5, retries=7) as api:
        try:
            print(letter(decide(api, deployment, reference, json.load(sys.stdin))))
        except NoDecision as error:
            sys.exit(str(error))


if __name__ == "__main__":
    if len(sys.argv) != 3 or "LEAFPATH_KEY" not in os.environ:
        sys.exit(__doc__)
    main(*sys.argv[1:])
