"""What every operation shares: reading an answer, following pages, waiting for a job and showing notices."""

import asyncio
import json
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import IO, Any, NoReturn, TypeVar

import httpx

from leafpath.errors import ApiError, JobFailed, NoAnswer, NoticeWarning, unexpected_answer
from leafpath.progress import ProgressBar, progress_bar
from leafpath.request import Request
from leafpath.responses import Download, Items, Result
from leafpath.results import Job, Notice
from leafpath.transport import Transport

R = TypeVar("R", bound=Result)
T = TypeVar("T")

_POLL_SECONDS = 0.5


def warn(*notices: Notice) -> None:
    """Show notices as one warning about the caller's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn("\n".join(map(describe_notice, notices)), NoticeWarning, stacklevel=level)


def describe_notice(notice: Notice) -> str:
    return notice.message if notice.field is None else f"{notice.field}: {notice.message}"


class Session:
    """The state of one client, and the ways in which it calls an operation."""

    def __init__(
        self, transport: Transport, shows_progress: bool, on_notice: Callable[[Notice], None] | None
    ) -> None:
        self.transport, self._shows_progress, self._on_notice = transport, shows_progress, on_notice

    def progress_bar(self, label: str, *, is_long: bool = True) -> AbstractContextManager[ProgressBar]:
        return progress_bar(label, self._shows_progress and is_long)

    def notify(self, *notices: Notice) -> None:
        if self._on_notice is warn and notices:  # a warning for each would repeat the caller's line each time
            warn(*notices)
        elif self._on_notice:
            for notice in notices:
                self._on_notice(notice)

    async def send(self, request: Request, sink: IO[bytes] | None = None) -> httpx.Response:
        with self.progress_bar("Uploading", is_long=request.has_file) as bar, request.content(bar) as content:
            return await self.transport.send(
                request.method, request.path, repeatable=request.is_repeatable, sink=sink, **content
            )

    async def get_json(self, path: str, **query: Any) -> dict[str, Any]:
        return read_json(await self.transport.send("GET", path, repeatable=True, params=query))

    async def call(self, kind: type[R], request: Request) -> R:
        """Return the answer. If the request waits for a job, that is what the job has made."""
        response = await self.send(request)
        answer = read_json(response)
        if request.waits:
            await self.wait(answer.get("job_id") or answer["id"])
            # The header lacks any prefix that only a proxy knows of.
            answer = await self.get_json("/v1/" + response.headers["location"].rpartition("/v1/")[2])
        # Notices about an applicant quote their data, which must not reach a backend's log. And a job that
        # is still to run will repeat its notices when it has ended.
        if not request.is_about_one_applicant and answer.get("status") not in ("queued", "running"):
            self.notify(*map(Notice, answer.get("notices") or ()))
        return kind(answer)

    async def collect(self, kind: Callable[[Any], T], request: Request, page_size: int) -> Items[T]:
        """Return the items of every page, or the first `limit` of them."""
        items, query = Items[T](), request.query
        limit = query.get("limit", sys.maxsize)
        while True:
            page = await self.get_json(request.path, **query | {"limit": min(limit - len(items), page_size)})
            items += map(kind, page["items"])
            if page["next_cursor"] is None or len(items) >= limit:
                return items
            query = query | {"cursor": page["next_cursor"]}

    async def download(self, request: Request) -> Download:
        download = Download()
        response = await self.send(request, download.open())
        download.media_type = response.headers.get("content-type", "").partition(";")[0]
        return download

    async def wait(self, job_id: str) -> Job:
        """Return the job once it has succeeded, or raise `JobFailed`. An interrupt cancels the job."""
        try:
            job = await self._poll(job_id)
        except (KeyboardInterrupt, asyncio.CancelledError):
            with suppress(ApiError):
                await self.transport.send("POST", f"/v1/jobs/{job_id}/cancel", repeatable=True, retries=1)
            raise
        except NoAnswer as error:
            raise NoAnswer(f"{error.detail} The job goes on: call wait({job_id!r}) to wait again.") from None
        if job.status != "succeeded":
            raise JobFailed(
                job.error or f"Job {job_id} was {job.status}.", type=f"urn:leafpath:job-{job.status}"
            )
        return job

    async def _poll(self, job_id: str) -> Job:
        async def fetch(seconds: float) -> Job:
            return Job(await self.get_json(f"/v1/jobs/{job_id}", wait=seconds))

        job = await fetch(0 if self._shows_progress else _POLL_SECONDS)
        with self.progress_bar(job.kind.replace("_", " ").capitalize()) as bar:
            bar.show(job.progress, job.stage or job.status)
            while job.status in ("queued", "running"):
                job = await fetch(_POLL_SECONDS)
                bar.show(job.progress, job.stage or job.status)
        return job


def read_json(response: httpx.Response, content: bytes | None = None) -> dict[str, Any]:
    """Return the JSON object that is the response's body, or `content` if only that part of it is JSON."""
    with suppress(ValueError):
        if isinstance(answer := json.loads(content or response.content, parse_constant=_refuse), dict):
            return answer
    raise unexpected_answer(response)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
