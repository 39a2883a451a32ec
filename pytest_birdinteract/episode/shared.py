"""An episode as agents reach it: from any thread or event loop, and with a model to call."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from pytest_birdinteract.core.chat import Complete, ModelReply, ModelRequest
from pytest_birdinteract.core.errors import EpisodeOver, ProviderError, SimulatorError, UsageError
from pytest_birdinteract.core.records import EpisodeRecord, Usage
from pytest_birdinteract.core.task import Database, Task
from pytest_birdinteract.core.waiting import can_pause, in_pool
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.episode.episode import ENFORCED, Episode, EpisodeOptions, Limits
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.simulator.question import Question, Reply, User, ask_user
from pytest_birdinteract.episode.state import TaskState
from pytest_birdinteract.episode.tools import ASK, Tool, ToolResult, explore, may_be_explored
from pytest_birdinteract.episode.turns import Turns

T = TypeVar("T")

# An agent may well make a few more calls before it looks at `done`.
_MOST_LATE_CALLS = 25
_SETTLING_SECONDS = 10
_MODEL_TOO_LATE = (
    "The agent's model had not replied by the episode's deadline. If it is only slow, raise --birdi-timeout."
)


class SharedEpisode(Episode):
    """An `Episode` whose calls take turns, and whose SQL does not block an event loop. It adds no rule.

    `loop` is the event loop of whoever plays, on which an async user runs too. `unwinds_agent` is true
    while a driver is there to catch `EpisodeOver`.
    """

    def __init__(
        self,
        task: Task,
        database: Database,
        state: TaskState,
        ruleset: Ruleset,
        options: EpisodeOptions,
        *,
        user: User,
        complete: Complete,
        time_left: Callable[[], float],
        pause_clock: Callable[[bool], None],
    ) -> None:
        super().__init__(
            task, database, state, ruleset, options, user=user, complete=complete, time_left=time_left
        )
        self.loop: asyncio.AbstractEventLoop | None = None
        self.unwinds_agent = False
        self.last_completion: ModelReply | None = None
        self._complete = complete
        self._pause_clock = pause_clock
        self._turns = Turns()
        self._open_questions = 0
        self._open_model_calls: set[object] = set()
        self._own_usage = Usage()
        self._recorded = False
        self._late_calls = 0

    def call(
        self, name: str, arguments: Mapping[str, Any], limits: Limits = ENFORCED, instead: Tool | None = None
    ) -> ToolResult:
        def locked_call() -> ToolResult:
            with self._turns.locked():
                return Episode.call(self, name, arguments, limits, instead)

        tool = self.ruleset.tool(name)
        with self._turns.queued():
            # A question or a tool of one's own waits for other people's code, so must not hold the pool.
            if not can_pause() or name == ASK.name or (tool and tool.own):
                return locked_call()
            return self._in_pool(locked_call)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Surrounds work on the episode that is no tool call, and gives it a turn as if it were one."""
        with self._turns.queued(), self._turns.locked(), self._faults_end_the_episode():
            yield

    def busy(self, seconds: float) -> bool:
        """Whether a call is still in flight after waiting that long for it."""
        return self._turns.busy(seconds)

    def settle(self) -> None:
        """Wait a while for SQL in flight, whose caller may have been stopped or cancelled."""
        self._turns.settle(_SETTLING_SECONDS)

    def reply_to(self, question: Question) -> Reply:
        self._open_questions += 1
        try:
            with self._turns.unlocked():
                return ask_user(self._user, question, self.loop)
        finally:
            self._open_questions -= 1

    def database_url(self) -> str:
        with self._turns.locked():
            if self._recorded:
                raise self._over()
            with self._faults_end_the_episode():
                return self.state.url or self.state.publish()

    def running_own_tool(self) -> AbstractContextManager[None]:
        """Surrounds the code of a tool of one's own, which reads through `read_for_own_tool`."""
        return self._turns.unlocked()

    def read_for_own_tool(self, sql: str) -> SqlResult:
        def read() -> SqlResult:
            with self._turns.locked(), self._faults_end_the_episode():
                if not may_be_explored(self.task_database, sql):
                    return SqlResult(error="A tool may run only SQL that reads, such as SELECT.")
                return explore(self.task_database, sql)

        return self._in_pool(read)

    def complete(self, request: ModelRequest) -> ModelReply:
        """Make a model call for the agent."""
        if self.done:
            raise self._over()
        if self.time_left() <= 0:
            self._stop_at_deadline()
            raise self._over()
        with self._faults_end_the_episode(), self._awaiting_model():
            reply = self._complete(request)
        self.note_reply(reply)
        self.last_completion = reply
        return reply

    def add_usage(self, usage: Usage) -> None:
        """Count model calls that the agent made with a client of its own."""
        with self._stopping:
            self._own_usage += usage

    def expire(self) -> None:
        """End the episode at its deadline, and wait for SQL in flight, which the deadline cuts short."""
        if self._open_questions:
            self.fail(SimulatorError("The simulated user had not answered by the episode's deadline."))
            return
        self._stop_at_deadline()
        self.settle()

    def record(self, item_id: str) -> EpisodeRecord:
        self._recorded = True
        record = super().record(item_id)
        return record if self._own_usage == Usage() else replace(record, usage={"agent": self._own_usage})

    def _in_pool(self, work: Callable[[], T]) -> T:
        """`waiting.in_pool`. The wait for a thread is other episodes' doing, so the clock stops for it."""

        def timed() -> T:
            self._pause_clock(False)
            return work()

        self._pause_clock(True)
        try:
            return in_pool(timed)
        finally:
            self._pause_clock(False)

    def _over(self) -> BaseException:
        return (EpisodeOver if self.unwinds_agent else UsageError)("The episode is over.")

    def _refuse_late_call(self) -> ToolResult:
        self._late_calls += 1
        if self._late_calls > _MOST_LATE_CALLS and self._limits.stops_late_callers and self.unwinds_agent:
            raise EpisodeOver("The episode is over, and the agent went on calling its tools.")
        return super()._refuse_late_call()

    def _stop_at_deadline(self) -> None:
        if self._open_model_calls:
            self.fail(ProviderError(_MODEL_TOO_LATE))
        super()._stop_at_deadline()

    @contextmanager
    def _awaiting_model(self) -> Iterator[None]:
        """Surrounds a model call. A deadline that falls inside it is not the agent's doing."""
        self._open_model_calls.add(mark := object())
        try:
            yield
            if self.time_left() <= 0:
                raise ProviderError(_MODEL_TOO_LATE)
        finally:
            self._open_model_calls.remove(mark)
