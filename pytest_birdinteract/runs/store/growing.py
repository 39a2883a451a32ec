"""Writes a run whose items are added as they are played, at a cost that does not grow with the run."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.core.errors import UsageError
from pytest_birdinteract.core.files import append_line
from pytest_birdinteract.core.formats.run import PLAN_CHANGE
from pytest_birdinteract.core.manifest import Item, Manifest
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.core.settings import Mode
from pytest_birdinteract.runs.store.log import read_manifest
from pytest_birdinteract.runs.store.plan_changes import PLAN_FILE, PlanChange
from pytest_birdinteract.runs.store.writer import PlannedWriter, RunWriter, is_unused, new_run_id


class GrowingWriter(RunWriter):
    """The writer of a run whose items are added as they are played. Such a run cannot be resumed.

    A manifest has one mode, so each mode gets a folder of its own when its first item is added. That folder
    belongs to the first player that is named. Other players' items move to folders of their own as they end.
    """

    _base: Manifest

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._folders: list[_Folder] = []
        self._in_play: dict[str, tuple[Item, _Folder]] = {}
        self._player_of_item: dict[str, str] = {}

    @property
    def folders(self) -> list[Path]:
        return [folder.writer.path for folder in self._folders]

    def start(self, manifest: Manifest) -> None:
        self._base = manifest

    def update(self, manifest: Manifest) -> None:
        self._base = manifest
        for folder in self._folders:
            folder.update(manifest)

    def add_item(self, item: Item, mode: Mode) -> None:
        folder = next(iter(self._in_mode(mode)), None) or self._start_folder(mode)
        folder.change(PlanChange(added=item))
        self._in_play[item.id] = item, folder

    def name_player(self, item_id: str, player: str) -> None:
        self._player_of_item[item_id] = player

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        folder = self._folder_of_player(shared.item_id)
        folder.append(shared, whole)
        folder.update(self._base)

    def forget(self, item_id: str) -> None:
        self._in_play.pop(item_id, None)
        self._player_of_item.pop(item_id, None)

    def close(self) -> None:
        for folder in self._folders:
            folder.close()

    def _in_mode(self, mode: Mode) -> "list[_Folder]":
        return [folder for folder in self._folders if folder.mode == mode]

    def _folder_of_player(self, item_id: str) -> "_Folder":
        item, first = self._in_play[item_id]
        player = self._player_of_item.pop(item_id, None)
        if player and not first.player:
            first.change(PlanChange(player=player))
            first.player = player
        if player in (None, first.player):
            return first
        folder = next((each for each in self._in_mode(first.mode) if each.player == player), None)
        try:
            folder = folder or self._start_folder(first.mode, player)
        except UsageError as error:
            raise OSError(None, str(error)) from None
        folder.change(PlanChange(added=item, player=player))
        first.change(PlanChange(removed=item_id))
        self._in_play[item_id] = item, folder
        return folder

    def _start_folder(self, mode: Mode, player: str | None = None) -> "_Folder":
        run_id = new_run_id() if self._folders else self._base.id
        # Another mode or player, or another process, may have taken the folder since it was checked.
        ends = (f"{mode}-{player}" if player else mode, run_id)
        others = (self.path.with_name(f"{self.path.name}-{end}") for end in ends)
        path = next(filter(is_unused, (self.path, *others)), self.path)
        folder = _Folder(path, self._base, run_id, mode, player)
        self._folders.append(folder)
        return folder


class _Folder:
    """The folder of one mode and one player. It updates its manifest as episodes are added."""

    def __init__(self, path: Path, base: Manifest, run_id: str, mode: Mode, player: str | None) -> None:
        self.mode = mode
        self.player = player
        self.warnings: dict[str, None] = {}
        self._run_id = run_id
        self._called_agent_model: set[bool] = set()
        self._written = self._manifest(base)
        self._closed = False
        self.writer = PlannedWriter.create(path, self._written)

    def change(self, change: PlanChange) -> None:
        append_line(self.writer.path / PLAN_FILE, PLAN_CHANGE.write(change))

    def append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        if shared.usage:
            # The record is synced, and a reader ignores it unless its item is in the plan.
            with (self.writer.path / PLAN_FILE).open("ab") as plan:
                os.fsync(plan.fileno())
        self.writer.append(shared, whole)
        if shared.steps:
            self._called_agent_model.add(any(step.kind == "model" for step in shared.steps))
        if len(self._called_agent_model) > 1:
            self.warnings["some episodes were played with the agent's model, and others without it"] = None

    def update(self, base: Manifest) -> None:
        """Write the manifest, if it has changed."""
        if not self._closed and (manifest := self._manifest(base)) != self._written:
            self.writer.update(manifest)
            self._written = manifest

    def close(self) -> None:
        """Move the plan into the manifest. If that fails, the folder still opens as it is."""
        self._closed = True
        with suppress(OSError, UsageError):
            self.writer.update(read_manifest(self.writer.path))
            (self.writer.path / PLAN_FILE).unlink()
        self.writer.close()

    def _manifest(self, base: Manifest) -> Manifest:
        # Name the agent's model only if it was called, or it would be credited with another agent's score.
        models = {
            role: spec
            for role, spec in base.settings.models.items()
            if role != "agent" or True in self._called_agent_model
        }
        return replace(
            base,
            id=self._run_id,
            settings=replace(base.settings, mode=self.mode, models=models),
            resumable=False,
            planned=(),
            warnings=(*base.warnings, *self.warnings),
            growing=True,
        )
