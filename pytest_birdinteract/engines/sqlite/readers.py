"""Connections to the hosted files, kept between queries because opening one reads the whole schema."""

import sqlite3
import threading
from collections.abc import Hashable
from pathlib import Path

_MOST_IDLE = 128


def version_of(file: Path) -> Hashable:
    """What a connection is kept under, so that a file which was replaced or changed is opened again."""
    try:
        status = file.stat()
    except OSError:
        return object()
    return str(file), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class IdleReaders:
    """Read-only connections that nobody is using. Beyond a limit, the one that has waited longest closes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[sqlite3.Connection, Hashable] = {}

    def take(self, version: Hashable) -> sqlite3.Connection | None:
        with self._lock:
            found = next((each for each, its in reversed(self._idle.items()) if its == version), None)
            if found:
                del self._idle[found]
            return found

    def keep(self, version: Hashable, connection: sqlite3.Connection) -> None:
        with self._lock:
            self._idle[connection] = version
            if len(self._idle) > _MOST_IDLE:
                del self._idle[oldest := next(iter(self._idle))]
                oldest.close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.popitem()[0].close()
