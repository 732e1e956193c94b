"""A job waits through an outage, but not after a cancel and not for ever."""

import pytest

from app.engine.control import Control, Stopped
from app.infra.storage import Storage
from app.jobs import retries
from app.jobs.worker.storage import RetryingStorage


def failing(n_times):
    errors = [TimeoutError] * n_times

    def work():
        if errors:
            raise errors.pop()
        return "done"

    return work


def test_only_a_jobs_own_work_is_given_up_after_a_long_outage(monkeypatch):
    options = {"errors": (TimeoutError,), "pause_seconds": 0}
    assert retries.retry(failing(3), control=Control(), **options) == "done"
    monkeypatch.setattr(retries, "MAX_OUTAGE_SECONDS", -1)
    assert retries.retry(failing(3), **options) == "done"
    with pytest.raises(TimeoutError):
        retries.retry(failing(1), control=Control(), **options)


def test_a_cancel_ends_the_wait():
    control = Control()
    control.stop()
    with pytest.raises(Stopped):
        retries.retry(failing(1), (TimeoutError,), control, pause_seconds=0)


def test_a_jobs_storage_wraps_every_public_method():
    assert {name for name in vars(Storage) if not name.startswith("_")} <= set(vars(RetryingStorage))
