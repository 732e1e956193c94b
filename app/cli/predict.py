"""The `leafpath predict` command."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO
from urllib.parse import quote

from app.cli.client import Client, Json
from app.cli.terminal import print_message, print_notices, printable
from app.errors import CannotStart


def predict(
    client: Client,
    model_id: str,
    path: Path,
    read_options: Json,
    request: Json,
    *,
    output: Path | None,
    as_json: bool,
) -> None:
    """Score a file as a batch and write the result. Both are then deleted from the server."""
    wants_parquet = output is not None and output.suffix.lower() == ".parquet"
    if as_json and wants_parquet:
        raise CannotStart("--json can't be written to a .parquet file. Leave out one of them.")
    if output and output.exists() and output.samefile(path):
        raise CannotStart("--output would replace the file that is scored. Choose another name.")
    if output and not output.parent.is_dir():
        raise CannotStart(f"There is no folder {output.parent}. Make it, or choose another --output.")
    model_address = f"/v1/models/{quote(model_id, safe='')}"
    client.call("GET", model_address)  # so that a wrong id fails before the upload
    request = {**request, "format": "parquet" if as_json or wants_parquet else "csv"}

    with _destination(output) as destination, TemporaryFile() as result:
        n_rows = _score(client, model_address, path, read_options, request, result)
        result.seek(0)
        if as_json:
            _write_json(result, destination)
        elif destination.isatty():
            lines = (line.decode().removesuffix("\n") for line in result)
            destination.writelines(f"{printable(line)}\n".encode() for line in lines)
        else:
            shutil.copyfileobj(result, destination)
    if output:
        print_message(f"Wrote {n_rows:,} predictions to {output}.")


def _score(
    client: Client, model_address: str, path: Path, read_options: Json, request: Json, result: IO[bytes]
) -> int:
    """Upload and score the file, download the predictions into `result`, and return their number."""
    with ExitStack() as cleanup:
        dataset = client.upload(path, read_options)
        cleanup.callback(client.discard, f"/v1/datasets/{dataset['id']}")
        print_notices(dataset["notices"])
        body = {**request, "dataset_id": dataset["id"]}
        batch = client.call("POST", f"{model_address}/batch-predictions", json=body)
        cleanup.callback(client.discard, f"/v1/batch-predictions/{batch['id']}")
        client.wait_for(batch["job_id"], "Scoring")
        client.download(f"/v1/batch-predictions/{batch['id']}/result", result)
        return int(dataset["rows"])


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
