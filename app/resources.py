"""What every part of a process shares."""

from dataclasses import dataclass

from app.db import Database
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
