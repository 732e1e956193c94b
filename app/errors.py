"""Errors and notices that callers see. Each error knows its HTTP status."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import ClassVar

DELETED_MEANWHILE = "What was being read has just been deleted."


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the service decided or noticed on the caller's behalf."""

    code: str
    field: str | None
    message: str

    def __str__(self) -> str:
        return self.message if self.field is None else f"{self.field}: {self.message}"


@dataclass(frozen=True, slots=True)
class Fault:
    """One place in the input that is wrong."""

    row: int | None
    field: str | None
    message: str


class Problem(Exception):
    """An RFC 9457 problem. `detail` names the cause and the remedy."""

    status: ClassVar[int] = 500
    slug: ClassVar[str] = "internal-error"
    title: ClassVar[str] = "Internal error"

    def __init__(self, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.errors = list(errors)


class Unauthorized(Problem):
    """The request has no valid key."""

    status, slug, title = 401, "unauthorized", "Missing or unknown key"


class Forbidden(Problem):
    """The key is valid, but its scope doesn't allow the request."""

    status, slug, title = 403, "forbidden", "The key lacks the scope"


class NotFound(Problem):
    status, slug, title = 404, "not-found", "Not found"


class Conflict(Problem):
    """The resource's current state doesn't allow the request."""

    status, slug, title = 409, "conflict", "Not possible in the current state"


class TooLarge(Problem):
    """The request exceeds a limit."""

    status, slug, title = 413, "too-large", "Past a limit"


class InvalidInput(Problem):
    status, slug, title = 422, "invalid-input", "Invalid input"

    @classmethod
    def at(cls, field: str, message: str) -> "InvalidInput":
        """Return the problem for a single invalid field."""
        return cls(message, [Fault(None, field, message)])


class TooBusy(Problem):
    """The request was refused for now, and may be sent again after `retry_after` seconds."""

    status, slug, title = 429, "too-busy", "Too many requests"

    def __init__(self, detail: str, retry_after: int) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class Unavailable(Problem):
    """The database, the storage or the server can't serve the request for now."""

    status, slug, title = 503, "unavailable", "Unavailable for now"


class OutOfSpace(Problem):
    status, slug, title = 507, "out-of-space", "No room to store it"


class LaterFormat(Problem):
    """A later release stored the data. It is a 503, because in an upgrade another process may answer."""

    status, slug, title = 503, "later-format", "Stored by a later release"


class DamagedDataset(Problem):
    slug, title = "damaged-dataset", "The dataset's file can't be used"

    def __init__(self) -> None:
        super().__init__(
            "The dataset's stored file is damaged. Restore it from a backup, or upload it again."
        )


def check_format(what: str, stored: int, known: int) -> None:
    """Raise a 503 if `what` is stored in a later format than this release can read."""
    if stored > known:
        raise LaterFormat(
            f"A later release stored the {what}, in format {stored}; this one reads up to format {known}. "
            "Upgrade Leafpath."
        )


class CannotStart(Exception):
    """The process can't run with its configuration. The message is one line for the operator."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the valid name closest to `name`, or else lists valid names."""
    by_folded = {option.casefold(): option for option in valid}
    if nearest := get_close_matches(name[:200].casefold(), by_folded, n=1, cutoff=0.5):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    options = [repr(option) for option in by_folded.values()]
    return f"Choose from {', '.join(options[:12])}{', …' if len(options) > 12 else ''}."
