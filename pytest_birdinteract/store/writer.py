"""Writes a run folder. A lock that dies with its process keeps a second run out."""

import fcntl
from collections import Counter
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.store.log import EPISODES_FILE, MANIFEST_FILE, PRIVATE_FOLDER
from pytest_birdinteract.support.codec import to_json
from pytest_birdinteract.support.files import append_line, write_atomically
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.manifest import Item, Manifest
from pytest_birdinteract.values.records import EpisodeRecord

_LOCK_FILE = ".lock"
JOURNAL_FOLDER = Path(PRIVATE_FOLDER, "replies")


def is_unused(path: Path) -> bool:
    """Whether a new run may go here. A run that died before its manifest leaves only dot files."""
    try:
        return not path.exists() or all(
            entry.name == _LOCK_FILE or entry.name.startswith(f".{MANIFEST_FILE}.")
            for entry in path.iterdir()
        )
    except OSError:
        return False


class RunWriter:
    """Holds the folder's lock until `close`. Writes raise `OSError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / _LOCK_FILE).open("ab")
        except OSError as error:
            raise UsageError(f"Cannot keep a run in {path}: {error.strerror}. Name another folder.") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise UsageError(
                f"Another run is writing to {path}. Wait for it, or name another folder."
            ) from None

    @classmethod
    def create(cls, path: Path, manifest: Manifest) -> "RunWriter":
        """Start a new run's folder, and never over something that exists."""
        occupied = UsageError(f"{path} already exists and is not empty. Name a new folder.")
        if not is_unused(path):
            raise occupied
        folder = cls(path)
        try:
            if not is_unused(path):
                raise occupied
            folder.write_manifest(manifest)
        except OSError as error:
            folder.close()
            raise UsageError(f"Cannot write to {path}: {error.strerror}. Name another folder.") from None
        except UsageError:
            folder.close()
            raise
        return folder

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.path / MANIFEST_FILE, to_json(manifest, indent=1) + "\n")
        private = self.path / PRIVATE_FOLDER
        private.mkdir(mode=0o700, exist_ok=True)
        write_atomically(private / ".gitignore", "*\n")

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord | None = None) -> None:
        """Store a record. `whole` is the same record with its gold, where it has any.

        Only paid work is forced to the disk; the rest survives all but a power cut, and is cheap to redo.
        """
        if whole is not None and whole != shared:
            append_line(self.path / PRIVATE_FOLDER / EPISODES_FILE, to_json(whole))
        append_line(self.path / EPISODES_FILE, to_json(shared), sync=bool(shared.usage))

    def close(self) -> None:
        self._lock.close()


class Ledger:
    """Keeps the manifest true to the episodes so far. Callers take turns, and writes raise `OSError`."""

    def __init__(self, path: Path, base: Manifest, first: Item) -> None:
        self.path = path
        self.base = base
        self._items = [first]
        self._warnings: dict[str, None] = {}
        self._called_agent_model: set[bool] = set()
        self._written = self._manifest()
        self._folder = RunWriter.create(path, self._written)

    def plan(self, item: Item) -> None:
        self._items.append(item)
        self.write_manifest()

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        self._folder.append(shared, whole)
        if shared.steps:
            self._called_agent_model.add("agent" in shared.usage)
        if len(self._called_agent_model) > 1:
            self._warnings["some episodes were played with the agent's model, and others without it"] = None
        self.write_manifest()

    def warn(self, warning: str) -> None:
        self._warnings[warning] = None

    def write_manifest(self) -> None:
        if (manifest := self._manifest()) != self._written:
            self._folder.write_manifest(manifest)
            self._written = manifest

    def close(self) -> None:
        self._folder.close()

    def _manifest(self) -> Manifest:
        base, plays = self.base, Counter(item.instance_id for item in self._items)
        whole_set = len(plays) == base.set_size and len(set(plays.values())) == 1
        # An outside agent's score must not go under the name of a model that was merely on offer.
        models = {
            role: spec
            for role, spec in base.settings.models.items()
            if role != "agent" or True in self._called_agent_model
        }
        return replace(
            base,
            settings=replace(base.settings, models=models, repeats=max(plays.values())),
            resumable=False,
            planned=tuple(self._items),
            subset=() if whole_set else base.subset,
            warnings=(*base.warnings, *self._warnings),
        )
