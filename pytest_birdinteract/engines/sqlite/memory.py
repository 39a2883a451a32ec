"""The limit on the memory that untrusted SQL may take in SQLite.

SQLite counts and limits memory only for the whole process, which includes the user's own connections. So
one thread watches the count, and interrupts our connections when it has grown too much. If the count then
falls back, the memory was theirs. If it does not, it is somebody else's, and the SQL can run again.

Only a loop notices an interruption. A query that goes on growing is starved: its connection may make no
large value. Only for a write, or a query that grows even then, is SQLite's own limit set until it fails.
"""

import _sqlite3
import ctypes
import math
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from pytest_birdinteract.engines.running import LARGEST_VALUE, MEGABYTE

# The limit on a value's length is not enough: a row has many, and JSON aggregates check it last.
LARGEST_GROWTH = 160 * MEGABYTE
_CACHES_OF_A_CONNECTION = 4 * MEGABYTE
_GROWTH_BEFORE_STARVING = 16 * MEGABYTE
_GROWTH_DESPITE_INTERRUPTION = 64 * MEGABYTE
_STARVED_VALUE = 1000
_ROOM_FOR_OTHERS = 48 * MEGABYTE
_LARGEST_FIXED_HEAP = 2048 * MEGABYTE
_SECONDS_BETWEEN_LOOKS = 0.01
_IDLE_LOOKS = 100
# The time that an exception may take to leave an agent.
_RECENT_SECONDS = 5
_LEADING_NUMBER = re.compile(rb"\s*[-+]?\d{1,20}")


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


class Watch:
    """The watch on one connection. `tripped` says that it was interrupted, at any time.

    `starved` says that no result can be trusted, since `printf` gives NULL for a value that it may not make.
    So only SQL that can run again `may_starve`. `seconds` is for SQL whose time nobody else watches.
    """

    def __init__(
        self, connection: sqlite3.Connection, allowed: int, used: int, may_starve: bool, seconds: float
    ) -> None:
        self.tripped = self.starved = False
        self._late_at = time.monotonic() + seconds
        self._may_starve = may_starve
        self._largest_value = 0
        self._connection = connection
        self._allowed = allowed
        self._lowest = self._highest = used
        self._over_since: int | None = None

    @property
    def grew_elsewhere(self) -> bool:
        """Whether it was interrupted for memory that is still held, now that its SQL has ended."""
        return self.tripped and self._highest - MEMORY.used() < LARGEST_GROWTH / 2

    def look(self, used: int, caches: int) -> bool:
        """Interrupt or starve the connection if need be. Returns whether neither has helped."""
        self._lowest, self._highest = min(self._lowest, used), max(self._highest, used)
        is_over = used - self._lowest > self._allowed + caches
        if is_over or time.monotonic() > self._late_at:
            self.tripped = True
            with suppress(sqlite3.ProgrammingError):  # A test may have closed the connection.
                self._connection.interrupt()
        if not is_over:
            self._over_since = None
            return False
        self._over_since = self._over_since or used
        if self._may_starve and not self.starved and used - self._over_since > _GROWTH_BEFORE_STARVING:
            self.starved, self._over_since = True, used
            with suppress(sqlite3.ProgrammingError):
                self._largest_value = self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _STARVED_VALUE)
        return used - self._over_since > _GROWTH_DESPITE_INTERRUPTION

    def end(self) -> None:
        if self.starved:
            with suppress(sqlite3.ProgrammingError):
                self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, self._largest_value)


