"""Connections to the hosted files, kept between queries because opening one reads the whole schema."""

import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Hashable
from pathlib import Path

_MOST_IDLE = 256


def version_of(file: Path) -> Hashable:
    """What a connection is kept under, so that a file which was replaced or changed is opened again."""
    try:
        status = file.stat()
    except OSError:
        return object()
    return str(file), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class IdleReaders:
    """Read-only connections that nobody is using. Beyond a limit, those of the least recent files close.

    `unusable` has the keys for which no connection can be made.
    """

    def __init__(self) -> None:
        self.unusable: set[Hashable] = set()
        self._lock = threading.Lock()
        self._idle: OrderedDict[Hashable, list[sqlite3.Connection]] = OrderedDict()

    def take(self, key: Hashable) -> sqlite3.Connection | None:
        """With None the caller opens a connection, so this makes room for it."""
        with self._lock:
            if idle := self._idle.get(key):
                return idle.pop()
            self._close_beyond(_MOST_IDLE)
            return None

    def keep(self, key: Hashable, connection: sqlite3.Connection) -> None:
        with self._lock:
            self._idle.setdefault(key, []).append(connection)
            self._idle.move_to_end(key)

    def close(self) -> None:
        with self._lock:
            self._close_beyond(0)

    def _close_beyond(self, most: int) -> None:
        while sum(map(len, self._idle.values())) > most:
            for connection in self._idle.popitem(last=False)[1]:
                connection.close()
