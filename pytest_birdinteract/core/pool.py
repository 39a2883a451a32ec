"""A pool that adds a thread only while its calls are slow.

Threads that all run Python only fight for its lock. A thousand quick calls cost a third less on one thread
than on many. So another thread joins in only when no call has started for a moment.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from pytest_birdinteract.core.threads import fulfil

T = TypeVar("T")
_Call = tuple[Future[Any], Callable[[], Any]]

_PATIENCE_SECONDS = 0.002


class Pool:
    """Makes calls in the order given, on the threads that `in_a_thread` gives it."""

    def __init__(self, in_a_thread: Callable[[Callable[[], None]], object]) -> None:
        self._in_a_thread = in_a_thread
        self._lock = threading.Lock()
        self._waiting: deque[_Call] = deque()
        self._has_standby = False
        self._last_starter = 0
        self._next_start = 0.0

    def submit(self, call: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._waiting.append((future, call))
            self._call_standby()
        return future

    def _call_standby(self) -> None:
        """One thread stands by whenever a call waits."""
        if self._waiting and not self._has_standby:
            self._in_a_thread(self._stand_by)
            self._has_standby = True

    def _stand_by(self) -> None:
        while self._waiting and (delay := self._next_start - time.monotonic()) > 0:
            time.sleep(delay)
        with self._lock:
            self._has_standby = False
        while taken := self._take():
            future, call = taken
            if future.set_running_or_notify_cancel():
                fulfil(future, call)

    def _take(self) -> _Call | None:
        """The next call, unless another thread has just started one."""
        with self._lock:
            now, taken = time.monotonic(), None
            if self._last_starter == threading.get_ident():
                self._next_start = now
            if self._waiting and now >= self._next_start:
                taken = self._waiting.popleft()
                self._last_starter, self._next_start = threading.get_ident(), now + _PATIENCE_SECONDS
            self._call_standby()
            return taken