class _Memory:
    """The process's watches, and the thread that looks at them. It ends when it has been idle for a while."""

    def __init__(self) -> None:
        self._library = _load_library()
        self._limit_lifted_at = -math.inf
        self._earlier_limits: tuple[int, int] | None = None
        self._start_anew()
        os.register_at_fork(after_in_child=self._start_anew)

    @property
    def limited_recently(self) -> bool:
        """Whether SQLite's own limit may have caused a `MemoryError` just now."""
        recently = time.monotonic() - self._limit_lifted_at < _RECENT_SECONDS
        return recently or self._earlier_limits is not None

    def used(self) -> int:
        return int(self._library.sqlite3_memory_used()) if self._library else 0

    @contextmanager
    def watching(
        self,
        connection: sqlite3.Connection,
        allowed: int = LARGEST_GROWTH,
        *,
        may_starve: bool = False,
        seconds: float = math.inf,
    ) -> Iterator[Watch]:
        watch = Watch(connection, allowed, self.used(), may_starve, seconds)
        try:
            with self._lock:
                self._watches.add(watch)
                self._idle_looks = 0
                if not self._is_looking:
                    self._start_looking()
            yield watch
        finally:
            with self._lock:
                self._watches.discard(watch)
                self._runaways.discard(watch)
                watch.end()
                if self._earlier_limits:
                    self._update_limit()

    def _start_anew(self) -> None:
        self._lock = threading.Lock()
        self._watches: set[Watch] = set()
        self._runaways: set[Watch] = set()
        self._is_looking = False
        self._idle_looks = 0

    def _start_looking(self) -> None:
        threading.Thread(target=self._keep_looking, name="birdi-sqlite-memory", daemon=True).start()
        if not self._library:
            # Nothing tells the count. A pragma can set the limit but never lift it, so this one is generous.
            with closing(sqlite3.connect(":memory:")) as connection:
                connection.execute(f"PRAGMA hard_heap_limit = {_LARGEST_FIXED_HEAP}")
        self._is_looking = True

    def _keep_looking(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            with self._lock:
                used, caches = self.used(), _CACHES_OF_A_CONNECTION * len(self._watches)
                self._runaways = {watch for watch in self._watches if watch.look(used, caches)}
                self._update_limit()
                self._idle_looks += not self._watches
                if self._idle_looks > _IDLE_LOOKS:
                    self._is_looking = False
                    return

    def _update_limit(self) -> None:
        if not self._library:
            return
        hard, soft = self._library.sqlite3_hard_heap_limit64, self._library.sqlite3_soft_heap_limit64
        if self._runaways and not self._earlier_limits:
            self._earlier_limits = hard(-1), soft(-1)
            hard(self.used() + _ROOM_FOR_OTHERS)
        elif self._earlier_limits and not self._runaways:
            hard(self._earlier_limits[0])
            soft(self._earlier_limits[1])
            self._earlier_limits, self._limit_lifted_at = None, time.monotonic()


def zeroblob(size: float | str | bytes | None) -> bytes:
    """SQLite's own takes its memory only as a row is fetched, when the watching thread cannot run."""
    if isinstance(size, str | bytes):
        number = _LEADING_NUMBER.match(size.encode() if isinstance(size, str) else size)
        size = int(number[0]) if number else 0
    if (size or 0) > LARGEST_VALUE:
        raise OverflowError  # `sqlite3` makes it "string or blob too big".
    return bytes(int(max(size or 0, 0)))


class _Turns:
    """A lock that lets SQL run side by side, or alone after it ran out of memory or space."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._running: set[object] = set()
        self._started = 0
        self._waiting_to_run_alone = 0

    @contextmanager
    def together(self) -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether any other SQL has run meanwhile."""
        turn = object()
        try:
            with self._lock:
                while self._waiting_to_run_alone:
                    self._changed.wait()
                joined_others = bool(self._running)
                self._running.add(turn)
                self._started += 1
                place = self._started
            yield lambda: joined_others or self._started != place
        finally:
            with self._lock:
                self._running.discard(turn)
                if self._waiting_to_run_alone:
                    self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._waiting_to_run_alone += 1
            try:
                self._changed.wait_for(lambda: not self._running)
                yield
            finally:
                self._waiting_to_run_alone -= 1
                self._changed.notify_all()


MEMORY = _Memory()
TURNS = _Turns()
