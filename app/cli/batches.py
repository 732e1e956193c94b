"""The commands that turn a table into a file of results: `predict`, and `decide --batch`."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

from app.cli.connection import discard
from app.cli.terminal import print_message, printable
from app.errors import CannotStart
from leafpath import Client, Download, Result

# A program that opens a file of such a name would fail on CSV, or misread it.
_UNWRITTEN_SUFFIXES = (".xlsx", ".xls", ".ods", ".jsonl", ".tsv", ".feather", ".gz", ".zip")


class BatchKind(NamedTuple):
    """The client's methods for one kind of batch, and the word for its results."""

    noun: str
    check_subject: Callable[[], object]
    create: Callable[..., Result]
    download: Callable[[Result], Download]
    delete: Callable[[Result], None]


def predictions(client: Client, model_id: str, explain: Any) -> BatchKind:
    create = partial(client.create_batch, model_id, explain=explain)
    check = partial(client.predict_rows, model_id, [])
    return BatchKind("predictions", check, create, client.download_batch, client.delete_batch)


def decisions(client: Client, name: str) -> BatchKind:
    create, check = partial(client.create_decision_batch, name), partial(client.get_deployment, name)
    return BatchKind("decisions", check, create, client.download_decision_batch, client.delete_decision_batch)


def run_batch(
    client: Client,
    kind: BatchKind,
    path: Path,
    read_options: dict[str, Any],
    keep_columns: list[str],
    *,
    output: Path | None,
    as_json: bool,
) -> None:
    """Upload a file, run the batch and write its result. Both are then deleted from the server."""
    suffix = output.suffix.lower() if output else ""
    if suffix in _UNWRITTEN_SUFFIXES:
        raise CannotStart(f"--output can't write {suffix}. End its name in .csv, .json or .parquet.")
    wants_parquet, as_json = suffix == ".parquet", as_json or suffix == ".json"
    if as_json and wants_parquet:
        raise CannotStart("--json can't be written to a .parquet file. Leave out one of them.")
    if output and output.exists() and output.samefile(path):
        raise CannotStart("--output would replace the file that is scored. Choose another name.")
    if output and not output.parent.is_dir():
        raise CannotStart(f"There is no folder {output.parent}. Make it, or choose another --output.")
    kind.check_subject()  # so that a wrong id fails before the upload
    result_format = "parquet" if as_json or wants_parquet else "csv"

    with _destination(output) as destination:
        with ExitStack() as cleanup:
            dataset = client.upload(path, options=read_options)
            cleanup.callback(discard, client.delete_dataset, dataset)
            batch = kind.create(dataset, keep_columns=keep_columns, format=result_format, wait=False)
            cleanup.callback(discard, kind.delete, batch)
            client.wait(batch)
            result = kind.download(batch)
        if as_json:
            _write_json(result.open(), destination)
        elif destination.isatty():
            lines = (line.decode().removesuffix("\n") for line in result.open())
            destination.writelines(f"{printable(line)}\n".encode() for line in lines)
        else:
            shutil.copyfileobj(result.open(), destination)
    if output:
        print_message(f"Wrote {dataset.rows:,} {kind.noun} to {output}.")


@contextmanager
def _destination(output: Path | None) -> Iterator[IO[bytes]]:
    """Yield the file to write to. A regular file appears under its name only once it is complete."""
    if output is None:
        yield sys.stdout.buffer
    elif output.exists() and not output.is_file():
        with output.open("wb") as file:
            yield file
    else:
        with TemporaryDirectory(dir=output.parent, prefix=".leafpath-") as folder:
            with (draft := Path(folder, output.name)).open("wb") as file:
                yield file
            draft.replace(output)


def _write_json(parquet: IO[bytes], destination: IO[bytes]) -> None:
    """Convert a Parquet result to JSON. CSV won't do, since it can't tell a number from a label."""
    import pyarrow.parquet as pq

    destination.write(b"[")
    rows = (row for chunk in pq.ParquetFile(parquet).iter_batches() for row in chunk.to_pylist())
    for number, row in enumerate(rows):
        line = json.dumps(row, default=lambda moment: moment.isoformat())
        destination.write(f"{',' if number else ''}\n{line}".encode())
    destination.write(b"\n]\n")
