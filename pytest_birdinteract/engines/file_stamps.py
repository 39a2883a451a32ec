"""Notices that a database's file has changed, where an engine reads it in place."""

from collections.abc import Mapping
from pathlib import Path

from pytest_birdinteract.core.errors import FatalError


class FileStamps:
    """The size and time of each file, as they were when the databases came up."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._stamps = {name: (file.absolute(), _stamp(file)) for name, file in files.items()}

    def require_unchanged(self, *names: str) -> None:
        """Raises `FatalError` if a file has changed: one of these databases', or else any."""
        for name in self._stamps.keys() & names if names else self._stamps:
            file, stamp = self._stamps[name]
            if _stamp(file) != stamp:
                raise FatalError(
                    f"The file of the database {name}, {file}, changed while it was in use. Give the set a "
                    "copy that nothing writes to, as `birdi init` makes, and start again."
                )


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
