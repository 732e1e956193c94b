"""A preview's result: the CSV file with a line for each change."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.csv as csv

from app.infra.scratch import scratch_path
from app.infra.storage import Storage
from app.lending.previews.schemas import Change
from app.schemas import Json
from app.tabular.writer import write_result

_SIDES = ("before", "after")
_COLUMNS = pa.schema(
    {
        "row": pa.int64(),
        **dict.fromkeys(["decision_id", "reference"], pa.string()),
        **{f"outcome_{side}": pa.string() for side in _SIDES},
        **{f"probability_{side}": pa.float64() for side in _SIDES},
        **{f"reasons_{side}": pa.string() for side in _SIDES},
        **{f"grade_{side}": pa.string() for side in _SIDES},
    }
)
_AS_WRITTEN = csv.ConvertOptions(
    column_types=_COLUMNS,
    null_values=[""],
    strings_can_be_null=True,
    quoted_strings_can_be_null=False,
    include_columns=_COLUMNS.names,
    include_missing_columns=True,  # the files of 0.1.0 have no grades
)


def as_lines(changes: Iterable[Change]) -> pa.Table:
    """Return the changes as lines of the file."""
    return pa.Table.from_pylist(list(map(_csv_row, changes)), _COLUMNS)


def save_result(storage: Storage, folder: str, chunks: Iterable[pa.Table], *, urgent: bool = False) -> str:
    """Store the lines in a folder that holds nothing else, and return the file's key."""
    key = f"{folder}/changes.csv"
    with scratch_path() as path:
        write_result(chain([_COLUMNS.empty_table()], chunks), path, "csv")
        storage.put(key, path, urgent=urgent)
    return key


def read_result(storage: Storage, key: str) -> Iterator[pa.Table]:
    """Yield the file's lines in chunks. Text keeps the apostrophe that escapes it for spreadsheets."""
    parsing = csv.ParseOptions(newlines_in_values=True)
    with storage.local_path(key) as path, csv.open_csv(path, None, parsing, _AS_WRITTEN) as reader:
        for batch in reader:
            yield pa.Table.from_batches([batch])


def _csv_row(change: Change) -> Json:
    row: Json = {"row": change.row, "decision_id": change.decision_id, "reference": change.reference}
    for side, verdict in zip(_SIDES, (change.before, change.after), strict=True):
        row[f"outcome_{side}"], row[f"probability_{side}"] = verdict.outcome, verdict.probability
        row[f"reasons_{side}"] = " | ".join(verdict.reasons)
        row[f"grade_{side}"] = verdict.grade
    return row
