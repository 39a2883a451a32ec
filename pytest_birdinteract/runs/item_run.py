"""One item, from its assignment to its stored record."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from pytest_birdinteract.agents.driver import drive
from pytest_birdinteract.episode.episode import Episode, EpisodeOptions
from pytest_birdinteract.episode.interaction import Agent
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.episode.progress import TaskState
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.grading.grader import TEST_TIME_IN_SQL_LIMITS
from pytest_birdinteract.runs.worker import Worker
from pytest_birdinteract.simulator.question import User, ask_user
from pytest_birdinteract.support.threads import Deadline, OutOfTime, run_until
from pytest_birdinteract.values.chat import ModelReply, ModelRequest
from pytest_birdinteract.values.errors import HarnessError, SimulatorError, as_harness_error
from pytest_birdinteract.values.records import EpisodeRecord
from pytest_birdinteract.values.settings import Settings
from pytest_birdinteract.values.task import Task


class ItemRun:
    """`record` is set once the item is stored, in this run or an earlier try of it."""

    def __init__(self, player: Worker, item_id: str) -> None:
        self.player = player
        self.assignment = player.controller.assign(item_id)
        self.item = self.assignment.item
        self.record = self.assignment.finished
        self._deadline = Deadline(math.inf)
        self._episode: Episode | None = None

    @contextmanager
    def database(self, task: Task) -> Iterator[TaskState]:
        with closing(self.player.open_database(task.database, self._time_left)) as database:
            state = TaskState(task, database)
            yield state
            # After an ERROR the server may be gone, and the copy is thrown away in any case.
            with suppress(HarnessError):
                state.clean_up()

    def open_episode(
        self,
        task: Task,
        state: TaskState,
        user: User,
        *,
        settings: Settings | None = None,
        adapt: Callable[[Ruleset, str], Ruleset] | None = None,
    ) -> Episode:
        """Starts the episode's clock. `settings` are for one with its own mode or deadline."""
        settings = settings or self.player.settings
        assert self.item.patience is not None
        ruleset = find_ruleset(settings.mode)
        if adapt:
            ruleset = adapt(ruleset, task.instance_id)
        options = EpisodeOptions(
            self.item.patience,
            settings.grading,
            test_seconds=settings.sql_timeout * TEST_TIME_IN_SQL_LIMITS,
            grafted=self.assignment.grafted,
            prompts=self.player.briefing.prompts,
        )
        documentation = self.player.documentation(task.database)
        self._deadline = Deadline(settings.timeout)
        self._episode = Episode(
            task,
            documentation,
            state,
            ruleset,
            options,
            user=user,
            complete=self._complete,
            time_left=self._time_left,
        )
        return self._episode

    def close_episode(self, episode: Episode, state: TaskState) -> EpisodeRecord:
        episode.stop("agent_finished")
        if episode.stop_reason in ("deadline", "run_stopped"):
            # A stopped agent's SQL may still be unwinding, so the deadline must stay passed.
            return self.finish(episode.record(self.item.id))
        try:
            state.clean_up(episode.progress.accepted_sql)
        except HarnessError as error:
            episode.warnings.append(f"clean_up_sqls did not run: {error}")
        return self.finish(episode.record(self.item.id))

    def play(self, task: Task, state: TaskState, user: User, agent: Agent) -> EpisodeRecord:
        episode = self.open_episode(task, state, user)
        drive(agent, episode)
        return self.close_episode(episode, state)

    def rate(self, task: Task, user: User) -> EpisodeRecord:
        from pytest_birdinteract.guard.rating import rate_question

        question, prompts = self.assignment.question, self.player.briefing.prompts
        assert question
        database = self.player.documentation(task.database)
        self._deadline, started = Deadline(self.player.settings.timeout), time.monotonic()
        rating = partial(
            rate_question,
            self.item.id,
            question,
            task,
            database,
            partial(ask_user, user),
            self._complete,
            prompts,
        )
        try:
            record = run_until(rating, self._time_left)
        except OutOfTime:
            raise SimulatorError("The question was not answered and rated by its deadline.") from None
        return self.finish(replace(record, seconds=round(time.monotonic() - started, 6)))

    def finish(self, record: EpisodeRecord) -> EpisodeRecord:
        self.record = self.player.controller.finish(record)
        return self.record

    def fail(self, error: BaseException) -> EpisodeRecord:
        """Store an ERROR for a fault outside the episode's own calls."""
        fault = as_harness_error(error)
        return self.finish(EpisodeRecord(self.item.id, "error", fault.stop_reason, error=str(fault)))

    def abort(self, fault: HarnessError) -> None:
        """Stop whatever is playing, from any thread."""
        if self._episode:
            self._episode.fail(fault)
        self._deadline = Deadline(0)

    def _time_left(self) -> float:
        return self._deadline.time_left()

    def _complete(self, request: ModelRequest) -> ModelReply:
        return self.player.controller.complete(self.item.id, request, self._deadline.extend)
