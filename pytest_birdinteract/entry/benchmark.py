"""The benchmark from a plain script, for notebooks and reinforcement learning."""

import asyncio
import atexit
import contextvars
import math
import threading
import warnings
from collections.abc import Iterable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any, Self

from pytest_birdinteract.core.errors import BirdiError, UsageError
from pytest_birdinteract.core.records import EpisodeRecord
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.threads import in_daemon_thread
from pytest_birdinteract.core.waiting import in_pool, on_loop, to_the_end
from pytest_birdinteract.entry.open_episode import (
    Ending,
    OpenEpisode,
    OpeningEpisode,
    end_with,
    finish_on_loop,
)
from pytest_birdinteract.episode.agents.driver import adrive, drive
from pytest_birdinteract.episode.interaction import Agent
from pytest_birdinteract.episode.own_tools.tool import OwnTool
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.reports.concluding import conclude
from pytest_birdinteract.runs.item_run import ItemRun, NotOpened
from pytest_birdinteract.runs.on_demand import OnDemandTasks
from pytest_birdinteract.runs.options.reading import settings_from_keywords
from pytest_birdinteract.runs.players import Players
from pytest_birdinteract.runs.run import Caller


@dataclass(frozen=True)
class TaskInfo:
    """What may be known of a task before it is played. `category` is that of its first phase."""

    instance_id: str
    database: str
    category: str
    has_follow_up: bool


class Benchmark:
    """A task set with its databases up. The keywords are the plugin's options, without `--birdi-`.

    Threads and coroutines may share it, and a task may be played any number of times, also at once.
    Nothing that it returns holds gold.
    """

    def __init__(
        self,
        task_set: str | PathLike[str],
        *,
        tasks: Iterable[str] | None = None,
        user: str | User | None = None,
        tools: Iterable[OwnTool | str] | None = None,
        **options: Any,
    ) -> None:
        tools = tools or ()
        own_tools = tuple(tools) if isinstance(tools, Iterable) and not isinstance(tools, str) else (tools,)
        self._user = user if callable(user) else None
        self._settings = settings_from_keywords(fspath(task_set), options, None if callable(user) else user)
        self._open: dict[ItemRun, OpenEpisode | None] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._tasks = OnDemandTasks(
            self._settings,
            Caller(
                "", agent="script", user="script" if self._user else None, tools=own_tools, shows_gold=False
            ),
            [tasks] if isinstance(tasks, str) else tasks,
            kept=bool(self._settings.run_dir),
            chooser="a script",
        )
        # The plan fills in the defaults of the set and of the protocol.
        self._settings = self._stepping_settings = self._tasks.run.settings
        if options.get("timeout") is None:
            self._stepping_settings = replace(self._settings, timeout=math.inf)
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
        """The tasks that can be played: those of `tasks`, or else the whole set."""
        return list(self._tasks.task_ids)

    @property
    def tasks(self) -> list[TaskInfo]:
        """The tasks of `task_ids`, with what is needed to split them."""
        tasks = (self._tasks.run.plan.tasks[task_id] for task_id in self._tasks.task_ids)
        return [
            TaskInfo(task.instance_id, task.database, task.phases[0].category, len(task.phases) > 1)
            for task in tasks
        ]

    def play(self, task_id: str, agent: Agent | None = None) -> EpisodeRecord:
        """Let an agent play a whole episode, by default the one that the options name."""
        self._require_player(agent)
        try:
            item_run = self._start(task_id, self._settings)
        except NotOpened as error:
            return error.record
        try:
            _drive(item_run.make_agent() if agent is None else agent, item_run)
        except BaseException:
            item_run.interrupt()
            raise
        finally:
            ending = self._finish(item_run)
        return ending.record

    async def aplay(self, task_id: str, agent: Agent | None = None) -> EpisodeRecord:
        """`play`, on the running event loop. If it is cancelled, the episode is an ERROR."""
        self._require_player(agent)
        try:
            item_run = await self._astart(task_id, self._settings)
        except NotOpened as error:
            return error.record
        try:
            player = item_run.make_agent() if agent is None else agent
            await adrive(player, item_run.episode, item_run.interrupt)
        except BaseException:
            item_run.interrupt()
            raise
        finally:
            ending = await finish_on_loop(item_run, self._finish)
        return ending.record

    def episode(self, task_id: str) -> OpenEpisode:
        """Start an episode to play step by step. It has a deadline only if `timeout` was given."""
        return self._hand_out(self._start(task_id, self._stepping_settings))

    def aepisode(self, task_id: str) -> OpeningEpisode:
        """`episode`, for `async with`. The simulated user runs on the running event loop."""

        async def opening() -> OpenEpisode:
            return self._hand_out(await self._astart(task_id, self._stepping_settings))

        return OpeningEpisode(opening)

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

    def _require_player(self, agent: Agent | None) -> None:
        if agent is not None and not callable(agent):
            raise UsageError("play() takes a callable. To name an agent, pass agent=NAME to Benchmark().")
        settings = self._settings
        if agent is None and Players.named_by(settings).agent_is_a_model and "agent" not in settings.models:
            raise UsageError(
                "Nobody is there to play. Pass an agent to play(), or model=NAME to Benchmark()."
            )

    def _hand_out(self, item_run: ItemRun) -> OpenEpisode:
        episode = OpenEpisode(item_run, self._finish)
        with self._lock:
            if item_run in self._open:
                self._open[item_run] = episode
                return episode
        end_with(episode, self._finish(item_run))
        return episode

    async def _astart(self, task_id: str, settings: Settings) -> ItemRun:
        cancelled = threading.Event()

        def start() -> ItemRun:
            if cancelled.is_set():
                raise UsageError("The episode was cancelled before it started.")
            return self._start(task_id, settings)

        async def undo() -> None:
            with suppress(BirdiError):
                item_run = await starting
                item_run.interrupt()
                await finish_on_loop(item_run, self._finish)

        starting: asyncio.Task[ItemRun] = asyncio.create_task(on_loop(in_pool, start))
        try:
            item_run = await asyncio.shield(starting)
        except asyncio.CancelledError:
            cancelled.set()
            await to_the_end(undo())
            raise
        item_run.episode.loop = asyncio.get_running_loop()
        return item_run

    def _start(self, task_id: str, settings: Settings) -> ItemRun:
        if self._closed:
            raise UsageError("This Benchmark is closed. Make a new one.")
        item_run = self._tasks.open(task_id, settings, user=self._user)
        with self._lock:
            self._open[item_run] = None
        return item_run

    def _finish(self, item_run: ItemRun) -> Ending:
        run, task = self._tasks.run, item_run.assignment.task
        if self._tasks.kept:
            record = item_run.close()
            ending = Ending(record.reward, lambda: record)
        else:
            record = item_run.close(store=run.finish_unstored)
            ending = Ending(record.reward, lambda: run.forms_of(record, task)[1])
        with self._lock:
            if episode := self._open.pop(item_run, None):
                end_with(episode, ending)
        return ending


def _drive(agent: Agent, item_run: ItemRun) -> None:
    """From another thread, because the driver would take Ctrl-C for the deadline, and score the episode."""
    driving = in_daemon_thread(contextvars.copy_context().run, drive, agent, item_run.episode)
    try:
        driving.result()
    except KeyboardInterrupt:
        item_run.interrupt()
        wait([driving])
        raise
