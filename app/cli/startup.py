"""The start-up steps that `serve`, `worker` and `keys` share."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

from alembic.util import CommandError
from sqlalchemy.exc import DBAPIError

from app.errors import CannotStart
from app.infra.db.errors import cannot_start
from app.infra.disk import require_room_to_start
from app.infra.memory import limit_arrow_threads
from app.infra.migrate import migrate
from app.infra.resources import Resources
from app.infra.scratch import sweep_scratch
from app.infra.storage import DISK_FULL, is_disk_full
from app.settings import load_settings

_STARTUP_GC_THRESHOLD = 20_000


@contextmanager
def freeze_after_startup() -> Iterator[None]:
    """Collect garbage seldom inside this block, and keep what it creates out of all later collections.

    A full collection walks every module, which takes a tenth of a second from a start, a request or a job.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_STARTUP_GC_THRESHOLD)
    try:
        yield
        gc.collect(1)
        gc.freeze()
    finally:
        gc.set_threshold(*thresholds)


def open_resources() -> Resources:
    """Open the configured database and storage, and migrate. Raise `CannotStart` if that fails."""
    os.umask(0o077)  # what is stored stays private even in a folder that others can open
    limit_arrow_threads()
    try:
        resources = Resources.open(load_settings())
        sweep_scratch()
        require_room_to_start(resources.settings.data_dir)
        migrate(resources.db)
        resources.db.has_room()  # this fills the reserve
    except OSError as error:
        if is_disk_full(error):
            raise CannotStart(DISK_FULL) from None
        remedy = "Check LEAFPATH_DATA_DIR, and any path in LEAFPATH_DATABASE_URL or LEAFPATH_STORAGE_URL."
        raise CannotStart(f"Can't use {error.filename}: {error.strerror}. {remedy}") from None
    except DBAPIError as error:
        raise cannot_start(error) from None
    except CommandError as error:
        raise CannotStart(f"A later release wrote this database ({error}). Upgrade Leafpath.") from None
    return resources
