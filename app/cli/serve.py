"""The `leafpath serve` command."""

import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from app.auth.service import create_first_key, first_key_path
from app.cli.startup import freeze_after_startup, open_resources
from app.data_folder import ADDRESS_FILE
from app.errors import CannotStart
from app.http.server.server import Server
from app.infra.memory import share_heaps
from app.infra.resources import Resources
from app.jobs.queue import migrate_queue
from app.jobs.worker.supervisor import Supervisor

if TYPE_CHECKING:
    from app.main import Application


def serve(host: str, port: int, *, demo: bool, worker: bool) -> None:
    """Migrate the database, start the worker if asked to, and serve until a signal stops the process."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # unwind, so that the worker is stopped first
    share_heaps()
    listener = _listen(host, port)
    resources = open_resources()
    migrate_queue(resources.db)
    new_key = None if resources.settings.admin_key else create_first_key(resources)
    url = _local_url(listener)
    (resources.settings.make_data_dir() / ADDRESS_FILE).write_text(url)
    with Supervisor() if worker else nullcontext() as supervisor:
        with freeze_after_startup():
            app = _prepare_app(resources, supervisor)
            on_ready = (
                _prepare_demo(resources, url, app.openapi)
                if demo
                else lambda: _announce(resources, url, new_key)
            )
        announcer = threading.Thread(target=on_ready, daemon=True)
        Server(app.asgi, resources.settings, announcer.start, app.services.long_polls.close).run([listener])


def _prepare_app(resources: Resources, supervisor: Supervisor | None) -> "Application":
    """Create the application and load its kernels.

    The imports take a second, so they run here, while the worker is already doing its own.
    """
    from app.cli.warm_up import warm_serving, warm_up
    from app.engine.warmup import warm_forests
    from app.main import create_app

    app = create_app(resources)
    # The worker compiles the forests' kernels anyway, so that after it they only need loading.
    warm_up("the API", warm_serving, supervisor.await_worker if supervisor else lambda: None, warm_forests)
    return app


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise CannotStart(
            f"Can't listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None


def _local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(resources: Resources, url: str, new_key: str | None) -> None:
    path = first_key_path(resources)
    if resources.settings.admin_key:
        key = "the value of LEAFPATH_ADMIN_KEY"
    elif new_key:
        key = f"{new_key} (kept in {path})"
    else:
        key = f"in {path}" if path.exists() else "`leafpath keys create` makes one"
    print(f"Leafpath is ready.\n  Console: {url}/\n  Docs:    {url}/docs\n  Key:     {key}", flush=True)


def _prepare_demo(resources: Resources, url: str, openapi: dict[str, Any]) -> Callable[[], None]:
    """Return the function that sets up the demo once the server answers."""
    from app.demo import startup

    admin_key, path = resources.settings.admin_key, first_key_path(resources)
    if not admin_key and not path.exists():
        raise CannotStart(f"The demo needs a key, and {path} is gone. Set LEAFPATH_ADMIN_KEY.")
    key = admin_key.get_secret_value() if admin_key else path.read_text().strip()
    return lambda: startup.run(url, key, openapi)
