"""Background threads, deadlines, and a way to stop other people's Python code when one passes."""

import contextvars
import ctypes
import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")
_Calls = SimpleQueue[Callable[[], None] | None]

_POLL_SECONDS = 0.1
_SPARE_SECONDS = 0.5
WARNINGS_LOCK = threading.Lock()
"""Held by whoever changes the warning filters, which all threads share."""


@contextmanager
def warnings_ignored() -> Iterator[None]:
    """For a short step, such as parsing. Unlocked, two threads could leave warnings ignored for good."""
    with WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


def in_daemon_thread(function: Callable[..., T], *args: object, name: str | None = None) -> Future[T]:
    """A thread for each call, so that none queues, and one that hangs cannot keep the process alive."""
    future, call = _as_future(function, args)
    threading.Thread(target=call, name=name, daemon=True).start()
    return future


def in_spare_thread(function: Callable[..., T], *args: object) -> Future[T]:
    """`in_daemon_thread` for frequent calls that nobody tells to unwind. Its thread is used again."""
    (future, call), runner = _as_future(function, args), _spare_runner()

    def call_and_wait_for_more() -> None:
        contextvars.Context().run(call)
        _SPARE_RUNNERS[runner] = True

    runner.calls.put(call_and_wait_for_more)
    return future


def _as_future(function: Callable[..., T], args: tuple[object, ...]) -> tuple[Future[T], Callable[[], None]]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    return future, partial(fulfil, future, function, *args)


def fulfil(future: Future[T], function: Callable[..., T], *args: object) -> None:
    """Make the call, and give the future its result or its error."""
    try:
        future.set_result(function(*args))
    except BaseException as error:
        future.set_exception(error)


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


class _Runner:
    """A thread that makes the calls that it is given, until it gets None or has been spare for a while."""

    def __init__(self) -> None:
        self.calls: _Calls = SimpleQueue()
        # Weak, so that the thread also ends if its caller was stopped before it could let it go.
        self.thread = threading.Thread(target=_make_calls, args=(self.calls, weakref.ref(self)), daemon=True)
        self.thread.start()


def _make_calls(calls: _Calls, runner: weakref.ref[_Runner]) -> None:
    with suppress(OutOfTime):
        while True:
            try:
                call = calls.get(timeout=_SPARE_SECONDS)
            except Empty:
                if _is_unwanted(runner()):
                    return
                continue
            if call is None:
                return
            call()
            del call  # It holds its result.


_SPARE_RUNNERS: dict[_Runner, bool] = {}
os.register_at_fork(after_in_child=_SPARE_RUNNERS.clear)


def _is_unwanted(runner: _Runner | None) -> bool:
    """Takes it from the spare ones. If it is not among them, somebody is about to give it a call."""
    return runner is None or _SPARE_RUNNERS.pop(runner, False)


def _spare_runner() -> _Runner:
    try:
        return _SPARE_RUNNERS.popitem()[0]
    except KeyError:
        return _Runner()


def run_until(
    function: Callable[[], T],
    time_left: Callable[[], float],
    before_stop: Callable[[], None] | None = None,
    *,
    shares_thread: bool = False,
) -> T:
    """Return `function()`, or raise `OutOfTime` once `time_left()` is used up.

    The function runs in another thread, because signals work only in the main thread and cannot
    get away from code that catches everything. The thread is told to unwind, after `before_stop` has
    run, and is abandoned if it does not.

    `shares_thread` is for our own code, which leaves nothing in its thread. If it ends in time, the
    thread serves a later call.
    """
    results: list[T] = []
    errors: list[BaseException] = []
    context, finished = contextvars.copy_context(), threading.Lock()

    def call() -> None:
        try:
            results.append(context.run(function))
        except BaseException as error:
            errors.append(error)
        finished.release()

    finished.acquire()
    runner = _spare_runner() if shares_thread else _Runner()
    try:
        runner.calls.put(call)
        while not (results or errors):
            if (left := time_left()) <= 0:
                raise OutOfTime
            finished.acquire(timeout=min(left, _POLL_SECONDS))
    except BaseException:
        runner.calls.put(None)
        if before_stop:
            before_stop()
        tell_to_unwind(runner.thread)
        raise
    if shares_thread:
        _SPARE_RUNNERS[runner] = True
    else:
        runner.calls.put(None)
        runner.thread.join(_POLL_SECONDS)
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
