"""uvicorn's server, configured with our connections, proxy handling and hooks."""

import asyncio
from collections.abc import Callable
from functools import partial
from socket import socket

import uvicorn
from starlette.types import ASGIApp

from app.http.server.connection import Connection
from app.http.server.open_connections import OpenConnections
from app.http.server.proxy import BehindProxy
from app.settings import Settings

SHUTDOWN_SECONDS = 20


class Server(uvicorn.Server):
    """An HTTP server that calls `on_ready` once it answers, and `on_stop` before it awaits its requests."""

    def __init__(
        self, app: ASGIApp, settings: Settings, on_ready: Callable[[], None], on_stop: Callable[[], None]
    ) -> None:
        self._open = OpenConnections(settings)
        self._on_ready, self._on_stop = on_ready, on_stop
        config = uvicorn.Config(
            BehindProxy(app, settings),
            http=partial(Connection, settings, self._open),  # type: ignore[arg-type]
            interface="asgi3",
            ws="none",
            lifespan="on",
            proxy_headers=False,  # `BehindProxy` reads them
            log_config=None,
            access_log=False,  # a query string may hold an applicant's reference
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket] | None = None) -> None:
        await super().startup(sockets)
        self._closing_stalled = asyncio.create_task(self._open.keep_closing_stalled())
        self._on_ready()

    async def shutdown(self, sockets: list[socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)
        self._closing_stalled.cancel()
