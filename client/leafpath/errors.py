"""What the client raises, and what it warns with."""

from collections.abc import Sequence
from contextlib import suppress

import httpx

from leafpath.results import Fault


class ApiError(Exception):
    """A call failed. `detail` names the cause and the remedy, and `errors` the rows and fields at fault."""

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        type: str = "about:blank",
        errors: Sequence[Fault] = (),
        request_id: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail, self.status, self.type, self.errors = detail, status, type, list(errors)
        self.request_id = request_id
        """The id of the request in the server's log."""


class NoAnswer(ApiError):
    """No try of a request was answered. It has no `status`."""


class JobFailed(ApiError):
    """A job failed, or someone cancelled it. It has no `status`."""


class CannotImport(ValueError):
    """A model can't be converted, or the converted model doesn't predict what the original does."""


class NoticeWarning(UserWarning):
    """Something that the server decided or noticed on the caller's behalf."""


def read_error(response: httpx.Response) -> ApiError:
    """Return the error that a response describes."""
    status, request_id = response.status_code, response.headers.get("x-request-id")
    with suppress(ValueError, KeyError, TypeError):
        body = response.json()
        if "error" in body and request_id:  # the inference protocol has a form of its own
            return ApiError(str(body["error"]), status, request_id=request_id)
        return ApiError(body["detail"], status, body["type"], list(map(Fault, body["errors"])), request_id)
    return unexpected_answer(response)


def unexpected_answer(response: httpx.Response) -> ApiError:
    return ApiError(
        f"{response.url.netloc.decode()} answered {response.status_code} {response.reason_phrase}, "
        "but not as Leafpath does. Check the URL, and any proxy on the way.",
        response.status_code,
    )
