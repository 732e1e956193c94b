"""A kind of job that misbehaves on request, and the routes that start it."""

import os
import signal
import time
from pathlib import Path

from app.auth.scopes import Scope
from app.errors import InvalidInput
from app.http.routing import ResourcesDep, guarded_router, operation
from app.jobs import service
from app.jobs.kinds import JobKind
from app.jobs.schemas import Job

APPLICANT = "applicant-4711"


def run(context, behaviour):
    storage, data_dir = context.resources.storage, context.resources.settings.data_dir
    storage.put(f"{context.folder}/output", str(os.getpid()).encode())
    with (data_dir / "begun").open("a") as marker:
        print(context.folder, file=marker)
    context.set_stage("working")
    context.control.on_progress(0.5)
    gate = data_dir / "gate"
    while behaviour in ("wait", "ignore-cancel") and not gate.exists():
        if behaviour == "wait":
            context.control.check()
        time.sleep(0.01)
    if behaviour == "freeze" and not gate.exists():
        gate.touch()
        with context.resources.db.write() as session:
            session.connection()  # on SQLite, this takes the one write lock
            os.kill(os.getpid(), signal.SIGSTOP)
    if behaviour == "refuse":
        raise InvalidInput("The target has one class.")
    if behaviour == "raise":
        raise ValueError(APPLICANT)
    if behaviour == "crash":
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)
    storage.put(f"{context.folder}/result", b"done")
    return {"marker": str(data_dir / "published"), "folder": context.folder}


def publish(session, behaviour, result):
    if behaviour == "raise-in-publish":
        raise ValueError(APPLICANT)
    with Path(result["marker"]).open("a") as marker:
        print(result["folder"], file=marker)


KIND = JobKind("trial", run, publish)
router = guarded_router("/trials", "Trials")


@router.post("/{behaviour}", **operation(Scope.TRAIN))
def start_trial(
    behaviour: str, resources: ResourcesDep, uses: str = "nothing", roll_back: bool = False
) -> Job:
    with resources.db.write() as session:
        job = service.enqueue(session, KIND, behaviour, [uses])
        if roll_back:
            raise InvalidInput("Rolled back.")
        return Job.model_validate(job)


@router.delete("/inputs/{resource_id}", **operation(Scope.TRAIN))
def delete_input(resource_id: str, resources: ResourcesDep) -> None:
    with resources.db.write() as session:
        service.refuse_if_in_use(session, resource_id)
