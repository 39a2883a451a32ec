"""Writes a run as it is played: to one folder, to folders whose plans grow, or nowhere."""

import fcntl
import secrets
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Self

from pytest_birdinteract.store.log import EPISODES_FILE, MANIFEST_FILE, PRIVATE_FOLDER, REPORT_FILE
from pytest_birdinteract.support.codec import to_json
from pytest_birdinteract.support.files import append_line, write_atomically
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.manifest import Item, Manifest
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Mode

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

    def warn(self, mode: Mode, warning: str) -> None:
        """Store a warning about the items that were added in this mode."""

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        """Store a record. `whole` is the same record with its gold."""

    def close(self) -> None:
        """Let another run have the folders."""


class NoWriter(RunWriter):
    """The writer of a run that is not kept."""


class PlannedWriter(RunWriter):
    """The writer of one folder. A lock that dies with its process keeps a second run out."""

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
        """Go on in a folder that `lock` took. Any other must be unused, and is never written over."""
        resumed = self._lock is not None
        if not resumed:
            self._require_unused()
            self.lock()
            self._require_unused()
        try:
            self.update(manifest)
            (self.path / REPORT_FILE).unlink(missing_ok=True)
        except OSError as error:
            advice = "Fix that, then resume." if resumed else "Name another folder."
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}. {advice}") from None

    def update(self, manifest: Manifest) -> None:
        write_atomically(self.path / MANIFEST_FILE, to_json(manifest, indent=1) + "\n")
        private = self.path / PRIVATE_FOLDER
        private.mkdir(mode=0o700, exist_ok=True)
        write_atomically(private / ".gitignore", "*\n")

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        """Only paid work is forced to the disk. The rest survives all but a power cut, and is cheap."""
        if whole != shared:
            append_line(self.path / PRIVATE_FOLDER / EPISODES_FILE, to_json(whole))
        append_line(self.path / EPISODES_FILE, to_json(shared), sync=bool(shared.usage))

    def close(self) -> None:
        if self._lock:
            self._lock.close()

    def _require_unused(self) -> None:
        if not is_unused(self.path):
            raise UsageError(f"{self.path} already exists and is not empty. Name a new folder.")


class GrowingWriter(RunWriter):
    """The writer of a run whose items are added as they are played. Such a run cannot be resumed.

    A manifest has one mode, so each mode gets a folder of its own when its first item is added. That folder
    is for the first player to be named. Another player's items move to a further folder as they end.
    """

    _base: Manifest

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._by_mode: dict[Mode, list[_PlayedInMode]] = {}
        self._writers: dict[str, PlannedWriter] = {}
        self._written: dict[str, Manifest] = {}
        self._mode_of_item: dict[str, Mode] = {}
        self._player_of_item: dict[str, str] = {}

    @property
    def folders(self) -> list[Path]:
        return [writer.path for writer in self._writers.values()]

    def start(self, manifest: Manifest) -> None:
        self._base = manifest

    def update(self, manifest: Manifest) -> None:
        self._base = manifest
        for mode in self._by_mode:
            self._write_manifests(mode)

    def add_item(self, item: Item, mode: Mode) -> None:
        if mode in self._by_mode:
            self._by_mode[mode][0].items.append(item)
            self._write_manifests(mode)
        else:
            self._start_folder(_PlayedInMode(new_run_id() if self._by_mode else self._base.id, mode, [item]))
        self._mode_of_item[item.id] = mode

    def name_player(self, item_id: str, player: str) -> None:
        self._player_of_item[item_id] = player

    def warn(self, mode: Mode, warning: str) -> None:
        for played in self._by_mode.get(mode, ()):
            played.warnings[warning] = None
        self._write_manifests(mode)

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        played = self._with_its_player(shared.item_id)
        self._writers[played.run_id].append(shared, whole)
        played.note(shared)
        self._write_manifests(played.mode)

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def _with_its_player(self, item_id: str) -> "_PlayedInMode":
        first, *others = self._by_mode[self._mode_of_item[item_id]]
        player = self._player_of_item.pop(item_id, None)
        first.player = first.player or player
        if player in (None, first.player):
            return first
        item = next(each for each in reversed(first.items) if each.id == item_id)
        if played := next((each for each in others if each.player == player), None):
            played.items.append(item)
        else:
            played = _PlayedInMode(new_run_id(), first.mode, [item], player)
            try:
                self._start_folder(played)
            except UsageError as error:
                raise OSError(None, str(error)) from None
        first.items.remove(item)
        return played

    def _start_folder(self, played: "_PlayedInMode") -> None:
        manifest = played.manifest(self._base)
        # Another mode or player, or another process, may have taken the folder since it was checked.
        ends = (f"{played.mode}-{played.player}" if played.player else played.mode, played.run_id)
        others = (self.path.with_name(f"{self.path.name}-{end}") for end in ends)
        path = next(filter(is_unused, (self.path, *others)), self.path)
        self._writers[played.run_id] = PlannedWriter.create(path, manifest)
        self._written[played.run_id] = manifest
        self._by_mode.setdefault(played.mode, []).append(played)

    def _write_manifests(self, mode: Mode) -> None:
        for played in self._by_mode.get(mode, ()):
            if (manifest := played.manifest(self._base)) != self._written[played.run_id]:
                self._writers[played.run_id].update(manifest)
                self._written[played.run_id] = manifest


@dataclass
class _PlayedInMode:
    """The facts that keep one mode's manifest true to its episodes so far."""

    run_id: str
    mode: Mode
    items: list[Item]
    player: str | None = None
    warnings: dict[str, None] = field(default_factory=dict)
    called_agent_model: set[bool] = field(default_factory=set)

    def note(self, record: EpisodeRecord) -> None:
        if record.steps:
            self.called_agent_model.add(any(step.tool == "model" for step in record.steps))
        if len(self.called_agent_model) > 1:
            self.warnings["some episodes were played with the agent's model, and others without it"] = None

    def manifest(self, base: Manifest) -> Manifest:
        plays: Counter[str] = Counter()
        planned = []
        for item in self.items:
            # The plays that went to another folder leave no gap in the repeats.
            repeat = plays[item.instance_id]
            planned.append(item if item.repeat == repeat else replace(item, repeat=repeat))
            plays[item.instance_id] += 1
        uneven = len(set(plays.values())) > 1
        # A server's client may start a task again, and has then still played the whole set.
        whole_set = len(plays) == base.set_size and (not uneven or self.player is not None)
        weighted = ["some tasks were played more often than others, and weigh more"] * (whole_set and uneven)
        # An outside agent's score must not go under the name of a model that was merely on offer.
        models = {
            role: spec
            for role, spec in base.settings.models.items()
            if role != "agent" or True in self.called_agent_model
        }
        return replace(
            base,
            id=self.run_id,
            settings=replace(base.settings, mode=self.mode, models=models, repeats=max(plays.values())),
            resumable=False,
            planned=tuple(planned),
            subset=() if whole_set else base.subset,
            warnings=(*base.warnings, *self.warnings, *weighted),
        )
