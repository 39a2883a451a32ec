"""The limit on the memory that untrusted SQL may take in SQLite.

SQLite has only one limit, for the whole process. So it is set just while such SQL may run, and counts
from what the process held when that SQL started. Idle episodes and the user's own databases cost it nothing.
"""

import _sqlite3
import ctypes
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from pytest_birdinteract.engines.running import MEGABYTE

# The limit on a value's length is not enough: a row has many, and JSON aggregates check it last.
_LARGEST_HEAP = 160 * MEGABYTE
_CACHES_OF_A_CONNECTION = 4 * MEGABYTE
_LARGEST_FIXED_HEAP = 2048 * MEGABYTE
# The time that an exception may take to leave an agent.
_RECENT_SECONDS = 5


def _load_library() -> ctypes.PyDLL | None:
    """The SQLite that `sqlite3` uses, unless this Python hides its functions."""
    try:
        library = ctypes.PyDLL(getattr(_sqlite3, "__file__", None))
        for function in (library.sqlite3_hard_heap_limit64, library.sqlite3_soft_heap_limit64):
            function.argtypes, function.restype = [ctypes.c_int64], ctypes.c_int64
        library.sqlite3_memory_used.restype = ctypes.c_int64
    except (OSError, AttributeError):
        return None
    return library


class _HeapLimit:
    """SQLite's heap limit, which is put back as it was when its last user leaves."""

    def __init__(self) -> None:
        self._library = _load_library()
        self._lock = threading.Lock()
        self._used_at_start: dict[object, int] = {}
        self._earlier_limits = (0, 0)
        self._last_left = -math.inf

    @property
    def applied_recently(self) -> bool:
        return bool(self._used_at_start) or time.monotonic() - self._last_left < _RECENT_SECONDS

    @contextmanager
    def applied(self, *, afresh: bool = False) -> Iterator[None]:
        """With `afresh`, every user's share counts from now. That is for SQL that runs alone."""
        library, user = self._library, object()
        if library is None:
            # A pragma can set the limit but never lift it, so this one is generous.
            with closing(sqlite3.connect(":memory:")) as connection:
                connection.execute(f"PRAGMA hard_heap_limit = {_LARGEST_FIXED_HEAP}")
            yield
            return
        try:
            with self._lock:
                if not self._used_at_start:
                    self._earlier_limits = (
                        library.sqlite3_hard_heap_limit64(-1),
                        library.sqlite3_soft_heap_limit64(-1),
                    )
                users = [*self._used_at_start, user] if afresh else [user]
                self._used_at_start |= dict.fromkeys(users, library.sqlite3_memory_used())
                self._update(library)
            yield
        finally:
            with self._lock:
                self._last_left = time.monotonic()
                if self._used_at_start.pop(user, None) is not None:
                    self._update(library)

    def _update(self, library: ctypes.PyDLL) -> None:
        hard, soft = self._earlier_limits
        if starts := self._used_at_start.values():
            hard = soft = min(starts) + _LARGEST_HEAP + _CACHES_OF_A_CONNECTION * len(starts)
        library.sqlite3_hard_heap_limit64(hard)
        library.sqlite3_soft_heap_limit64(soft)


class _Turns:
    """A lock that lets SQL run side by side, or alone after it ran out of memory or space."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = 0
        self._started = 0
        self._waiting_to_run_alone = 0

    @contextmanager
    def together(self) -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether any other SQL has run meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting_to_run_alone)
            joined_others = self._running > 0
            self._running += 1
            self._started += 1
            place = self._started
        try:
            yield lambda: joined_others or self._started != place
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._waiting_to_run_alone += 1
            try:
                self._changed.wait_for(lambda: not self._running)
                with HEAP_LIMIT.applied(afresh=True):
                    yield
            finally:
                self._waiting_to_run_alone -= 1
                self._changed.notify_all()


HEAP_LIMIT = _HeapLimit()
TURNS = _Turns()
