"""One item in play, from its assignment to its stored record."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from pytest_birdinteract.core.chat import ModelReply, ModelRequest
from pytest_birdinteract.core.errors import FatalError, HarnessError, as_harness_error
from pytest_birdinteract.core.records import EpisodeRecord, GuardResult
from pytest_birdinteract.core.settings import Settings
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.core.threads import Deadline
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.episode.agents.conversation import Conversation
from pytest_birdinteract.episode.agents.driver import drive
from pytest_birdinteract.episode.episode import EpisodeOptions
from pytest_birdinteract.episode.interaction import Agent, Interaction
from pytest_birdinteract.episode.ruleset import Ruleset
from pytest_birdinteract.episode.shared import SharedEpisode
from pytest_birdinteract.episode.simulator.question import User
from pytest_birdinteract.episode.state import TaskState
from pytest_birdinteract.grading.grader import TEST_TIME_IN_SQL_LIMITS
from pytest_birdinteract.grading.gradings import grading_at
from pytest_birdinteract.protocols.finding import NATIVE, find_protocol
from pytest_birdinteract.runs.store.withholding import Masks
from pytest_birdinteract.runs.worker import Worker

# The revision of the grading rules before which a YAML task's failed set-up only warned.
_SET_UP_MUST_RUN_SINCE = 3
_MUST_ASK_MEANING_SINCE = 3

AdaptRules = Callable[[Ruleset, str], Ruleset]
"""Gives the rules for one task, from the mode's rules and the task's id."""
Store = Callable[..., EpisodeRecord]
"""What is called in place of the controller's `finish`."""


class NotOpened(HarnessError):
    """The fault of an episode that could not start. `record` is the ERROR that was stored for it."""

    def __init__(self, record: EpisodeRecord) -> None:
        super().__init__(record.error)
        self.record = record


