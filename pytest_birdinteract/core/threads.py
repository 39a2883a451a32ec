"""Background threads, deadlines, and a way to stop other people's Python code when one passes."""

import contextvars
import ctypes
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.1
WARNINGS_LOCK = threading.Lock()
"""Held by whoever changes the warning filters, which all threads share."""


@contextmanager
def warnings_ignored() -> Iterator[None]:
    """For a short step, such as parsing. Unlocked, two threads could leave warnings ignored for good."""
    with WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


def in_daemon_thread(function: Callable[..., T], *args: object, name: str | None = None) -> Future[T]:
    """A thread for each call, so that none queues, and one that hangs cannot keep the process alive."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, name=name, daemon=True).start()
    return future


class OutOfTime(BaseException):
    """Raised when a time limit passes. It is no `Exception`, so that the stopped code cannot swallow it."""


class Deadline:
    """A point in time, some seconds from now, that can be moved later."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds
        self._paused_at: float | None = None

    def time_left(self) -> float:
        return self._end - (self._paused_at or time.monotonic())

    def pause(self, paused: bool) -> None:
        """Stop the clock, or let it run on."""
        now = time.monotonic()
        self._end += now - (self._paused_at or now)
        self._paused_at = now if paused else None

    def extend(self, seconds: float) -> None:
        self._end += seconds


def run_until(
    function: Callable[[], T], time_left: Callable[[], float], before_stop: Callable[[], None] | None = None
) -> T:
    """Return `function()`, or raise `OutOfTime` once `time_left()` is used up.

    The function runs in a thread of its own, because signals work only in the main thread and cannot
    get away from code that catches everything. The thread is told to unwind, after `before_stop` has
    run, and is abandoned if it does not.
    """
    results: list[T] = []
    errors: list[BaseException] = []

    def call() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True)
    thread.start()
    try:
        while thread.is_alive():
            if (left := time_left()) <= 0:
                raise OutOfTime
            thread.join(min(left, _POLL_SECONDS))
    except BaseException:
        if before_stop:
            before_stop()
        tell_to_unwind(thread)
        raise
    if errors:
        raise errors[0]
    return results[0]


def tell_to_unwind(thread: threading.Thread) -> None:
    """Raise `OutOfTime` in the thread, as soon as it runs Python."""
    # On Python 3.11 a thread that is starting still has its starter's id, and would get the exception
    # instead. The starter would then wait for it for ever, with whatever locks it holds.
    deadline = Deadline(_POLL_SECONDS)
    while any(other.ident is None for other in threading.enumerate()) and deadline.time_left() > 0:
        time.sleep(0)
    if thread.is_alive() and thread.ident:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(OutOfTime))
