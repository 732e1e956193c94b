"""What every part of a process shares."""

from dataclasses import dataclass

from app.db import Database
from app.disk import require_free
from app.settings import Settings
from app.storage import Storage


@dataclass(frozen=True)
class Resources:
    settings: Settings
    db: Database
    storage: Storage

    @classmethod
    def open(cls, settings: Settings) -> "Resources":
        return cls(settings, Database(settings), Storage(settings))

    def require_room(self, share: float = 1.0) -> None:
        """Raise a 507 unless the local disks of the database and the files have this share of their minimum.

        It guards temporary files too: they matter only if they lie on one of those disks.
        """
        for folder in (self.db.reserve.folder if self.db.reserve else None, self.storage.folder):
            require_free(folder, share * self.settings.min_free_disk)
