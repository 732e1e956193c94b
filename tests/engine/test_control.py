"""Tests of running work on threads, and of stopping it."""

import threading
import time

import pytest

from app.engine.control import Control, Stopped


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order_and_no_more_threads_work_than_asked_for(threads):
    seen = set()

    def work(item):
        seen.add(threading.get_ident())
        time.sleep(0.001 * (item % 3))
        return sum(Control(2).map(abs, [item, -item]))

    assert list(Control(threads).map(work, range(40))) == list(range(0, 80, 2))
    assert len(seen) <= threads and (len(seen) > 1) == (threads > 1)


def test_an_error_comes_in_its_turn_and_nothing_runs_after_it():
    started, ended, got = [], [], []

    def work(item):
        started.append(item)
        time.sleep(0.002)
        ended.append(item)
        return 1 // (item - 5)

    with pytest.raises(ZeroDivisionError):
        got.extend(Control(3).map(work, range(10_000)))
    assert len(got) == 5 and sorted(started) == sorted(ended) and len(started) < 10_000


def test_a_stop_discards_the_result_in_hand():
    control = Control(2)
    with pytest.raises(Stopped):
        next(control.map(lambda _: control.stop(), range(4)))
