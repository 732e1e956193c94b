"""The limits on a request's body: its size while it arrives, and the structure of its JSON."""

import math
from collections.abc import AsyncGenerator
from io import BytesIO
from typing import Any

import orjson
from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Message

from app.errors import InvalidInput, TooLarge
from app.http.json_tokens import count_tokens
from app.http.middleware import find_header
from app.http.services import get_services
from app.settings import PREFIX, Settings

UPLOAD_LIMIT = "max_upload_size"
# Each chunk of an upload is handed to a thread to be written, which costs more than writing a small one.
_STREAM_CHUNK_BYTES = 1 << 20
_SHORT_BODY_BYTES = 2048


def body_too_large(limit_setting: str, limit: int) -> TooLarge:
    """Return the 413 for a body that passes the limit set by `limit_setting`."""
    setting = PREFIX + limit_setting.upper()
    return TooLarge(f"The body is larger than {limit:,} bytes. Send less at once, or raise {setting}.")


class LimitedRequest(Request):
    """A request whose body may be as large as the setting named `limit_setting`, however it is read."""

    def __init__(self, request: Request, limit_setting: str) -> None:
        self._receiver = _LimitedReceiver(request, limit_setting)
        self._content: bytes | None = None
        super().__init__(request.scope, self._receiver.receive)

    async def body(self) -> bytes:
        """Return the whole body. Starlette's method runs a generator, which is slow for a small body."""
        if self._content is None:
            if self._receiver.n_received:
                raise RuntimeError("The body was already read as a stream")
            message = await self._receiver.receive(math.inf)
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            self._content = message.get("body", b"")
        return self._content

    async def stream(self) -> AsyncGenerator[bytes, None]:
        if self._content is None:
            async for chunk in super().stream():
                yield chunk
        else:
            yield self._content
            yield b""

    async def json(self) -> Any:
        body = await self.body()
        # FastAPI validates every value, and spends a kilobyte on each that is wrong.
        check_json_limits(body, get_services(self).resources.settings, "max_option_values")
        return orjson.loads(body)


class _LimitedReceiver:
    """A wrapper of ASGI's `receive` that counts the body's bytes and merges its chunks."""

    def __init__(self, request: Request, limit_setting: str) -> None:
        self._next_message, self._resources = request.receive, get_services(request).resources
        self._limit_setting = limit_setting
        self._limit: int = getattr(self._resources.settings, limit_setting)
        self._declared_bytes = int(find_header(request.scope, b"content-length") or 0)
        self.n_received = 0

    async def receive(self, min_bytes: float = _STREAM_CHUNK_BYTES) -> Message:
        """Return the next message, with at least `min_bytes` of the body unless the body ends first."""
        if self._declared_bytes > self._limit:
            raise body_too_large(self._limit_setting, self._limit)
        message = self._count(await self._next_message())
        if message.get("more_body"):
            message = await self._extend(message, min_bytes)
        if self._limit_setting == UPLOAD_LIMIT and message.get("body"):  # it goes to a temporary file
            self._resources.require_room()
        return message

    async def _extend(self, message: Message, min_bytes: float) -> Message:
        """Merge the following chunks into `message`, until it has `min_bytes` or the body ends."""
        merged = BytesIO()  # joining a list of chunks would take twice the memory
        merged.write(message.get("body", b""))
        while message.get("more_body") and merged.tell() < min_bytes:
            message = self._count(await self._next_message())
            merged.write(message.get("body", b""))
        return {**message, "body": merged.getvalue()} if message["type"] == "http.request" else message

    def _count(self, message: Message) -> Message:
        self.n_received += len(message.get("body", b""))
        if self.n_received > self._limit:
            raise body_too_large(self._limit_setting, self._limit)
        return message


def check_json_limits(body: bytes, settings: Settings, values_setting: str = "max_json_values") -> None:
    """Raise if the JSON has too many objects, levels or values.

    Call this before parsing, because parsed JSON can take 50 times the memory of its text.
    """
    max_values = getattr(settings, values_setting)
    is_short = len(body) < min(_SHORT_BODY_BYTES, max_values, settings.max_json_objects)
    if is_short and body.count(b"{") + body.count(b"[") <= settings.max_json_depth:
        return  # it can pass no limit, and this is quicker than a call of the kernel
    openings, depth, commas = count_tokens(body)
    if openings > settings.max_json_objects:
        raise TooLarge(
            f"The JSON holds more than {settings.max_json_objects:,} objects and arrays. "
            f"Send less at once, or raise {PREFIX}MAX_JSON_OBJECTS."
        )
    if depth > settings.max_json_depth:
        raise InvalidInput(
            f"The JSON is nested more than {settings.max_json_depth} levels deep. "
            f"Flatten it, or raise {PREFIX}MAX_JSON_DEPTH."
        )
    if commas >= max_values:
        raise TooLarge(
            f"The JSON holds more than {max_values:,} values. "
            f"Send less at once, or raise {PREFIX}{values_setting.upper()}."
        )
