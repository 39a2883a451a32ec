"""Connections to the hosted files, kept between queries because opening one reads the whole schema."""

import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Hashable
from pathlib import Path

_MOST_IDLE = 512


def version_of(file: Path) -> Hashable:
    """What a connection is kept under, so that a file which was replaced or changed is opened again."""
    try:
        status = file.stat()
    except OSError:
        return object()
    return str(file), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class IdleReaders:
    """Read-only connections that nobody is using. Beyond a limit, one of the least recently used file closes.

    `unusable` has the keys for which no connection can be made.
    """

    def __init__(self) -> None:
        self.unusable: set[Hashable] = set()
        self._lock = threading.Lock()
        self._idle: OrderedDict[Hashable, list[sqlite3.Connection]] = OrderedDict()
        self._count = 0

    def take(self, key: Hashable) -> sqlite3.Connection | None:
        with self._lock:
            return self._take(key) if key in self._idle else None

    def keep(self, key: Hashable, connection: sqlite3.Connection) -> None:
        with self._lock:
            self._idle.setdefault(key, []).append(connection)
            self._idle.move_to_end(key)
            self._count += 1
            self._close_beyond(_MOST_IDLE)

    def close(self) -> None:
        with self._lock:
            self._close_beyond(0)

    def _take(self, key: Hashable) -> sqlite3.Connection:
        self._count -= 1
        return (self._idle[key] if len(self._idle[key]) > 1 else self._idle.pop(key)).pop()

    def _close_beyond(self, most: int) -> None:
        while self._count > most and self._idle:
            self._take(next(iter(self._idle))).close()
