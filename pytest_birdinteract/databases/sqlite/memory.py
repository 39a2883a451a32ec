"""SQLite's memory limit. There is one for the whole process, yet no thread may be blamed for another."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from pytest_birdinteract.databases.running import MEGABYTE

_LARGEST_HEAP = 160 * MEGABYTE


def limit_heap() -> None:
    """The limit on a value's length is not enough: a row has many, and JSON aggregates check it last."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"PRAGMA hard_heap_limit = {_LARGEST_HEAP}")


class _Turns:
    """Lets SQL run side by side, and lets SQL that ran out of memory in company try again alone."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = 0
        self._started = 0
        self._wanting_solitude = 0

    @contextmanager
    def together(self) -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether any other SQL has run meanwhile."""
        with self._changed:
            self._changed.wait_for(lambda: not self._wanting_solitude)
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
            self._wanting_solitude += 1
            try:
                self._changed.wait_for(lambda: not self._running)
                yield
            finally:
                self._wanting_solitude -= 1
                self._changed.notify_all()


TURNS = _Turns()