class ItemRun:
    """One item in play. Making it raises `FatalError` once the run starts no more.

    An agent plays its episode in one go with `play`, or it stays open from `open` until `close`.
    `record` is set once the item is stored, in this run or an earlier try of it.
    """

    def __init__(self, worker: Worker, item_id: str, on_close: Callable[[], None] = lambda: None) -> None:
        self.worker = worker
        self.assignment = worker.controller.assign(item_id)
        self.item = self.assignment.item
        self.record = self.assignment.finished
        self._deadline = Deadline(math.inf)
        self._episode: SharedEpisode | None = None
        self._conversation: Conversation | None = None
        self._built_in: Agent | None = None
        self._may_give_rows = True
        self._whole: EpisodeRecord | None = None
        question = self.assignment.question
        self._exchange = GuardResult(question.text, "", "") if question else None
        self._interrupted = False
        self._closing = threading.Lock()
        self._resources = ExitStack()
        self._resources.callback(on_close)

    @property
    def episode(self) -> SharedEpisode:
        assert self._episode, "the episode has not been opened"
        return self._episode

    def make_agent(self) -> Agent:
        agent = self.worker.players.make_agent(self.assignment.predictions, self.worker.inputs.prompts)
        self._built_in = None if ":" in self.worker.settings.agent else agent
        return agent

    def conversation(self) -> Conversation:
        """The built-in agent's conversation, for a script that plays it. Its first use starts it."""
        if self._conversation is None:
            players, prompts = self.worker.players, self.worker.inputs.prompts
            self._conversation = players.make_conversation(Interaction(self.episode), prompts)
            self._conversation.start()
        return self._conversation

    def make_user(self) -> User:
        return self.worker.players.make_user(self.worker.inputs.prompts)

    @contextmanager
    def database(self, task: Task) -> Iterator[TaskState]:
        """The task's own database, between its set-up and its clean-up."""
        with ExitStack() as opened:

            def open_database() -> TaskDatabase:
                return opened.enter_context(closing(self.worker.open_database(task.database, self.time_left)))

            only_warns = self.worker.settings.grading_revision < _SET_UP_MUST_RUN_SINCE
            state = TaskState(task, open_database, only_warns=only_warns)
            yield state
            # After an ERROR the server may be gone, and the copy is thrown away in any case.
            with suppress(HarnessError):
                state.clean_up()

    def play(self, task: Task, user: User, state: TaskState, agent: Agent) -> EpisodeRecord:
        """Let the agent play a whole episode on a database from `database`, and store it."""
        self._may_give_rows = agent is not self._built_in
        self._start_episode(task, user, state, self.worker.settings)
        drive(agent, self.episode)
        return self.close()

    def open(
        self,
        settings: Settings,
        *,
        user: User | None = None,
        adapt: AdaptRules | None = None,
        own_database: bool = True,
    ) -> None:
        """Start the episode, in the mode and with the deadline of `settings`. Raises `NotOpened`.

        Without `own_database`, SQL runs in another process, and so do the task's set-up and clean-up.
        """
        task = self.assignment.task
        if not own_database:
            task = replace(task, preprocess_sql=(), clean_up_sql=())
        with self._resources as on_failure:
            try:
                state = on_failure.enter_context(self.database(task))
                self._start_episode(task, user or self.make_user(), state, settings, adapt)
            except Exception as error:
                raise NotOpened(self.fail(error)) from None
            self._resources = on_failure.pop_all()

    def close(self, reason: str = "agent_finished", store: Store | None = None) -> EpisodeRecord:
        """Store the episode, and free what `open` took. Closing it again gives the same record."""
        with self._closing, self._resources:
            if self.record is not None:
                return self.record
            episode = self.episode
            episode.stop(reason)
            # A stopped agent's SQL may still be unwinding, so the deadline must stay passed.
            if episode.stop_reason not in ("deadline", FatalError.stop_reason):
                try:
                    episode.state.clean_up(episode.progress.accepted_sql)
                except HarnessError as error:
                    episode.warnings.append(f"clean_up_sqls did not run: {error}")
            return self.finish(episode.record(self.item.id), store)

    def finish(self, record: EpisodeRecord, store: Store | None = None) -> EpisodeRecord:
        """Store the item's record."""
        self._whole = record
        self.record = (store or self.worker.controller.finish)(record, interrupted=self._interrupted)
        return self.record

    @cached_property
    def without_gold(self) -> Callable[[str], str]:
        """Hides gold in text that is no part of the record, such as what the agent printed."""
        record = self._whole or EpisodeRecord(self.item.id, "error", HarnessError.stop_reason)
        return Masks(replace(record, heard=self.assignment.heard), self.assignment.task, hidden=True).words

    def fail(self, error: BaseException) -> EpisodeRecord:
        """Store an ERROR for a fault outside the episode's own calls."""
        fault = as_harness_error(error)
        return self.finish(
            EpisodeRecord(self.item.id, "error", fault.stop_reason, error=str(fault), guard=self._exchange)
        )

    def keep_exchange(self, exchange: GuardResult) -> None:
        """Keep a guard question's reply for the record that `fail` may have to store."""
        self._exchange = exchange

    def abort(self, fault: HarnessError) -> None:
        """Stop whatever is playing, from any thread."""
        if self._episode:
            self._episode.fail(fault)
        self._deadline = Deadline(0)

    def interrupt(self, cause: str = "The episode was interrupted.") -> None:
        """Abort for Ctrl-C. An undecided episode is an ERROR, but the run may go on, as in a notebook."""
        if not self.episode.done:
            self._interrupted = True
        self.abort(FatalError(cause))

    def start_clock(self, seconds: float) -> None:
        self._deadline = Deadline(seconds)

    def time_left(self) -> float:
        return self._deadline.time_left()

    def complete(self, request: ModelRequest) -> ModelReply:
        """Call a model for this item."""
        return self.worker.controller.complete(self.item.id, request, self._deadline.extend)

    def _start_episode(
        self, task: Task, user: User, state: TaskState, settings: Settings, adapt: AdaptRules | None = None
    ) -> None:
        assert self.item.patience is not None
        documentation = self.worker.documentation(task.database)
        ruleset = self.worker.ruleset(settings.mode, documentation.dialect)
        of_run, inputs = self.worker.settings, self.worker.inputs
        protocol = find_protocol(of_run.protocol)
        is_native = protocol is NATIVE
        if adapt:
            ruleset = adapt(ruleset, task.instance_id)
        any_mention_counts = of_run.grading_revision < _MUST_ASK_MEANING_SINCE
        options = EpisodeOptions(
            self.item.patience,
            grading_at(of_run.grading, of_run.grading_revision),
            test_seconds=settings.sql_timeout * TEST_TIME_IN_SQL_LIMITS,
            grafted=self.assignment.grafted,
            prompts=inputs.prompts,
            today=inputs.access.clock if inputs.access else None,
            any_mention_counts=any_mention_counts,
            echo_is_answered=any_mention_counts or not is_native,
            most_ambiguities=inputs.most_ambiguities,
            may_give_rows=self._may_give_rows,
            tells_today=inputs.has_clock and is_native,
        )
        self.start_clock(settings.timeout)
        self._episode = SharedEpisode(
            task,
            protocol.documentation(documentation),
            state,
            ruleset,
            options,
            user=user,
            complete=self.complete,
            time_left=self.time_left,
            pause_clock=self._deadline.pause,
        )
