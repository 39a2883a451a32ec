"""Stopping Python code that starts threads, as a task's test does with every query on SQLite."""

import threading

import pytest

from pytest_birdinteract.core.threads import Deadline, OutOfTime, run_until


def test_code_that_is_stopped_while_it_starts_a_thread_is_not_left_waiting():
    stopped, over = [], threading.Event()

    def start_threads():
        stopped.append(threading.current_thread())
        while not over.is_set():
            run_until(lambda: None, lambda: 60)

    for _ in range(200):
        with pytest.raises(OutOfTime):
            run_until(start_threads, Deadline(0.002).time_left)
    over.set()
    for thread in stopped:
        thread.join(10)
        assert not thread.is_alive()
