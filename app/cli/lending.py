"""The commands `leafpath deploy`, and `leafpath decide` for one applicant."""

import json
from collections.abc import Iterator
from typing import Any

from app.cli.connection import print_notice
from app.cli.options import refuse_field
from app.cli.terminal import printable
from app.errors import CannotStart
from leafpath import Client
from leafpath.results import Decision


def deploy(client: Client, name: str, request: dict[str, Any], *, may_replace: bool, as_json: bool) -> None:
    """Make the deployment's next version, and print it."""
    refuse_field(request, "deployment")
    policy = request.get("policy")
    if "bad_class" not in request or not policy:
        raise CannotStart(
            "Give --bad-class, --approve-below and --decline-from, or a --config that has them."
        )
    if not may_replace and any(each.name == name for each in client.list_deployments()):
        raise CannotStart(
            f"{name!r} is deployed, and a new version keeps none of its rules, reasons or other settings. "
            "Give them all in --config, or add --replace to go without."
        )
    version = client.deploy(name, **request)
    if as_json:
        print(json.dumps(version.to_dict(), indent=2))
        return
    print(printable(f"Version {version.version} of {version.name} is active, with {version.model_id}."))
    print(
        printable(
            f"It approves below a probability of {version.policy.approve_below:g} for {version.bad_class!r}, "
            f"and declines from {version.policy.decline_from:g}."
        )
    )


def print_decision(decision: Decision, *, as_json: bool) -> None:
    for notice in decision.notices:
        print_notice(notice)
    if as_json:
        print(json.dumps(decision.to_dict(), indent=2))
        return
    for heading, text in _summarise(decision):
        print(printable(f"{heading:<13}{text}"))


def _summarise(decision: Decision) -> Iterator[tuple[str, str]]:
    yield "Decision", decision.id or "a dry run, which is not stored"
    yield "Outcome", decision.outcome
    yield "Score", f"{decision.score:.0f}, at a probability of {decision.probability:.4g}"
    if decision.grade:
        yield (
            "Grade",
            ", ".join(
                [decision.grade, *(f"{name} {value}" for name, value in (decision.terms or {}).items())]
            ),
        )
    for rank, reason in enumerate(decision.reasons, 1):
        yield f"Reason {rank}", f"{reason.text} ({reason.code})"
