"""The copy of an episode's database that an agent opens by itself."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

# SQLite opens a file whose format is newer than it can write as read-only, even for root.
_WRITE_VERSION_OFFSET = 18
_NEWER_FORMAT = b"\x03"


class PublishedFile:
    """A read-only SQLite file, at one address for the whole episode."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="birdi-published-"))
        self._file = self._folder / "database.sqlite"
        self.url = f"sqlite:///{self._file}"

    def show(self, state: sqlite3.Connection) -> None:
        """Replace the contents. A connection that is already open goes on seeing the old ones."""
        draft = self._folder / "draft"
        with closing(sqlite3.connect(draft)) as copy:
            state.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        with draft.open("r+b") as stream:
            stream.seek(_WRITE_VERSION_OFFSET)
            stream.write(_NEWER_FORMAT)
        draft.replace(self._file)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
