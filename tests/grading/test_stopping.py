"""Stopping Python code that starts threads, as a task's test does with every query on SQLite."""

import gc
import threading

import pytest

from pytest_birdinteract.core.threads import Deadline, OutOfTime, run_until


@pytest.mark.parametrize("shares_thread", [False, True])
def test_code_that_is_stopped_while_it_starts_a_thread_is_not_left_waiting(shares_thread):
    stopped, over, before = [], threading.Event(), set(threading.enumerate())

    def start_threads():
        stopped.append(threading.current_thread())
        while not over.is_set():
            run_until(lambda: None, lambda: 60, shares_thread=shares_thread)

    for _ in range(200):
        with pytest.raises(OutOfTime):
            run_until(start_threads, Deadline(0.002).time_left)
    over.set()
    for thread in stopped:
        thread.join(10)
        assert not thread.is_alive()
    gc.collect()
    # One that was stopped before it could start is listed for ever, but has no id.
    for thread in [each for each in set(threading.enumerate()) - before if each.ident]:
        thread.join(10)
        assert not thread.is_alive()


def thread_of(*, shares_thread):
    return run_until(threading.current_thread, lambda: 60, shares_thread=shares_thread)


def test_only_code_that_shares_its_thread_gets_a_used_one():
    shared = {thread_of(shares_thread=True) for _ in range(20)}
    own = {thread_of(shares_thread=False) for _ in range(20)}
    assert len(shared) < 10
    assert len(own - shared) == 20
    for thread in own | shared:
        thread.join(10)
        assert not thread.is_alive()
    assert thread_of(shares_thread=True) not in shared


def test_a_thread_that_was_told_to_unwind_serves_no_later_call():
    stopped, over = [], threading.Event()

    def hang():
        stopped.append(threading.current_thread())
        over.wait(10)

    with pytest.raises(OutOfTime):
        run_until(hang, lambda: 0 if stopped else 0.01, shares_thread=True)
    assert thread_of(shares_thread=True) is not stopped[0]
    over.set()
    stopped[0].join(10)
    assert not stopped[0].is_alive()
