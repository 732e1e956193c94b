"""The decision log as a CSV or JSON Lines file, written a chunk at a time."""

from collections.abc import Iterator
from itertools import chain

import orjson
import pyarrow as pa

from app.infra.db.database import Database
from app.lending.decisions.schemas import ExportFormat, ExportQuery
from app.lending.decisions.service import all_matching
from app.lending.policy.reasons import MAX_REASONS
from app.schemas import Json
from app.tabular import writer

MEDIA_TYPES: dict[ExportFormat, str] = {"csv": writer.MEDIA_TYPES["csv"], "jsonl": "application/jsonl"}

_RANKS = range(1, MAX_REASONS + 1)
_COLUMNS = pa.schema(
    {
        **dict.fromkeys(["id", "created_at", "reference", "deployment"], pa.string()),
        "version": pa.int64(),
        **dict.fromkeys(["model_id", "outcome"], pa.string()),
        **dict.fromkeys(["probability", "raw_probability", "score"], pa.float64()),
        **{f"reason_{rank}_{part}": pa.string() for rank in _RANKS for part in ("code", "text")},
        "went_bad": pa.bool_(),
        "applicant": pa.string(),
        "model_outcome": pa.string(),
    }
)


def export(db: Database, query: ExportQuery) -> Iterator[bytes]:
    """Return the chunks of the file.

    The first is read at once, so that an unavailable database gives an error and not an empty file.
    """
    chunks = all_matching(db, query)
    decisions = chain([next(chunks, iter(()))], chunks)
    if query.format == "jsonl":
        return (b"".join(orjson.dumps(each) + b"\n" for each in chunk) for chunk in decisions)
    return writer.stream_csv(
        pa.Table.from_pylist(list(map(_csv_row, chunk)), _COLUMNS) for chunk in decisions
    )


def _csv_row(decision: Json) -> Json:
    reasons = {
        f"reason_{rank}_{part}": reason[part]
        for rank, reason in enumerate(decision["reasons"], 1)
        for part in ("code", "text")
    }
    applicant = orjson.dumps(decision["applicant"]).decode()
    return {**decision, **reasons, "applicant": applicant, "paths": None, "notices": None}
