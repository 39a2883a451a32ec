"""The threads on which an event loop's episodes run their SQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_birdinteract.core import pool


def pool_of(threads):
    return pool.Pool(ThreadPoolExecutor(threads).submit)


def test_quick_calls_share_one_thread_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(pool, "_PATIENCE_SECONDS", 1)
    threads, made = pool_of(8), []
    given = threading.Event()
    futures = [threads.submit(given.wait)]
    futures += [threads.submit(lambda n=n: made.append((n, threading.get_ident()))) for n in range(200)]
    given.set()
    for future in futures:
        future.result(30)
    assert made == [(n, made[0][1]) for n in range(200)]


def test_slow_calls_get_every_thread_and_no_more():
    threads, together, used = pool_of(8), threading.Barrier(8), set()

    def call():
        used.add(threading.get_ident())
        return together.wait(30)

    futures = [threads.submit(call) for _ in range(40)]
    assert sorted(future.result(30) for future in futures) == sorted([*range(8)] * 5)
    assert len(used) == 8


def test_an_error_or_a_cancelled_call_stops_no_other():
    threads, given, made = pool_of(1), threading.Event(), []
    threads.submit(given.wait)
    failing, cancelled = threads.submit(lambda: 1 / 0), threads.submit(lambda: made.append("cancelled"))
    last = threads.submit(lambda: made.append("last"))
    assert cancelled.cancel()
    given.set()
    last.result(30)
    assert made == ["last"]
    with pytest.raises(ZeroDivisionError):
        failing.result()
