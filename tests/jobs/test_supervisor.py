"""The supervisor kills only a frozen worker, and keeps trying to replace a dead one."""

import errno
import os
import signal
import subprocess
from types import SimpleNamespace

import pytest

from app.jobs.worker import supervisor
from tests.servers import wait_until


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def stay_silent(process, check):
    """Keep the process from running, like a worker that is starved of CPU."""


def run_between_stops(process, check):
    process.send_signal(signal.SIGCONT)
    stop(process)


def wake_just_after_the_supervisor(process, check):
    """This happens when the whole service was stopped, for however long."""
    if check == 1:
        stop(process)
    elif check == 4:
        process.send_signal(signal.SIGCONT)


def stay_stopped(process, check):
    if check == 1:
        stop(process)


@pytest.mark.parametrize(
    "act", [stay_silent, run_between_stops, wake_just_after_the_supervisor, stay_stopped]
)
def test_only_a_process_that_stays_stopped_is_killed(monkeypatch, act):
    checks = iter(range(1, 100))

    def between_checks(_seconds):
        if check := next(checks, None):
            act(process, check)
        else:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait()

    monkeypatch.setattr(supervisor, "time", SimpleNamespace(sleep=between_checks))
    with subprocess.Popen(["sleep", "60"]) as process:
        supervisor.kill_if_frozen(process.pid)
    assert process.returncode == -(signal.SIGKILL if act is stay_stopped else signal.SIGTERM)


def test_a_replacement_that_cannot_be_started_is_tried_again(monkeypatch):
    scripts = ["printf . >&0", None, "read line"]  # a worker that dies, a failed start, and one that lasts
    popen = subprocess.Popen

    def start(_command, stdin):
        if script := scripts.pop(0):
            return popen(["sh", "-c", script], stdin=stdin)
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    monkeypatch.setattr(supervisor, "RESTART_SECONDS", 0.01)
    monkeypatch.setattr(supervisor, "subprocess", SimpleNamespace(Popen=start))
    with supervisor.Supervisor() as running:
        running.await_worker()
        wait_until(lambda: not scripts, seconds=10)
