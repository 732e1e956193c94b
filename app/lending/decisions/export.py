"""The decision log as a CSV or JSON Lines file, written a chunk at a time."""

from collections.abc import Iterator
from itertools import chain

import orjson
import pyarrow as pa

from app.audit import service as audit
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
        **dict.fromkeys(
            ["model_outcome", "final_outcome", "reviewed_at", "reviewer", "review_note"], pa.string()
        ),
        **{f"review_reason_{rank}_{part}": pa.string() for rank in _RANKS for part in ("code", "text")},
        **dict.fromkeys(
            ["originated_on", "settled_on", "grade", "terms", "rules", "decided_by"], pa.string()
        ),
    }
)


def export(db: Database, query: ExportQuery) -> Iterator[bytes]:
    """Record the export in the audit log, and return the chunks of the file.

    The first is read at once, so that an unavailable database gives an error and not an empty file.
    """
    with db.write() as session:
        audit.record(
            session,
            "decisions.exported",
            query.deployment or audit.ALL_DEPLOYMENTS,
            by_reference=query.reference is not None or None,
            **query.model_dump(exclude={"reference"}),
        )
    chunks = all_matching(db, query)
    decisions = chain([next(chunks, iter(()))], chunks)
    if query.format == "jsonl":
        return (b"".join(orjson.dumps(each) + b"\n" for each in chunk) for chunk in decisions)
    return writer.stream_csv(
        pa.Table.from_pylist(list(map(_csv_row, chunk)), _COLUMNS) for chunk in decisions
    )


def _csv_row(decision: Json) -> Json:
    row = decision | _reason_cells("reason", decision["reasons"])
    row["terms"] = orjson.dumps(decision["terms"]).decode() if decision["terms"] else None
    row["rules"] = " | ".join(decision["rules"]) or None
    if review := decision["review"]:
        row |= _reason_cells("review_reason", review["reasons"])
        row |= {
            "reviewed_at": review["created_at"],
            "reviewer": review["reviewer"]["name"],
            "review_note": review["note"],
        }
    return row | {"applicant": orjson.dumps(decision["applicant"]).decode(), "paths": None, "notices": None}


def _reason_cells(prefix: str, reasons: list[Json]) -> Json:
    ranked = enumerate(reasons, 1)
    return {f"{prefix}_{rank}_{part}": reason[part] for rank, reason in ranked for part in ("code", "text")}
