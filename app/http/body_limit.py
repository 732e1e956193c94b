"""The limit on the size of a request's body, enforced while the body arrives."""

import math
from io import BytesIO
from typing import Any

import orjson
from fastapi import Request
from starlette.types import Message

from app.errors import TooLarge
from app.http.json_limits import check_shape
from app.http.services import get_services
from app.settings import PREFIX

UPLOAD_LIMIT = "max_upload_size"
# Each chunk of an upload is handed to a thread to be written, which costs more than writing a small one.
_UPLOAD_CHUNK_BYTES = 1 << 20


def body_too_large(limit_setting: str, limit: int) -> TooLarge:
    """Return the 413 for a body that passes the limit set by `limit_setting`."""
    setting = PREFIX + limit_setting.upper()
    return TooLarge(f"The body is larger than {limit:,} bytes. Send less at once, or raise {setting}.")


class LimitedRequest(Request):
    """A request whose body may be as large as the setting named `limit_setting`, however it is read."""

    def __init__(self, request: Request, limit_setting: str) -> None:
        super().__init__(request.scope, _LimitedReceiver(request, limit_setting).receive)

    async def json(self) -> Any:
        body = await self.body()
        # FastAPI validates every value, and spends a kilobyte on each that is wrong.
        check_shape(body, get_services(self).resources.settings, "max_option_values")
        return orjson.loads(body)


class _LimitedReceiver:
    """A wrapper of ASGI's `receive` that counts the body's bytes and merges its chunks."""

    def __init__(self, request: Request, limit_setting: str) -> None:
        self._request, self._resources = request, get_services(request).resources
        self._limit_setting = limit_setting
        self._limit: int = getattr(self._resources.settings, limit_setting)
        self._n_received = 0

    async def receive(self) -> Message:
        """Return the next megabyte of an upload, or the whole of any other body."""
        if not self._n_received:
            self._check_size(int(self._request.headers.get("content-length", 0)))
        is_upload = self._limit_setting == UPLOAD_LIMIT
        message = await self._receive_chunk()
        if message.get("more_body"):
            message = await self._extend(message, _UPLOAD_CHUNK_BYTES if is_upload else math.inf)
        if is_upload and message.get("body"):  # it goes to a temporary file
            self._resources.require_room()
        return message

    async def _extend(self, message: Message, min_bytes: float) -> Message:
        """Merge the following chunks into `message`, until it has `min_bytes` or the body ends."""
        merged = BytesIO()  # joining a list of chunks would take twice the memory
        merged.write(message.get("body", b""))
        while message.get("more_body") and merged.tell() < min_bytes:
            message = await self._receive_chunk()
            merged.write(message.get("body", b""))
        return {**message, "body": merged.getvalue()} if message["type"] == "http.request" else message

    async def _receive_chunk(self) -> Message:
        message = await self._request.receive()
        self._n_received += len(message.get("body", b""))
        self._check_size(self._n_received)
        return message

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._limit:
            raise body_too_large(self._limit_setting, self._limit)
