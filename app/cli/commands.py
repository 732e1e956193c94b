"""The commands and their options. Each imports its implementation only when it runs, to start quickly."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from app.auth.scopes import Scope
from app.cli.options import (
    AsJson,
    Fields,
    Keep,
    Key,
    Output,
    ReadOptions,
    TableFile,
    Url,
    given,
    parse_pairs,
    read_object,
)
from app.cli.terminal import printable
from app.errors import CannotStart, Problem
from app.infra.logs import configure_logging
from app.models.algorithms import Algorithm

cli = Typer(
    help="Decision trees, forests and boosting over HTTP. Settings are LEAFPATH_* environment variables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
keys_cli = Typer(help="Manage API keys.", no_args_is_help=True)
cli.add_typer(keys_cli, name="keys")

ModelId = Annotated[
    str, Argument(help="An id from `leafpath train` or `leafpath import`.", show_default=False)
]
DeploymentName = Annotated[str, Argument(help="The deployment's name.", show_default=False)]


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
    algorithm: Algorithm = "random_forest",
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
    fields: Fields = None,
    read: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Upload a table, train a model on it, and show how well it does."""
    from app.cli import models
    from app.cli.connection import connect

    request = given(name=name, task=task, exclude=exclude, positive_class=positive_class, seed=seed)
    request |= {"target": target, "algorithm": algorithm, "params": parse_pairs("--param", param)}
    request |= parse_pairs("--set", fields)
    with connect(url, key) as client:
        models.print_model(models.train(client, file, parse_pairs("--read", read), request), as_json=as_json)


@cli.command("import")
def import_model(
    file: Annotated[
        Path,
        Argument(
            exists=True, dir_okay=False, help="A model of LightGBM, XGBoost or Leafpath.", show_default=False
        ),
    ],
    name: Annotated[str | None, Option(help="A name for the model.")] = None,
    classes: Annotated[
        list[str] | None, Option("--class", help="Each class's label, in the model's order. Repeatable.")
    ] = None,
    positive_class: Annotated[str | None, Option(help="The class that metrics are about.")] = None,
    reference: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A table of rows with known outcomes.")
    ] = None,
    target: Annotated[str | None, Option(help="The column that the model predicts.")] = None,
    fields: Fields = None,
    read: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Import a model's file, and measure it on reference data if there is any."""
    from app.cli import models
    from app.cli.connection import connect

    if read and not reference:
        raise CannotStart("--read is for the table in --reference. Give the import's own options with --set.")
    if reference and not target:
        raise CannotStart("--reference needs --target, the column that the model predicts.")
    options = given(classes=classes, positive_class=positive_class, target=target)
    options |= parse_pairs("--set", fields)
    with connect(url, key) as client:
        model = models.import_model(client, file, name, reference, parse_pairs("--read", read), options)
        models.print_model(model, as_json=as_json)


@cli.command("predict")
def predict_file(
    model: ModelId,
    file: TableFile,
    output: Output = None,
    keep: Keep = None,
    contributions: Annotated[bool, Option("--contributions", help="Add each feature's part.")] = False,
    read: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Score every row of a table, with the rule behind each prediction."""
    from app.cli import batches
    from app.cli.connection import connect

    with connect(url, key) as client:
        kind = batches.predictions(client, model, ["paths", "contributions"] if contributions else ["paths"])
        batches.run_batch(
            client, kind, file, parse_pairs("--read", read), keep or [], output=output, as_json=as_json
        )


@cli.command("deploy")
def deploy_model(
    name: DeploymentName,
    model: ModelId,
    bad_class: Annotated[str | None, Option(help="The class of a loan that goes bad.")] = None,
    approve_below: Annotated[float | None, Option(help="A probability of the bad class.")] = None,
    decline_from: Annotated[float | None, Option(help="A probability of the bad class.")] = None,
    note: Annotated[str | None, Option(help="Why, for the audit log.")] = None,
    config: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="The version's settings, as JSON. Options override them."),
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Replace a version without a --config.")] = False,
    fields: Fields = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Make a new version of a deployment, and switch to it. This needs an admin key."""
    from app.cli.connection import connect
    from app.cli.lending import deploy

    with connect(url, key) as client:
        request = (read_object(config) if config else {}) | parse_pairs("--set", fields)
        request |= given(model_id=model, bad_class=bad_class, note=note)
        cutoffs = given(approve_below=approve_below, decline_from=decline_from)
        if isinstance(policy := request.get("policy", {}), dict):
            request["policy"] = policy | cutoffs
        deploy(client, name, request, may_replace=replace or config is not None, as_json=as_json)


@cli.command("decide")
def decide_file(
    name: DeploymentName,
    file: Annotated[
        Path,
        Argument(
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="One applicant as JSON, or - for standard input. With --batch, a table.",
            show_default=False,
        ),
    ],
    reference: Annotated[str | None, Option(help="Your own id of the application.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Store nothing.")] = False,
    batch: Annotated[bool, Option("--batch", help="Assess every row of a table, and store nothing.")] = False,
    output: Output = None,
    keep: Keep = None,
    read: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Decide on an application and log the decision, or assess a whole table."""
    from app.cli import batches
    from app.cli.connection import connect
    from app.cli.lending import print_decision

    if not batch and (output or keep or read or file.suffix.lower() not in ("", ".json")):
        raise CannotStart(
            "One applicant is a .json file. Add --batch for a table, --output, --keep or --read."
        )
    if batch and reference:
        raise CannotStart("--reference is for one applicant. Copy a table's ids with --keep.")
    with connect(url, key) as client:
        if batch:
            kind, read_options = batches.decisions(client, name), parse_pairs("--read", read)
            batches.run_batch(client, kind, file, read_options, keep or [], output=output, as_json=as_json)
        else:
            decision = client.decide(name, read_object(file), reference=reference, dry_run=dry_run)
            print_decision(decision, as_json=as_json)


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
