"""The copy of an episode's database that an agent opens by itself."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from pytest_birdinteract.engines.scratch import Scratch

# SQLite opens a file whose format is newer than it can write as read-only, even for root.
_WRITE_VERSION_OFFSET = 18
_NEWER_FORMAT = 3
# An open connection drops its pages and its schema when these counters in the header change.
_COUNTER_OFFSETS = (24, 40, 92)
_PAGE_COUNT = slice(28, 32)
_HEADER_SIZE = 100


class PublishedFile:
    """A read-only SQLite file, at one address for the whole episode."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._file = self._scratch.path / "database.sqlite"
        self.url = f"sqlite:///{self._file}"
        self._file.touch()
        self._shown: Path | sqlite3.Connection | None = None
        self._versions = 0

    def show(self, state: Path | sqlite3.Connection) -> None:
        """`state` is a file with no journal, or a connection. It never changes, so is copied only once."""
        if state == self._shown:
            return
        if isinstance(state, Path):
            self._fill_from(state)
        else:
            draft = self._scratch.path / "draft"
            with closing(sqlite3.connect(draft)) as copy:
                state.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            self._fill_from(draft)
            draft.unlink()
        self._shown = state

    def close(self) -> None:
        self._scratch.close()

    def _fill_from(self, file: Path) -> None:
        """Replace the contents in place, so that a connection in an agent's pool sees the new ones."""
        self._versions += 1
        with file.open("rb") as source, self._file.open("r+b") as stream:
            header = bytearray(source.read(_HEADER_SIZE))
            header[_WRITE_VERSION_OFFSET] = _NEWER_FORMAT
            if header[24:28] != header[92:96]:
                # The count of pages is stale, and equal counters would vouch for it.
                header[_PAGE_COUNT] = bytes(4)
            for offset in _COUNTER_OFFSETS:
                header[offset : offset + 4] = self._versions.to_bytes(4, "big")
            stream.write(header)
            shutil.copyfileobj(source, stream)
            stream.truncate()
