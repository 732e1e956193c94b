"""The sweep removes the files that the database lists, and no others."""

import subprocess
import sys
import tempfile

import pytest
from sqlalchemy import select, update

import app.datasets.tables  # noqa: F401 (the storage looks up the owner of a file that is gone)
from app.errors import Unavailable
from app.infra.db.records import now
from app.infra.migrate import migrate
from app.infra.resources import Resources
from app.infra.scratch import scratch_path
from app.infra.storage import FileGone
from app.jobs import cleanup
from app.jobs.queue import migrate_queue
from app.jobs.tables import OrphanRecord
from app.settings import Settings
from tests.lending.lending import book
from tests.servers import Server

FOLDER = "datasets/new"


@pytest.fixture
def resources(tmp_path, database_server):
    """These resources have an upload under way."""
    database_url = database_server and database_server.database_for(tmp_path)
    resources = Resources.open(Settings(data_dir=tmp_path, database_url=database_url, storage_url=None))
    migrate(resources.db)
    cleanup.reserve(resources.db, FOLDER)
    resources.storage.put(f"{FOLDER}/file", b"rows")
    return resources


def sweep_much_later(resources):
    with resources.db.write() as session:
        session.execute(update(OrphanRecord).values(due_at=now()))
    cleanup.sweep(resources)


@pytest.mark.database
def test_a_file_is_spared_while_it_is_written_and_once_a_row_names_it(resources):
    cleanup.sweep(resources)
    with resources.db.write() as session:
        cleanup.keep(session, FOLDER)
    sweep_much_later(resources)
    assert resources.storage.get(f"{FOLDER}/file") == b"rows"


@pytest.mark.database
def test_no_row_can_come_to_name_a_file_that_was_swept(resources):
    sweep_much_later(resources)
    with pytest.raises(FileGone):
        resources.storage.get(f"{FOLDER}/file")
    with pytest.raises(Unavailable), resources.db.write() as session:
        cleanup.keep(session, FOLDER)


def test_a_wrong_database_beside_the_right_storage_sweeps_only_its_own(server, api, tmp_path):
    model = api.train(book(200))
    files = server.data_dir / "files"
    theirs = [*files.glob(f"jobs/{model['job_id']}/*/*"), *files.glob(f"datasets/{model['dataset_id']}/*")]
    stray = files / FOLDER / "file"
    stray.parent.mkdir()
    stray.touch()

    mistaken = Resources.open(Settings(data_dir=tmp_path, database_url=None, storage_url=files.as_uri()))
    migrate(mistaken.db)
    migrate_queue(mistaken.db)
    with mistaken.db.write() as session:
        cleanup.discard(session, FOLDER)
    cleanup.clean_up(mistaken)
    with mistaken.db.read() as session:
        assert session.scalar(select(OrphanRecord)) is None
    assert not stray.exists()
    assert len(theirs) == 4 and all(path.exists() for path in theirs)


def test_a_start_sweeps_the_temporary_files_of_the_dead_and_not_of_the_living(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    dying = "import os, app.infra.scratch as s\nwith s.scratch_path() as path: path.touch(); os._exit(0)"
    subprocess.run([sys.executable, "-c", dying], check=True)
    with scratch_path() as in_use:
        in_use.touch()
        assert len(list(tmp_path.glob("*/file"))) == 2
        assert Server(tmp_path).run("keys", "list").returncode == 0
        assert list(tmp_path.glob("*/file")) == [in_use]
    assert not in_use.parent.exists()
