"""Time one page of each list, which should not depend on the list's length."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import insert, select

from app.datasets.tables import DatasetRecord
from app.infra.db.records import new_id
from app.jobs.tables import JobRecord
from app.models.tables import ModelRecord
from benchmarks.features.timing import NO_GROWTH, TINY_TABLE, Timed, download, growth_row, timed
from benchmarks.harness import Options, Row, running_server
from tests.api import Api
from tests.servers import Server

_LISTS = {"datasets": {}, "models": {}, "jobs": {}, "jobs?status=succeeded": {"status": "succeeded"}}
_USUAL_SIZE = 5_000


def run(options: Options) -> Iterator[Row]:
    if not options.wants("lists"):
        return
    with running_server() as server:
        Api(server.client).train(TINY_TABLE)

        def at_size(size: int, copies: int) -> list[Timed]:
            _copy_training(server, copies)
            pages = (
                partial(download, server, f"/v1/{name.partition('?')[0]}", **query)
                for name, query in _LISTS.items()
            )
            return [timed(f"{size:,} of each", page, 10 * options.repeats) for page in pages]

        usual, tenfold = at_size(_USUAL_SIZE, _USUAL_SIZE - 1), at_size(10 * _USUAL_SIZE, 9 * _USUAL_SIZE)
        for name, *times in zip(_LISTS, usual, tenfold, strict=True):
            yield growth_row(f"List `/v1/{name}`", *times, NO_GROWTH)


def _copy_training(server: Server, copies: int) -> None:
    tables = [table.__table__ for table in (DatasetRecord, JobRecord, ModelRecord)]
    with server.database().write() as session:
        dataset, job, model = (dict(session.execute(select(table)).mappings().first()) for table in tables)
        jobs = [job | {"id": new_id("job")} for _ in range(copies)]
        datasets = [dataset | {"id": new_id("dataset")} for _ in jobs]
        models = [model | {"id": new_id("model"), "job_id": each["id"]} for each in jobs]
        for table, rows in zip(tables, (datasets, jobs, models), strict=True):
            session.execute(insert(table), rows)
