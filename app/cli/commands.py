"""The commands and their options. Each imports its implementation only when it runs, to start quickly."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from app.auth.scopes import Scope
from app.cli.options import AsJson, Key, ReadOptions, TableFile, Url, parse_pairs
from app.cli.terminal import printable
from app.errors import CannotStart, Problem
from app.infra.logs import configure_logging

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
    from app.cli.serve import serve

    serve(host, port, demo=demo, worker=not no_worker)


@cli.command("worker")
def run_worker(supervised: Annotated[bool, Option("--supervised", hidden=True)] = False) -> None:
    """Run jobs."""
    from app.cli.worker import work

    work(supervised=supervised)


@cli.command("train")
def train_model(
    file: TableFile,
    target: Annotated[str, Option(help="The column to predict.", show_default=False)],
    algorithm: Literal["cart", "c50", "random_forest", "gradient_boosting"] = "random_forest",
    name: Annotated[str | None, Option(help="A name for the model.")] = None,
    task: Annotated[
        Literal["classification", "regression"] | None, Option(help="By default, told from the target.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(help="A column not to learn from. Repeatable.")] = None,
    positive_class: Annotated[str | None, Option(help="By default the rarer of two.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same model.")] = None,
    param: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A setting of the algorithm, such as n_trees=200. Repeatable."),
    ] = None,
    fields: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any other field of the request, such as holdout=null."),
    ] = None,
    read: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Upload a table, train a model on it, and show how well it does."""
    from app.cli.client import connect
    from app.cli.train import train

    optional = {
        "name": name,
        "task": task,
        "exclude": exclude,
        "positive_class": positive_class,
        "seed": seed,
    }
    request: dict[str, object] = {
        "target": target,
        "algorithm": algorithm,
        "params": parse_pairs("--param", param),
    }
    request |= {field: value for field, value in optional.items() if value is not None}
    with connect(url, key) as client:
        train(
            client, file, parse_pairs("--read", read), request | parse_pairs("--set", fields), as_json=as_json
        )


@cli.command("predict")
def predict_file(
    model: Annotated[str, Argument(help="An id from `leafpath train`.", show_default=False)],
    file: TableFile,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="A file for the result: CSV, or .parquet.")
    ] = None,
    keep: Annotated[list[str] | None, Option(help="A column to copy into the result. Repeatable.")] = None,
    contributions: Annotated[bool, Option("--contributions", help="Add each feature's part.")] = False,
    read: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Score every row of a table, with the rule behind each prediction."""
    from app.cli.client import connect
    from app.cli.predict import predict

    request = {
        "keep_columns": keep or [],
        "explain": ["paths", "contributions"] if contributions else ["paths"],
    }
    with connect(url, key) as client:
        predict(client, model, file, parse_pairs("--read", read), request, output=output, as_json=as_json)


@keys_cli.command("create")
def create_key(
    name: Annotated[str, Argument(help="Who or what will hold the key.")] = "unnamed",
    scope: Annotated[Scope, Option(help="What the key may do.")] = Scope.SCORE,
) -> None:
    """Make a key and print it."""
    from app.cli import keys

    keys.create(name, scope)


@keys_cli.command("list")
def list_keys() -> None:
    """List the keys, newest first."""
    from app.cli import keys

    keys.show_all()


@keys_cli.command("revoke")
def revoke_key(key_id: Annotated[str, Argument(help="An id from `leafpath keys list`.")]) -> None:
    """Revoke a key. Running servers refuse it within 2 seconds."""
    from app.cli import keys

    keys.revoke(key_id)


def main() -> None:
    """Run the command line, and report an expected error as one line with exit status 1."""
    configure_logging()
    try:
        cli()
    except (CannotStart, Problem) as error:
        sys.exit(printable(f"leafpath: {error}"))
