"""The benchmark from a plain script, for notebooks and reinforcement learning."""

import atexit
import contextvars
import math
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Self

from pytest_birdinteract.agents.driver import drive, end_for
from pytest_birdinteract.episode.episode import Episode
from pytest_birdinteract.episode.interaction import Agent, Interaction, episode_of
from pytest_birdinteract.options.reading import settings_from_keywords
from pytest_birdinteract.reports.concluding import conclude
from pytest_birdinteract.runs.item_run import ItemRun, NotOpened
from pytest_birdinteract.runs.on_demand import OnDemandTasks
from pytest_birdinteract.runs.players import Players
from pytest_birdinteract.runs.run import Caller
from pytest_birdinteract.simulator.question import User
from pytest_birdinteract.support.threads import in_daemon_thread
from pytest_birdinteract.values.errors import UsageError
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Settings


class Benchmark:
    """A task set with its databases up. The keywords are the plugin's options, without `--birdi-`.

    Threads may share it, and a task may be played any number of times. Nothing that it returns holds gold.
    """

    def __init__(
        self,
        task_set: str | PathLike[str],
        *,
        tasks: Iterable[str] | None = None,
        user: str | User | None = None,
        **options: Any,
    ) -> None:
        self._user = user if callable(user) else None
        self._settings = settings_from_keywords(fspath(task_set), options, None if callable(user) else user)
        self._timed = options.get("timeout") is not None
        self._open: dict[ItemRun, OpenEpisode | None] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._tasks = OnDemandTasks(
            self._settings,
            Caller("", agent="script", user="script" if self._user else None),
            [tasks] if isinstance(tasks, str) else tasks,
            kept=bool(self._settings.run_dir),
            chooser="a script",
        )
        try:
            self._tasks.start()
            for warning in self._tasks.run.manifest.warnings:
                warnings.warn(warning, stacklevel=2)
        except BaseException:
            self._tasks.close()
            raise
        # This also keeps it alive for its episodes, which hold it only weakly.
        atexit.register(self.close)

    @property
    def task_ids(self) -> list[str]:
        return list(self._tasks.task_ids)

    def play(self, task_id: str, agent: Agent | None = None) -> EpisodeRecord:
        """Let an agent play a whole episode, by default the one that the options name."""
        if agent is not None and not callable(agent):
            raise UsageError("play() takes a callable. To name an agent, pass agent=NAME to Benchmark().")
        settings = self._settings
        if agent is None and Players.named_by(settings).agent_is_a_model and "agent" not in settings.models:
            raise UsageError(
                "Nobody is there to play. Pass an agent to play(), or model=NAME to Benchmark()."
            )
        try:
            item_run = self._start(task_id, settings)
        except NotOpened as error:
            return error.record
        try:
            _drive(item_run.make_agent() if agent is None else agent, item_run)
        except BaseException:
            item_run.interrupt()
            raise
        finally:
            record = self._finish(item_run)
        return record

    def episode(self, task_id: str) -> "OpenEpisode":
        """Start an episode to play step by step. It has a deadline only if `timeout` was given."""
        settings = self._settings if self._timed else replace(self._settings, timeout=math.inf)
        item_run = self._start(task_id, settings)
        episode = OpenEpisode(item_run, self)
        with self._lock:
            self._open[item_run] = episode
        return episode

    def close(self) -> None:
        """Episodes that are still undecided become ERRORs. With `run_dir`, write report.json."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            unfinished = list(self._open)
        atexit.unregister(self.close)
        try:
            for item_run in unfinished:
                item_run.interrupt()
                self._finish(item_run)
        finally:
            conclude(self._tasks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _start(self, task_id: str, settings: Settings) -> ItemRun:
        if self._closed:
            raise UsageError("This Benchmark is closed. Make a new one.")
        item_run = self._tasks.open(task_id, settings, user=self._user)
        with self._lock:
            self._open[item_run] = None
        return item_run

    def _finish(self, item_run: ItemRun) -> EpisodeRecord:
        record = item_run.close()
        with self._lock:
            if episode := self._open.pop(item_run, None):
                episode.record = record
        return record


class OpenEpisode(Interaction):
    """An `Interaction` that its caller ends, with `close` or by leaving a `with` block."""

    def __init__(self, item_run: ItemRun, bench: Benchmark) -> None:
        super().__init__(item_run.episode)
        self.record: EpisodeRecord | None = None
        # Weak, like the episode itself, so that nothing leads from here to the gold.
        self._item_run = weakref.ref(item_run)
        self._finish: Callable[[], Callable[[ItemRun], EpisodeRecord] | None] = weakref.WeakMethod(
            bench._finish
        )

    @property
    def reward(self) -> float:
        """What has been earned so far."""
        return self.record.reward if self.record else episode_of(self).progress.reward

    @property
    def request(self) -> str:
        return self.record.phases[-1].request if self.record else super().request

    @property
    def phase(self) -> int:
        return len(self.record.phases) if self.record else super().phase

    @property
    def budget_left(self) -> float:
        return self.record.budget.left if self.record else super().budget_left

    def close(self) -> EpisodeRecord:
        item_run, finish = self._item_run(), self._finish()
        if item_run and finish:
            finish(item_run)
        assert self.record
        return self.record

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if (item_run := self._item_run()) is None:
            return
        if isinstance(error, KeyboardInterrupt):
            item_run.interrupt()
        elif error is not None:
            end_for(error, item_run.episode)
        self.close()

    def _behind(self) -> Episode:
        if self.record:
            raise UsageError("This episode is closed. Start another with Benchmark.episode().")
        return super()._behind()


def _drive(agent: Agent, item_run: ItemRun) -> None:
    """From another thread, because the driver would take Ctrl-C for the deadline, and score the episode."""
    driving = in_daemon_thread(contextvars.copy_context().run, drive, agent, item_run.episode)
    try:
        driving.result()
    except KeyboardInterrupt:
        item_run.interrupt()
        wait([driving])
        raise
