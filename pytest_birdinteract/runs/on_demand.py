"""A run with no plan: any task is played whenever somebody asks, as often as they ask."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Literal

from pytest_birdinteract.checks.gold import gold_advice, has_gold
from pytest_birdinteract.runs.controller import Assignment
from pytest_birdinteract.runs.plan import task_item
from pytest_birdinteract.runs.players import Players, cast_of, names_a_model_agent
from pytest_birdinteract.runs.provenance import new_run_id
from pytest_birdinteract.runs.run import Run
from pytest_birdinteract.runs.selection import Selection
from pytest_birdinteract.runs.worker import Worker
from pytest_birdinteract.store.destination import require_writable
from pytest_birdinteract.store.log import MANIFEST_FILE
from pytest_birdinteract.store.writer import Ledger, is_unused
from pytest_birdinteract.support.phrases import some_of
from pytest_birdinteract.values.errors import FatalError, UsageError
from pytest_birdinteract.values.manifest import Item
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Mode, ModelSpec, Role, Settings

ELSEWHERE = "external"
"""The name of a simulated user that another process serves."""

INTERRUPTED = "The episode was interrupted."

# Reports say that a subset was "chosen by" these.
_CHOOSERS = {"served": "the server's clients", "script": "a script", "person": "birdi play"}


@dataclass(frozen=True)
class WayIn:
    """`name` is the agent's name, unless the options choose an agent.

    `user` names a simulator that the way in brings itself. A run that is not `kept` has no folder.
    """

    name: Literal["served", "script", "person"]
    kept: bool
    enforced: bool = True
    user: str | None = None
    option_prefix: str = "--"


class OnDemandRun(Run):
    """A manifest has one mode, so each mode that is played gets a folder of its own."""

    def __init__(self, settings: Settings, way_in: WayIn, task_ids: Iterable[str] | None = None) -> None:
        if settings.run_dir and not is_unused(settings.run_dir):
            # A planned run's message offers to resume, which this one cannot.
            raise UsageError(
                f"{settings.run_dir} already exists, and is never overwritten. Name a new folder."
            )
        super().__init__(settings, way_in.option_prefix)
        if self.suite.is_guard:
            raise UsageError(f"{settings.set} has questions for a simulator, and no tasks. Name a task set.")
        if len(settings.patience) > 1:
            raise UsageError(f"Only pytest runs a sweep. Give {way_in.option_prefix}patience one value.")
        if way_in.kept:
            require_writable(self.path / MANIFEST_FILE)
        self.way_in = way_in
        self.player = Worker(self, settings)
        self.ledgers: dict[Mode, Ledger] = {}
        tasks = self.suite.tasks
        graded = [name for name, task in tasks.items() if has_gold(task)]
        self.task_ids = tuple(dict.fromkeys((graded or tasks) if task_ids is None else task_ids))
        self._without_gold = [name for name in tasks if name not in self.task_ids] if task_ids is None else []
        for name in self.task_ids:
            self.require_task(name)
        self._items = dict(self.suite.items)
        self._modes: dict[str, Mode] = {}
        self._plays: Counter[tuple[str, Mode]] = Counter()
        self._turned_away: set[str] = set()
        self.suite = replace(self.suite, items=self._items)
        self.select(Selection(self.task_ids, subset=(_CHOOSERS[way_in.name],)))

    def require_task(self, task_id: str) -> None:
        if task_id in self._without_gold:
            raise UsageError(f"There is no gold for {task_id}. {gold_advice(self.suite.task_set)}")
        if task_id not in self.suite.tasks:
            by_case = {name.lower(): name for name in self.suite.tasks}
            near = [by_case[name] for name in get_close_matches(str(task_id).lower()[:200], by_case)]
            hint = f"Did you mean {' or '.join(near)}?" if near else f"It has {some_of(self.suite.tasks)}."
            raise UsageError(f"{self.suite.name} has no task {task_id!r:.200}. {hint}")
        if task_id not in self.task_ids:
            raise UsageError(f"{task_id} is not among the tasks that were chosen: {some_of(self.task_ids)}.")

    def plan(self, task_id: str, mode: Mode) -> Item:
        """Add one more play of the task. Raises `FatalError` if that cannot be written down."""
        self.require_task(task_id)
        with self._storing:
            if task_id in self._turned_away:
                # It counts as unplayed once, however often a client asks again.
                raise FatalError(self.halted)
            repeat = self._plays[task_id, mode]
            item = replace(task_item(self.suite.tasks[task_id], self.settings.patience[0]), repeat=repeat)
            if earlier := sum(self._plays[task_id, each] for each in ("a", "c", "single")):
                # No task id has a tilde.
                item = replace(item, id=f"{task_id}~{earlier}")
            if self.way_in.kept:
                self._write_down(item, mode)
            self._plays[task_id, mode] += 1
            self._items[item.id], self._modes[item.id] = item, mode
        return item

    def assign(self, item_id: str) -> Assignment:
        try:
            return super().assign(item_id)
        except FatalError:
            self._turned_away.add(self._items[item_id].instance_id)
            raise

    def forget(self, item_id: str) -> None:
        """Free what is kept of an item, so that memory stays flat however much is played."""
        self._gateway.forget(item_id)
        with self._storing:
            for by_item in (self._items, self._modes, self.records):
                by_item.pop(item_id, None)

    def warn(self, mode: Mode, warning: str) -> None:
        with self._storing, suppress(OSError):
            if ledger := self.ledgers.get(mode):
                ledger.warn(warning)
                ledger.write_manifest()

    def close(self) -> None:
        self.player.close()
        super().close()

    def _cast(self) -> Players:
        settings, way_in = self.settings, self.way_in
        cast = cast_of(settings, guard=False, agent=way_in.name if names_a_model_agent(settings) else None)
        if way_in.user is None:
            return cast
        models: Mapping[Role, ModelSpec] = {r: spec for r, spec in cast.models.items() if r != "user"}
        return replace(cast, user=way_in.user, models=models if way_in.user == ELSEWHERE else cast.models)

    def _completed(self, record: EpisodeRecord) -> EpisodeRecord:
        if record.error != INTERRUPTED:
            return super()._completed(record)
        # Its stop reason would halt the run, but a notebook goes on after Ctrl-C.
        completed = super()._completed(replace(record, stop_reason="abandoned"))
        return replace(completed, stop_reason=record.stop_reason)

    def _journal(self) -> None:
        """Nothing is resumed, so no reply is kept."""

    def _open_folder(self) -> None:
        """A folder is made when its first task is planned, since only that tells the mode."""
        left_out = [f"There is no gold for {some_of(self._without_gold)}, so these cannot be played."]
        warnings = (*self.manifest.warnings, *(left_out if self._without_gold else ()))
        self.manifest = replace(self.manifest, budget_enforced=self.way_in.enforced, warnings=warnings)

    def _append(self, shared: EpisodeRecord, whole: EpisodeRecord) -> None:
        if ledger := self.ledgers.get(self._modes[shared.item_id]):
            ledger.append(shared, whole)

    def _write_manifest(self) -> None:
        for ledger in self.ledgers.values():
            ledger.base = replace(ledger.base, provenance=self.manifest.provenance)
            ledger.write_manifest()

    def _write_down(self, item: Item, mode: Mode) -> None:
        try:
            if mode in self.ledgers:
                self.ledgers[mode].plan(item)
                return
            run_id = new_run_id() if self.ledgers else self.id
            base = replace(self.manifest, id=run_id, settings=replace(self.manifest.settings, mode=mode))
            self.ledgers[mode] = ledger = Ledger(self._free_path(mode, run_id), base, item)
            self._resources.callback(ledger.close)
        except (OSError, UsageError) as error:
            self.halt(f"The run cannot be kept in {self.path}: {error}")
            raise FatalError(self.halted) from None

    def _free_path(self, mode: Mode, run_id: str) -> Path:
        """Another process may have taken the folder since it was checked."""
        paths = [self.path, *(self.path.with_name(f"{self.path.name}-{end}") for end in (mode, run_id))]
        return next(filter(is_unused, paths), self.path)
