"""`python -m tests.cluster` is `leafpath` with tasks that say who takes them, and that wait on request.

A worker notes each task in `taken`, in its data folder. While `hold` is there too, it stops in the task
that follows as many as that file says. If `fail` is there, its tasks fail. A cancel leaves `stopped`.
"""

import time

from app.cli import main
from app.jobs import subtasks
from app.jobs.worker import helper

perform = subtasks.perform


def perform_in_view(resources, task, run, control):
    folder = resources.settings.data_dir
    taken, hold, fail = (folder / name for name in ("taken", "hold", "fail"))

    def run_in_view(*arguments):
        with taken.open("a") as file:
            print(task.start, file=file)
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

    perform(resources, task, run_in_view, control)


subtasks.perform = helper.perform = perform_in_view
main()
