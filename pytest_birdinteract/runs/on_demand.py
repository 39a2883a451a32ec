"""Tasks that are played whenever somebody asks, as often as they ask: by a script, a person or a client."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from pytest_birdinteract.core.errors import FatalError, UsageError
from pytest_birdinteract.core.manifest import Item
from pytest_birdinteract.core.phrases import some_of
from pytest_birdinteract.core.settings import Mode, Settings
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.runs.item_run import AdaptRules, ItemRun
from pytest_birdinteract.runs.run import Caller, Run
from pytest_birdinteract.runs.selection import Selection
from pytest_birdinteract.runs.store.destination import require_writable
from pytest_birdinteract.runs.store.growing import GrowingWriter
from pytest_birdinteract.runs.store.log import MANIFEST_FILE
from pytest_birdinteract.runs.store.writer import NoWriter, is_unused
from pytest_birdinteract.runs.worker import Worker
from pytest_birdinteract.sets.checks.gold import gold_advice, has_gold


class OnDemandTasks:
    """The tasks that a caller may ask for, with the `Run` that each play is added to.

    A run that is not `kept` has no folder. Reports say that a part of the set was "chosen by" `chooser`.
    """

    def __init__(
        self,
        settings: Settings,
        caller: Caller,
        task_ids: Iterable[str] | None = None,
        *,
        kept: bool,
        chooser: str,
    ) -> None:
        if settings.run_dir and not is_unused(settings.run_dir):
            # The writer's own message would offer to resume, which a run on demand cannot.
            raise UsageError(
                f"{settings.run_dir} already exists, and is never overwritten. Name a new folder."
            )
        self.run = run = Run(settings, caller, GrowingWriter if kept else NoWriter)
        if run.kind.name == "guard":
            raise UsageError(f"{settings.set} has questions for a simulator, and no tasks. Name a task set.")
        if len(settings.patience) > 1:
            raise UsageError(f"Only pytest runs a sweep. Give {caller.prefix}patience one value.")
        if kept:
            require_writable(run.path / MANIFEST_FILE)
        self.kept = kept
        tasks = run.plan.tasks
        graded = [name for name, task in tasks.items() if has_gold(task)]
        self.task_ids = tuple(dict.fromkeys((graded or tasks) if task_ids is None else task_ids))
        planned = {item.instance_id: item for item in run.plan.items.values()}
        self._items = {name: planned[name] for name in self.task_ids if name in planned}
        self._without_gold = [name for name in tasks if name not in self._items] if task_ids is None else []
        for name in self.task_ids:
            self.require_task(name)
        run.select(Selection(self.task_ids, subset=(chooser,)))
        self._worker = Worker(run, run.settings, tools=caller.tools)
        self._adding = threading.Lock()
        self._plays: defaultdict[str, Counter[Mode]] = defaultdict(Counter)
        self._turned_away: set[str] = set()

    def start(self, *, workers: int = 1, progress: Callable[[str], None] = lambda _: None) -> None:
        """Start the run. Raises `UsageError`."""
        left_out = f"There is no gold for {some_of(self._without_gold)}, so these cannot be played."
        self.run.start(workers=workers, progress=progress, warnings=[left_out] if self._without_gold else [])

    def require_task(self, task_id: str) -> None:
        if task_id in self._items:
            return
        plan = self.run.plan
        if task_id in self._without_gold:
            raise UsageError(f"There is no gold for {task_id}. {gold_advice(plan.task_set)}")
        if task_id not in plan.tasks:
            by_case = {name.lower(): name for name in plan.tasks}
            near = [by_case[name] for name in get_close_matches(str(task_id).lower()[:200], by_case)]
            hint = f"Did you mean {' or '.join(near)}?" if near else f"It has {some_of(plan.tasks)}."
            raise UsageError(f"{plan.name} has no task {task_id!r:.200}. {hint}")
        raise UsageError(f"{task_id} is not among the tasks that were chosen: {some_of(self.task_ids)}.")

    def open(
        self,
        task_id: str,
        settings: Settings,
        *,
        user: User | None = None,
        adapt: AdaptRules | None = None,
        own_database: bool = True,
    ) -> ItemRun:
        """Start one more play of the task, as `ItemRun.open` does with these arguments.

        Raises `FatalError` once the run starts no more.
        """
        item = self._add_item(task_id, settings.mode)
        forget = partial(self.run.forget, item.id)
        try:
            item_run = ItemRun(self._worker, item.id, on_close=forget)
        except FatalError:
            self._turned_away.add(task_id)
            forget()
            raise
        item_run.open(settings, user=user, adapt=adapt, own_database=own_database)
        return item_run

    def close(self) -> None:
        self._worker.close()
        self.run.close()

    def _add_item(self, task_id: str, mode: Mode) -> Item:
        self.require_task(task_id)
        run = self.run
        with self._adding:
            if task_id in self._turned_away:
                # A task that a stopped run refused is planned once, however often a client asks again.
                raise FatalError(run.halted)
            plays = self._plays[task_id]
            # No task id has a tilde.
            item_id = f"{task_id}~{earlier}" if (earlier := plays.total()) else task_id
            item = replace(self._items[task_id], id=item_id, repeat=plays[mode])
            run.add_item(item, mode)
            plays[mode] += 1
        return item
