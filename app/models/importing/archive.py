"""Leafpath's own export: an uncompressed zip file of the model's file, its reference data and its details.

It holds no row of any dataset. Reading trusts none of it, since anyone can write such a file.
"""

import io
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import orjson

from app.engine.tree.validation import require
from app.errors import LaterFormat, check_format
from app.infra.resources import Resources
from app.infra.scratch import scratch_path
from app.models.file import UnreadableModel, read_model, write_model
from app.models.importing.archive_checks import check_details, check_model, check_reference_data
from app.models.importing.parsers.documents import decode_json
from app.models.importing.schemas import ImportPlan
from app.models.importing.source import check_size, refusal
from app.models.model import Model
from app.models.planning.plan import Plan
from app.models.reference_data import (
    ReferenceData,
    dump_reference_data,
    load_reference_data,
    read_reference_data,
)
from app.models.results import TrainingResults
from app.models.schemas import Origin
from app.models.service import find_ready, parse_plan
from app.schemas import Json, Name, RequestBody
from app.settings import Settings

FORMAT_VERSION = 1
_DETAILS, _MODEL, _REFERENCE = "leafpath.json", "model.leafpath", "reference.npz"


class _Details(RequestBody):
    version: int
    release: Name
    model_id: Name
    name: Name | None
    origin: Origin
    plan: Json
    results: Json


class ImportedModel(NamedTuple):
    """A model that has been read and checked, with all that is stored beside it."""

    model: Model
    name: str | None
    origin: Origin
    plan: Plan | ImportPlan
    results: TrainingResults
    reference: ReferenceData | None


def write_archive(resources: Resources, model_id: str, model: Model) -> bytes:
    """Return the export of a ready model. The same model always gives the same bytes."""
    with resources.db.read() as session:
        record = find_ready(session, model_id)
        details = _Details(
            version=FORMAT_VERSION,
            release=version("leafpath"),
            model_id=model_id,
            name=record.name,
            origin=Origin.model_validate(record.origin or {}),
            plan=record.plan,
            results=record.findings or {},
        )
    content = io.BytesIO()
    with ZipFile(content, "w") as archive, scratch_path() as path:
        archive.writestr(ZipInfo(_DETAILS), orjson.dumps(details.model_dump(mode="json")))
        write_model(model, path)
        archive.writestr(ZipInfo(_MODEL), path.read_bytes())
        if record.has_reference_data:
            archive.writestr(
                ZipInfo(_REFERENCE), dump_reference_data(load_reference_data(resources.storage, record))
            )
    return content.getvalue()


def read_archive(content: bytes, settings: Settings) -> ImportedModel:
    """Return the model in an export, or raise a 422."""
    try:
        with _open_uncompressed(content) as archive:
            if _DETAILS not in archive.namelist():
                raise refusal("The zip file is not Leafpath's export of a model. Send the model's own file.")
            return _read_entries(archive, settings)
    except LaterFormat as problem:
        raise refusal(problem.detail) from None
    except (UnreadableModel, MemoryError):  # the second if an array claims a size that it can't have
        raise refusal("The export is damaged. Download it again.") from None


def _open_uncompressed(content: bytes) -> ZipFile:
    """Open a zip file whose entries can together take no more memory than it does."""
    require(content.count(b"PK\x01\x02") < 1000, "It has too many entries.")
    archive = ZipFile(io.BytesIO(content))
    entries = archive.infolist()
    if any(each.compress_type != ZIP_STORED for each in entries):
        raise refusal(
            "The file is a compressed zip file. Send a model's own file, or an export as it was downloaded."
        )
    require(sum(each.file_size for each in entries) <= len(content), "Its entries overlap.")
    return archive


def _read_entries(archive: ZipFile, settings: Settings) -> ImportedModel:
    document: Any = decode_json(archive.read(_DETAILS), settings)
    check_format("export", document["version"], FORMAT_VERSION)
    details = _Details.model_validate(document)
    model = check_model(_read_model_file(archive.read(_MODEL), settings), settings)
    plan, results = parse_plan(details.plan), TrainingResults.model_validate(details.results)
    check_details(model, plan, results)
    reference = None
    if plan.dataset is not None:
        with _open_uncompressed(stored := archive.read(_REFERENCE)) as arrays:
            decode_json(arrays.read("header.npy").partition(b"\n")[2], settings)  # to refuse one too large
        reference = check_reference_data(read_reference_data(io.BytesIO(stored)), model)
    origin = Origin(
        kind="imported",
        format="leafpath",
        source=details.origin.source or f"Leafpath {details.release}",
        model_id=details.model_id,
        has_reference_data=reference is not None,
    )
    return ImportedModel(model, details.name, origin, plan, results, reference)


def _read_model_file(content: bytes, settings: Settings) -> Model:
    start = content.index(b"\n") + 1
    decode_json(content[start : content.index(b"\n", start)], settings)  # to refuse a header too large
    return read_model(content, partial(check_size, settings))
