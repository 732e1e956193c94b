"""The job that makes a dataset of the decision log."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import IO

import orjson
from pydantic_core import from_json
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.datasets.service import add_dataset, store_dataset
from app.datasets.tables import DatasetRecord
from app.errors import InvalidInput, Notice
from app.infra.db.records import find
from app.infra.resources import Resources
from app.infra.scratch import scratch_path
from app.infra.storage import Storage
from app.jobs.kinds import JobContext, JobKind, JobResult
from app.lending.decisions.schemas import Search
from app.lending.decisions.service import Conditions, in_chunks, matching
from app.lending.decisions.tables import BodyRecord, DecisionRecord
from app.lending.deployments.service import describe_version, find_version
from app.lending.deployments.tables import VersionRecord
from app.lending.retraining.erasure import add_notice
from app.lending.retraining.rows import Features, RowMaker, index_features
from app.lending.retraining.tables import ExtractRecord
from app.lending.segments.columns import pack_ids
from app.models.service import load_model
from app.tabular.encoding.feature import Feature
from app.tabular.reading.options import ReadOptions
from app.tabular.values.labels import quoted

NO_REPAYMENTS = (
    "No decision of that period has a reported repayment, so there is nothing to learn from. "
    "Report them with POST /v1/deployments/{name}/outcomes."
)
_ROWS_PER_CHUNK = 1000


def reported_in(extract: ExtractRecord) -> Conditions:
    """Return the conditions for the decisions that the extract takes."""
    period = Search.model_construct(deployment=extract.deployment, since=extract.since, until=extract.until)
    return [*matching(period), DecisionRecord.went_bad.is_not(None)]


def _run(context: JobContext, extract_id: str) -> JobResult:
    resources = context.resources
    with resources.db.read() as session:
        extract = find(session, ExtractRecord, extract_id)
        maker = RowMaker(_protected_fields(session, extract))
    with scratch_path() as path, path.open("w+b") as file:
        context.set_stage("reading decisions")
        if not (ids := _write_rows(context, reported_in(extract), maker, file)):
            raise InvalidInput(NO_REPAYMENTS)
        context.set_stage("saving")
        resources.storage.put(ids_key := f"{context.folder}/ids", ids)
        dataset = _store(resources, extract, file, maker)
    _keep_spellings(dataset, maker)
    for name in sorted(maker.left_out):
        message = f"{quoted(name)} is protected, so it is left out, and no model can learn from it."
        add_notice(dataset, Notice("protected_left_out", name, message))
    return {"dataset": dataset, "ids_key": ids_key}


def _protected_fields(session: Session, extract: ExtractRecord) -> list[str]:
    """Return the fields that the active version protects, or any version that made one of the decisions."""
    deciding = select(DecisionRecord.version_id).where(*reported_in(extract)).distinct()
    versions = session.scalars(select(VersionRecord).where(VersionRecord.id.in_(deciding))).all()
    active = find_version(session, extract.deployment)
    return [name for each in (active, *versions) for name in describe_version(each).protected]


def _write_rows(context: JobContext, conditions: Conditions, maker: RowMaker, file: IO[bytes]) -> bytes:
    """Write the decisions' rows as JSON Lines, oldest first, and return their packed ids."""
    resources, record, ids = context.resources, DecisionRecord, bytearray()

    @cache
    def features_of(version_id: str, by_challenger: bool) -> Features:
        """Return the model's features, and the numbers and dates that only inputs and rules read."""
        with resources.db.read() as session:
            version = describe_version(find(session, VersionRecord, version_id))
        side = version.of_challenger() if by_challenger else version
        quantities = (each for each in side.other_fields if each.kind != "categorical")
        by_name = {each.name: each for each in [*quantities, *features_of_model(side.model_id)]}
        return index_features(list(by_name.values()))

    @cache
    def features_of_model(model_id: str) -> Sequence[Feature]:
        return load_model(resources, model_id).encoder.features

    with resources.db.read() as session:
        total = session.scalar(select(func.count(record.id)).where(*conditions)) or 1
    query = select(
        record.id, record.format, record.went_bad, record.version_id, record.by_challenger, BodyRecord.request
    )
    for number, chunk in enumerate(
        in_chunks(resources.db, query.join(BodyRecord), conditions, _ROWS_PER_CHUNK), 1
    ):
        context.control.check()
        resources.require_room()
        for each in chunk:
            features = features_of(each.version_id, each.by_challenger)
            row = maker.make(from_json(each.request)["applicant"], each.went_bad, features)
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
        ids += pack_ids(each.id for each in chunk).tobytes()
        context.control.on_progress(0.6 * min(number * _ROWS_PER_CHUNK / total, 1))
    return bytes(ids)


def _store(resources: Resources, extract: ExtractRecord, file: IO[bytes], maker: RowMaker) -> DatasetRecord:
    """Store the file as an upload. Nothing has checked the fields that are not features, so they may be text.

    Each attempt has a dataset of its own. Its files are streamed, which the job's own storage can't retry.
    """
    resources, types = replace(resources, storage=Storage(resources.settings)), maker.types
    while True:
        try:
            options = ReadOptions(types=types, keep_values=sorted(maker.kept_words), keep_all_rows=True)
            return store_dataset(resources, file, f"{extract.deployment}.jsonl", extract.name, options)
        except InvalidInput as problem:
            unread = {
                fault.field for fault in problem.errors if fault.field and types.get(fault.field) != "text"
            }
            if not unread:
                # The problem's own text may quote an applicant's value, which a job's error would keep.
                raise InvalidInput(
                    "The applicants' fields can't be read as a table. Download them with "
                    "GET /v1/decisions/export, mend them, and upload the file."
                ) from None
            types = types | dict.fromkeys(unread, "text")


def _keep_spellings(dataset: DatasetRecord, maker: RowMaker) -> None:
    """Give the columns the format in which callers write them, although the file has plain values.

    A model takes that format from its dataset. Without it, the next model would refuse the "13,5%" that the
    deployment is sent, and would take a code such as -9 for a number.
    """
    for column in dataset.reading["columns"]:
        if spelling := maker.spellings.get(column["name"]):
            codes = dict.fromkeys([*spelling.special_codes, *column["spelling"]["special_codes"]])
            column["spelling"] = spelling.model_dump(mode="json") | {"special_codes": list(codes)}


def _publish(session: Session, extract_id: str, result: JobResult) -> None:
    extract, dataset = find(session, ExtractRecord, extract_id, lock=True), result["dataset"]
    extract.dataset_id, extract.rows, extract.ids_key = dataset.id, dataset.rows, result["ids_key"]
    if extract.erased:
        add_notice(dataset)
    add_dataset(session, dataset)


EXTRACT = JobKind("extract", _run, _publish)
