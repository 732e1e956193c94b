"""Storing, finding and deleting datasets. `loader.py` loads their columns for jobs."""

import hashlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import IO

from sqlalchemy import column, select, table
from sqlalchemy.orm import Session, undefer

from app.audit import service as audit
from app.datasets.readers.pool import reader_pool
from app.datasets.schemas import Dataset, DatasetSummary, RowQuery
from app.datasets.tables import DatasetRecord, folder, original_key, table_key
from app.errors import DamagedDataset, Forbidden
from app.infra.db.database import Database
from app.infra.db.records import find, new_id
from app.infra.memory import release_memory
from app.infra.resources import Resources
from app.infra.storage import CHUNK_BYTES, FileGone, Storage
from app.jobs import cleanup
from app.jobs.service import refuse_if_in_use
from app.jobs.tables import JobRecord
from app.pagination import Page, PageQuery, paginate
from app.tabular.reading.options import ReadOptions
from app.tabular.table import Cell, read_rows

_MAX_CELLS_PER_PAGE = 1_000_000
# Deployments lie in a higher layer, so their table is named here and not imported.
_VERSIONS = table("deployment_versions", column("deployment"), column("model_id"), column("challenger_id"))


def create_dataset(
    resources: Resources,
    content: IO[bytes],
    file_name: str,
    name: str | None = None,
    options: ReadOptions | None = None,
    sha256: str | None = None,
) -> Dataset:
    """Read the file and store it. If it is refused, or anything fails, nothing is left of it.

    Giving `sha256`, if the file's checksum is known, saves computing it.
    """
    record = store_dataset(resources, content, file_name, name, options, sha256)
    with resources.db.write() as session:
        add_dataset(session, record)
    return _to_schema(record)


def store_dataset(
    resources: Resources,
    content: IO[bytes],
    file_name: str,
    name: str | None,
    options: ReadOptions | None,
    sha256: str | None = None,
) -> DatasetRecord:
    """Store a dataset's files, and return its record. They are swept unless `add_dataset` follows."""
    file_name = re.sub(r".*[/\\]|[\x00-\x1f\ud800-\udfff]", "", file_name[-200:]) or "upload"
    record = DatasetRecord(id=new_id("dataset"), name=name or file_name, file_name=file_name)
    cleanup.reserve(resources.db, folder(record.id))
    try:
        _store_files(resources, record, content, options or ReadOptions(), sha256)
    except BaseException:
        resources.storage.delete_folder(folder(record.id))
        raise
    finally:
        release_memory()
    return record


def add_dataset(session: Session, record: DatasetRecord) -> None:
    cleanup.keep(session, folder(record.id))
    session.add(record)


def _store_files(
    resources: Resources, record: DatasetRecord, content: IO[bytes], options: ReadOptions, sha256: str | None
) -> None:
    """Store the original file and its typed table side by side, and fill in the record."""
    descriptor = content.fileno()  # moves a small upload from memory to a file
    record.bytes = content.seek(0, os.SEEK_END)
    with ThreadPoolExecutor(1) as background:
        checksum = background.submit(_store_original, resources.storage, record.id, descriptor, sha256)
        store_table = partial(resources.storage.put, table_key(record.id))
        reading = reader_pool(resources.settings).read_typed(content, options, store_table)
        record.sha256 = checksum.result()
    record.rows = reading.pop("rows")
    record.reading = {"options": options.model_dump(mode="json"), **reading}


def _store_original(storage: Storage, dataset_id: str, descriptor: int, sha256: str | None) -> str:
    """Store the file and return its checksum, in one pass that leaves the file's position alone."""
    digest = hashlib.sha256()

    def blocks() -> Iterator[bytes]:
        for start in range(0, os.fstat(descriptor).st_size, CHUNK_BYTES):
            block = os.pread(descriptor, CHUNK_BYTES, start)
            if not sha256:
                digest.update(block)
            yield block

    storage.put(original_key(dataset_id), blocks())
    return sha256 or digest.hexdigest()


def _to_schema(record: DatasetRecord) -> Dataset:
    return Dataset(**dict(DatasetSummary.model_validate(record)), **record.reading)


def get_dataset(db: Database, dataset_id: str) -> Dataset:
    with db.read() as session:
        # In one query, since the row could be deleted before a second.
        record = session.get(DatasetRecord, dataset_id, options=[undefer(DatasetRecord.reading)])
        return _to_schema(record or find(session, DatasetRecord, dataset_id))


@contextmanager
def not_found_if_deleted(db: Database, dataset_id: str) -> Iterator[None]:
    """Turn a failure to read the dataset's files into a 404, if the dataset was deleted meanwhile."""
    try:
        yield
    except (FileGone, FileNotFoundError, DamagedDataset):
        get_dataset(db, dataset_id)
        raise


def list_datasets(db: Database, page: PageQuery) -> Page[DatasetSummary]:
    with db.read() as session:
        return paginate(session, select(DatasetRecord), page, DatasetSummary.model_validate)


def get_rows(resources: Resources, dataset_id: str, page: RowQuery) -> Page[dict[str, Cell]]:
    """Return a page of rows. A page of a very wide table has fewer rows than its `limit`."""
    dataset = get_dataset(resources.db, dataset_id)
    start, count = int(page.cursor or 0), min(page.limit, _MAX_CELLS_PER_PAGE // len(dataset.columns) + 1)
    with (
        not_found_if_deleted(resources.db, dataset.id),
        resources.storage.open(table_key(dataset.id)) as file,
    ):
        rows = read_rows(file, start, count)
    end = start + len(rows)
    return Page(items=rows, next_cursor=str(end) if end < dataset.rows else None)


def open_original(resources: Resources, dataset_id: str) -> tuple[Dataset, Iterator[bytes]]:
    """Return the dataset, and the bytes of its uploaded file in blocks."""
    dataset = get_dataset(resources.db, dataset_id)
    with not_found_if_deleted(resources.db, dataset.id):
        content = resources.storage.stream(original_key(dataset.id))
    with resources.db.write() as session:
        audit.record(session, "dataset.exported", dataset.id, name=dataset.name, rows=dataset.rows)
    return dataset, content


def delete_dataset(resources: Resources, dataset_id: str, *, even_if_deployed: bool = False) -> None:
    """Delete the dataset and its files. Raise a 409 if a job uses it, or a 403 if a deployed model did."""
    with resources.db.write() as session:
        record = find(session, DatasetRecord, dataset_id, lock=True)
        refuse_if_in_use(session, record.id)
        deployments = _find_deployments(session, record.id)
        if deployments and not even_if_deployed:
            raise Forbidden(
                f"A model of the deployment {deployments[0]!r} was made from this dataset. "
                "Use a key with the scope 'admin' to delete it."
            )
        session.delete(record)
        audit.record(session, "dataset.deleted", record.id, name=record.name, deployments=deployments or None)
        cleanup.discard(session, folder(record.id))
    resources.storage.delete_folder(folder(record.id))


def deployments_using(db: Database, dataset_id: str) -> list[str]:
    """Return the names of the deployments for whose sake only an admin may delete the dataset."""
    with db.read() as session:
        return _find_deployments(session, dataset_id)


def _find_deployments(session: Session, dataset_id: str) -> list[str]:
    """Return the deployments that have a version whose model was trained or measured on the dataset."""
    users = select(JobRecord.subject_id).where(JobRecord.inputs.any(resource_id=dataset_id))
    is_used = _VERSIONS.c.model_id.in_(users) | _VERSIONS.c.challenger_id.in_(users)
    return sorted(set(session.scalars(select(_VERSIONS.c.deployment).where(is_used))))
