"""The life of a request for a decision: it is decided, stored, and only then answered."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from app.errors import Conflict, Problem, Unavailable
from app.infra.db.database import Database
from app.lending.decisions.decision import Submission, decide, dry_run, is_same_request, parse_request
from app.lending.decisions.group_commit import GroupCommitWriter, NoRoom
from app.lending.decisions.schemas import DecisionRequest
from app.lending.decisions.service import find_by_key
from app.lending.deployments.active import ActiveVersions, LoadedVersion
from app.lending.policy.assessment import Assessor
from app.lending.policy.schemas import Outcome

# The reasons of a larger model would hold up the event loop for more than a few milliseconds.
_MAX_NODES_ON_EVENT_LOOP = 300_000
_MAX_OFFER_WORK_ON_EVENT_LOOP = 10_000_000

_Request = TypeVar("_Request")
_Answer = TypeVar("_Answer")


class StoredResponse(NamedTuple):
    """The response to a request, as the decision log holds it."""

    id: str
    answer: bytes
    new_outcome: Outcome | None
    """The outcome, or None if the decision was made for an earlier request."""


class DecisionService:
    """The service that makes a decision, stores it, and only then returns it.

    A repeated Idempotency-Key returns the stored response. The key is looked up only after the insert is
    refused or the decision fails, so a first request costs no extra query.
    """

    def __init__(self, db: Database, versions: ActiveVersions) -> None:
        self._db, self._versions, self.writer = db, versions, GroupCommitWriter(db)

    async def submit(self, name: str, submission: Submission) -> StoredResponse:
        """Return the decision of the deployment `name`, once it is on disk."""
        try:
            entry = await self._on_active_version(name, decide, submission)
        except Problem:
            # The first answer stands, even if the version now needs other fields or its model can't be read.
            if earlier := await self._find_earlier(submission):
                return earlier
            raise
        try:
            is_stored = await self.writer.write(entry)
        except NoRoom:
            if earlier := await self._find_earlier(submission):
                return earlier
            raise
        if is_stored:
            return StoredResponse(entry.body["id"], entry.body["answer"], entry.decision["outcome"])
        if earlier := await self._find_earlier(submission):
            return earlier
        await self._versions.reload(name)  # a 404 if another process has deleted the deployment
        raise Unavailable("The deployment or its record changed just now. Send the request again.")

    async def dry_run(self, name: str, request: DecisionRequest) -> bytes:
        """Return what the deployment `name` would decide, and store nothing."""
        return await self._on_active_version(name, dry_run, request)

    async def _on_active_version(
        self, name: str, assess: Callable[[LoadedVersion, _Request], _Answer], request: _Request
    ) -> _Answer:
        version = await self._versions.get(name)
        if all(map(_is_quick, version.sides.assessors)):
            return assess(version, request)
        return await asyncio.to_thread(assess, version, request)

    async def _find_earlier(self, submission: Submission) -> StoredResponse | None:
        """Return the stored response for this Idempotency-Key, if any. Raise a 409 if its body differed."""
        if submission.key_digest is None:
            return None
        body = await asyncio.to_thread(find_by_key, self._db, submission.key_digest)
        if body is None:
            return None
        if not is_same_request(parse_request(body.request), submission.request):
            raise Conflict(
                "This Idempotency-Key was used with another body. "
                "To retry, send the same body; for a new decision, use a new key."
            )
        return StoredResponse(body.id, body.answer, None)


def _is_quick(side: Assessor) -> bool:
    """Return whether a decision of this side is short enough to run on the event loop."""
    has_long_search = side.offers and side.offers.work > _MAX_OFFER_WORK_ON_EVENT_LOOP
    return side.model.trees.n_nodes <= _MAX_NODES_ON_EVENT_LOOP and not has_long_search
