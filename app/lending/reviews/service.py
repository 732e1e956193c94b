"""The recording of a review. The decision's own answer stays as it was."""

from collections.abc import Sequence

from sqlalchemy import update
from sqlalchemy.orm import Session

from app.audit import service as audit
from app.audit.differences import find_differences
from app.errors import Conflict, InvalidInput, suggest
from app.infra.db.database import Database
from app.infra.db.records import find
from app.lending.decisions.schemas import ReviewReason
from app.lending.decisions.service import find_with_version, get_decision, read_answer
from app.lending.decisions.tables import BodyRecord, DecisionRecord, ReviewRecord
from app.lending.deployments.tables import VersionRecord
from app.lending.reviews.schemas import ReviewRequest
from app.lending.segments.changes import copy_changes
from app.lending.segments.columns import REVIEW_COLUMNS
from app.schemas import Json
from app.tabular.values.labels import quoted


def review_decision(db: Database, decision_id: str, request: ReviewRequest) -> Json:
    """Store the review, and return the decision with it. Raise a 409 if the decision already has one."""
    decision, body, version = find_with_version(db, decision_id)
    reasons = _resolve_reasons(request.reasons or [], _known_reasons(decision, body, version))
    actor = audit.current_actor.get()
    with db.write() as session:
        _close(session, decision_id, request.outcome)
        review = ReviewRecord(
            id=decision_id, key_id=actor.key_id, reviewer=actor.name, reasons=reasons, note=request.note
        )
        session.add(review)
        copy_changes(session, decision.deployment, [decision_id], REVIEW_COLUMNS)
        changes = find_differences({"final_outcome": decision.outcome}, {"final_outcome": request.outcome})
        audit.record(
            session, "decision.reviewed", decision_id, deployment=decision.deployment, changes=changes
        )
    return get_decision(db, decision_id, None)


def list_reasons(db: Database, decision_id: str) -> dict[str, str]:
    """Return the wording of each code that a review of this decision can give as a reason."""
    return _known_reasons(*find_with_version(db, decision_id))


def _known_reasons(decision: DecisionRecord, body: BodyRecord, version: VersionRecord) -> dict[str, str]:
    """Return the wordings by code. The decision's own come first, since they fit this applicant."""
    texts: dict[str, str] = {}
    of_challenger = version.terms["challenger"]["reasons"] if decision.by_challenger else ()
    of_version = [*version.terms.get("rules", ()), *of_challenger, *version.terms["reasons"]]
    for each in *read_answer(body.answer)["reasons"], *of_version:
        texts.setdefault(each["code"], each["text"])
    return texts


def _close(session: Session, decision_id: str, outcome: str) -> None:
    """Set the reviewed outcome unless it is set. Of two reviewers at once, the later one updates no row."""
    closing = update(DecisionRecord).filter_by(id=decision_id, reviewed_outcome=None)
    if session.connection().execute(closing.values(reviewed_outcome=outcome)).rowcount:
        return
    decision = find(session, DecisionRecord, decision_id)  # a 404 if it was erased meanwhile
    earlier = find(session, ReviewRecord, decision_id)
    raise Conflict(
        f"{quoted(earlier.reviewer)} reviewed this decision at {earlier.created_at:%Y-%m-%dT%H:%M:%SZ}, "
        f"with the outcome '{decision.reviewed_outcome}'. A review is final. To reconsider, ask for a new "
        "decision."
    )


def _resolve_reasons(given: Sequence[str | ReviewReason], texts: dict[str, str]) -> list[Json]:
    """Return each reason with its wording. Raise a 422 for an unknown or a repeated code."""
    reasons: dict[str, str] = {}
    for reason in given:
        if isinstance(reason, str) and reason not in texts:
            hint = f"{suggest(reason, texts)} " if texts else ""
            message = f"The decision and its version have no reason with the code {quoted(reason)}. {hint}"
            raise InvalidInput.at("reasons", f'{message}Give your own as {{"code": ..., "text": ...}}.')
        code, text = (reason, texts[reason]) if isinstance(reason, str) else (reason.code, reason.text)
        if code in reasons:
            raise InvalidInput.at(
                "reasons", f"The code {quoted(code)} is given twice. Give each reason once."
            )
        reasons[code] = text
    return [{"code": code, "text": text} for code, text in reasons.items()]
