"""The settings, database and file storage that every part of a process shares."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy import select

from app.infra.db.database import Database
from app.infra.db.records import Base
from app.infra.disk import require_free
from app.infra.storage import Storage
from app.settings import Settings


@dataclass(frozen=True)
class Resources:
    settings: Settings
    db: Database
    storage: Storage

    @classmethod
    def open(cls, settings: Settings) -> "Resources":
        db = Database(settings)
        return cls(settings, db, Storage(settings, partial(_was_deleted, db)))

    def require_room(self, share: float = 1.0) -> None:
        """Raise a 507 unless the disks of the database and the files have `share` of `min_free_disk` free.

        It guards temporary files too: they matter only if they lie on one of those disks.
        """
        for folder in (self.db.reserve.folder if self.db.reserve else None, self.storage.folder):
            require_free(folder, share * self.settings.min_free_disk)


def _was_deleted(db: Database, key: str) -> bool:
    """Return whether the record that owns a stored file is gone. A key starts with its table and its id."""
    table_name, record_id, *_ = key.split("/")
    with db.read() as session:
        record_ids = Base.metadata.tables[table_name].c.id
        return session.scalar(select(record_ids).where(record_ids == record_id)) is None
