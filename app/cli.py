"""The `leafpath` command."""

import sys
from typing import Annotated

from typer import Argument, Option, Typer

from app.auth.scopes import Scope
from app.errors import CannotStart, Problem
from app.logs import configure_logging

cli = Typer(
    help="Decision trees and random forests over HTTP. Settings are LEAFPATH_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
keys_cli = Typer(help="Manage API keys.", no_args_is_help=True)
cli.add_typer(keys_cli, name="keys")


@cli.command("serve")
def run_server(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    demo: Annotated[bool, Option("--demo", help="Train on sample loans and show a prediction.")] = False,
    no_worker: Annotated[bool, Option("--no-worker", help="Leave jobs to `leafpath worker`.")] = False,
) -> None:
    """Migrate the database, then serve the API with one worker."""
    from app.commands.serve import serve

    serve(host, port, demo=demo, worker=not no_worker)


@cli.command("worker")
def run_worker(supervised: Annotated[bool, Option("--supervised", hidden=True)] = False) -> None:
    """Run jobs."""
    from app.commands.worker import work

    work(supervised=supervised)


@keys_cli.command("create")
def create_key(
    name: Annotated[str, Argument(help="Who or what will hold the key.")] = "unnamed",
    scope: Annotated[Scope, Option(help="What the key may do.")] = Scope.SCORE,
) -> None:
    """Make a key and print it."""
    from app.commands import keys

    keys.create(name, scope)


@keys_cli.command("list")
def list_keys() -> None:
    """List the keys, newest first."""
    from app.commands import keys

    keys.show_all()


@keys_cli.command("revoke")
def revoke_key(key_id: Annotated[str, Argument(help="An id from `leafpath keys list`.")]) -> None:
    """Revoke a key. Running servers refuse it within 2 seconds."""
    from app.commands import keys

    keys.revoke(key_id)


def main() -> None:
    configure_logging()
    try:
        cli()
    except (CannotStart, Problem) as error:
        sys.exit(f"leafpath: {error}")
