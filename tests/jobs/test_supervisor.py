"""Only a frozen worker is killed. Each case acts on a real process between the supervisor's checks."""

import os
import signal
import subprocess
from types import SimpleNamespace

import pytest

from app.jobs.worker import supervisor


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
