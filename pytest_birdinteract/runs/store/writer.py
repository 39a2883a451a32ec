"""Writes a run as it is played: to one folder, or nowhere."""

import fcntl
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Self

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import append_line, write_atomically
from pytest_birdinteract.core.formats.episode import EPISODE
from pytest_birdinteract.core.formats.run import RUN
from pytest_birdinteract.core.manifest import Item, Manifest
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.core.settings import Mode
from pytest_birdinteract.runs.store.log import (
    AGAINST_FILE,
    EPISODES_FILE,
    MANIFEST_FILE,
    PRIVATE_FOLDER,
    REPORT_FILE,
    RunLog,
    read_run,
)

JOURNAL_FOLDER = Path(PRIVATE_FOLDER, "replies")
_LOCK_FILE = ".lock"


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def is_unused(path: Path) -> bool:
    """Whether a new run may go here. A run that died before its manifest leaves only dot files."""
    try:
        return not path.exists() or all(
            entry.name == _LOCK_FILE or entry.name.startswith(f".{MANIFEST_FILE}.")
            for entry in path.iterdir()
        )
    except OSError:
        return False


def is_being_written(path: Path) -> bool:
    """Whether a run holds the folder's lock. One that was killed does not."""
    try:
        with (path / _LOCK_FILE).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def read_with_lock_state(path: Path, *, with_gold: bool = False) -> RunLog:
    """`read_run`, for a run that another process may still be playing."""
    locked = is_being_written(path)
    return replace(read_run(path, with_gold=with_gold), locked=locked)


class RunWriter:
    """The place where a run is kept. A method does nothing unless the kind of writer has a use for it.

    Callers take turns. `lock` and `start` raise `UsageError`, and the later writes raise `OSError`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def folders(self) -> list[Path]:
        """The run folders that have been written."""
        return []

    @property
    def journal(self) -> Path | None:
        """The folder for models' replies, if the run can be resumed from them."""
        return None

    def lock(self) -> None:
        """Take the folder of a run that is to be resumed."""

    def start(self, manifest: Manifest) -> None:
        """Begin the run that the manifest describes."""

    def update(self, manifest: Manifest) -> None:
        """Store what the run has learnt since its start, such as a note about a model."""

    def add_item(self, item: Item, mode: Mode) -> None:
        """Plan one more item. This can make a folder, so it may raise `UsageError` too."""

    def name_player(self, item_id: str, player: str) -> None:
        """Say who played an added item, before its record is stored. Players never share a score."""

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        """Store a record. `whole` is the same record with its gold."""

    def forget(self, item_id: str) -> None:
        """Drop what is kept in memory about an added item."""

    def close(self) -> None:
        """Release the folders' locks."""


class NoWriter(RunWriter):
    """The writer of a run that is not kept."""


class PlannedWriter(RunWriter):
    """The writer of one folder. It locks the folder against other runs for as long as its process lives."""

    _lock: IO[bytes] | None = None

    @classmethod
    def create(cls, path: Path, manifest: Manifest) -> Self:
        """A writer that has started a new folder."""
        writer = cls(path)
        try:
            writer.start(manifest)
        except UsageError:
            writer.close()
            raise
        return writer

    @property
    def folders(self) -> list[Path]:
        return [self.path]

    @property
    def journal(self) -> Path:
        return self.path / JOURNAL_FOLDER

    def lock(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = (self.path / _LOCK_FILE).open("ab")
        except OSError as error:
            raise UsageError(
                f"Cannot keep a run in {self.path}: {error.strerror}. Name another folder."
            ) from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"Another run is writing to {self.path}. Wait for it, or name another folder."
            ) from None

    def start(self, manifest: Manifest) -> None:
        """Resume the run if `lock` was called first. Otherwise the folder must be unused."""
        resumed = self._lock is not None
        if not resumed:
            self._require_unused()
            self.lock()
            self._require_unused()
        try:
            self.update(manifest)
            for outdated in (REPORT_FILE, AGAINST_FILE):
                (self.path / outdated).unlink(missing_ok=True)
        except OSError as error:
            advice = "Fix that, then resume." if resumed else "Name another folder."
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}. {advice}") from None

    def update(self, manifest: Manifest) -> None:
        write_atomically(self.path / MANIFEST_FILE, RUN.write(manifest, indent=1) + "\n")
        private = self.path / PRIVATE_FOLDER
        private.mkdir(mode=0o700, exist_ok=True)
        write_atomically(private / ".gitignore", "*\n")

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        self.append_all([(shared, whole)])

    def append_all(self, records: Sequence[tuple[EpisodeRecord, EpisodeRecord]]) -> None:
        """Each is shared and whole. Only model calls are worth a sync. A power cut can lose other records."""
        if private := [EPISODE.write(whole) for shared, whole in records if whole != shared]:
            append_line(self.path / PRIVATE_FOLDER / EPISODES_FILE, "\n".join(private))
        if lines := [EPISODE.write(shared) for shared, _ in records]:
            is_paid = any(shared.usage for shared, _ in records)
            append_line(self.path / EPISODES_FILE, "\n".join(lines), sync=is_paid)

    def close(self) -> None:
        if self._lock:
            self._lock.close()

    def _require_unused(self) -> None:
        if not is_unused(self.path):
            raise UsageError(f"{self.path} already exists and is not empty. Name a new folder.")
