"""The command `leafpath worker`, which runs jobs."""

import logging
import os
import signal
import threading

import pyarrow as pa

from app.cli.startup import freeze_after_startup, open_resources
from app.cli.warm_up import warm_serving, warm_up
from app.engine.warmup import warm_training
from app.infra.memory import release_large_arrays_at_once
from app.job_kinds import JOB_KINDS
from app.jobs.queue import migrate_queue
from app.jobs.worker import supervisor
from app.jobs.worker.worker import Worker
from app.settings import load_settings

log = logging.getLogger(__name__)


def work(*, supervised: bool) -> None:
    os.nice(load_settings().worker_niceness)  # scoring gets the cores first
    release_large_arrays_at_once()
    if supervised:
        supervisor.stop_with_supervisor()
    resources = open_resources()
    migrate_queue(resources.db)
    with freeze_after_startup():
        warm_up("the worker", warm_training, warm_serving)
        pa.array([])  # the first array loads pandas where that is installed, which no job should wait for

    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, since the handler may interrupt this one while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    worker = Worker(resources, JOB_KINDS)
    worker.start()
    if supervised:
        supervisor.report_ready()
    else:
        log.info("The worker is ready for jobs")
    try:
        worker.run_until(stop)
    except Exception:
        log.exception("The jobs could not be handed back; the next worker will recover them")
    os._exit(0)  # an ordinary exit would wait for the threads of those jobs
