"""The folder of a run whose plan grows as tasks are played."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from pytest_birdinteract.runs.folder import RunFolder
from pytest_birdinteract.values.manifest import Item, Manifest
from pytest_birdinteract.values.records import EpisodeRecord


class Ledger:
    """Keeps the manifest true to the episodes so far. Callers take turns, and writes raise `OSError`."""

    def __init__(self, path: Path, base: Manifest, first: Item) -> None:
        self.path = path
        self.base = base
        self._items = [first]
        self._warnings: dict[str, None] = {}
        self._called_agent_model: set[bool] = set()
        self._written = self._manifest()
        self._folder = RunFolder.create(path, self._written)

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
