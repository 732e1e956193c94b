"""`python -m tests.cluster` is `leafpath` with subtasks that say who takes them, and that wait on request.

A worker notes each subtask in `taken`, in its data folder. While `hold` is there too, it stops in the subtask
that follows as many as that file says. If `fail` is there, its subtasks fail. A cancel leaves `stopped`,
and a subtask that it returns to the queue leaves `put_back`.
"""

import time

from app.cli import main
from app.job_kinds import JOB_KINDS
from app.jobs import queue, subtasks
from app.settings import load_settings
from tests.cluster.machines import SLEEP

perform, put_back = subtasks.perform, queue.put_back


def perform_in_view(subtask, run, storage, control):
    folder = load_settings().data_dir
    taken, hold, fail = (folder / name for name in ("taken", "hold", "fail"))

    def run_in_view(*arguments):
        with taken.open("a") as file:
            print(subtask.start, file=file)
        if fail.exists():
            raise ValueError
        while len(taken.read_text().split()) > allowance() and not control.stop_flag[0]:
            time.sleep(0.01)
        if control.stop_flag[0]:
            (folder / "stopped").touch()
        run(*arguments)

    def allowance():
        try:
            return int(hold.read_text() or 0)
        except FileNotFoundError:
            return float("inf")

    return perform(subtask, run_in_view, storage, control)


def put_back_in_view(db, subtask):
    put_back(db, subtask)
    (load_settings().data_dir / "put_back").touch()


subtasks.perform, queue.put_back = perform_in_view, put_back_in_view
JOB_KINDS.append(SLEEP)
main()
