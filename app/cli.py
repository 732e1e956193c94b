"""The `leafpath` command."""

import typer
import uvicorn

from app.auth.service import create_first_key
from app.logs import configure_logging
from app.main import create_app
from app.migrations import migrate
from app.resources import Resources
from app.settings import load_settings

main = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@main.callback()
def leafpath() -> None:
    """Decision trees and random forests over HTTP."""
    configure_logging()


@main.command()
def serve(host: str = "127.0.0.1", port: int = 8000) -> None:
    """Migrate the database, then serve the API."""
    resources = Resources.open(load_settings())
    migrate(resources.db)
    if not resources.settings.admin_key:
        create_first_key(resources)
    uvicorn.run(create_app(resources), host=host, port=port, log_config=None, access_log=False)
