"""The copy of an episode's database that an agent opens by itself."""

import hashlib
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

# SQLite opens a file whose format is newer than it can write as read-only, even for root.
_WRITE_VERSION_OFFSET = 18
_NEWER_FORMAT = 3
# An open connection drops its pages and its schema when these counters in the header change.
_COUNTER_OFFSETS = (24, 40, 92)


class PublishedFile:
    """A read-only SQLite file, at one address for the whole episode."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="birdi-published-"))
        self._file = self._folder / "database.sqlite"
        self.url = f"sqlite:///{self._file}"
        self._file.touch()
        self._digest = b""
        self._versions = 0

    def show(self, state: sqlite3.Connection) -> None:
        """Replace the contents in place, so that a connection in an agent's pool sees the new ones."""
        draft = self._folder / "draft"
        with closing(sqlite3.connect(draft)) as copy:
            state.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        contents = bytearray(draft.read_bytes())
        draft.unlink()
        if (digest := hashlib.sha256(contents).digest()) == self._digest:
            return
        self._digest, self._versions = digest, self._versions + 1
        contents[_WRITE_VERSION_OFFSET] = _NEWER_FORMAT
        for offset in _COUNTER_OFFSETS:
            contents[offset : offset + 4] = self._versions.to_bytes(4, "big")
        with self._file.open("r+b") as stream:
            stream.write(contents)
            stream.truncate()

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
