"""One episode. Budgets, rewards and the secrecy of the gold hold here, whoever calls."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pytest_birdinteract.core.chat import Complete, ModelReply, ModelRequest
from pytest_birdinteract.core.errors import (
    EpisodeOver,
    SimulatorError,
    UsageError,
)
from pytest_birdinteract.core.records import (
    GUESSED,
    Attempt,
    Chat,
    Clarification,
    EpisodeRecord,
    Step,
    Usage,
    Verdict,
)
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Database, Task
from pytest_birdinteract.core.waiting import in_pool
from pytest_birdinteract.engines.interface import SqlResult, TaskDatabase
from pytest_birdinteract.episode.asking import QuestionTally
from pytest_birdinteract.episode.documentation import Documentation
from pytest_birdinteract.episode.progress import Progress, TaskState
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import UNREADABLE, Ruleset
from pytest_birdinteract.episode.simulator.agent_words import AgentWords
from pytest_birdinteract.episode.simulator.leaks import find_leaks
from pytest_birdinteract.episode.simulator.question import Question, Reply, User, ask_user
from pytest_birdinteract.episode.simulator.terms import own_terms
from pytest_birdinteract.episode.stopping import Stoppable
from pytest_birdinteract.episode.tools import ASK, TOOLS, Grade, Tool, ToolResult, explore, only_reads
from pytest_birdinteract.episode.turns import Turns
from pytest_birdinteract.episode.wording import Wording

T = TypeVar("T")

# Free and refused calls cost nothing, so only this keeps a looping agent's transcript small.
MOST_TOOL_CALLS = 1000
# An agent may well make a few more calls before it looks at `done`.
_MOST_LATE_CALLS = 25
_SETTLING_SECONDS = 10
_NOT_AWAITED = "(The call was cancelled before its result came.)"


@dataclass(frozen=True)
class EpisodeOptions:
    """What a run's options decide about one episode, besides its ruleset.

    `grafted` is None unless the dialogue comes from another run.
    """

    patience: int
    grading: Grading
    test_seconds: float
    prompts: Prompts
    grafted: tuple[Clarification, ...] | None = None


class Episode(Stoppable):
    """One play of one task. Tool calls may come from any thread or event loop, and take turns.

    It is also the `ToolContext` of its tools.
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
        pause_clock: Callable[[bool], None] = lambda _: None,
    ) -> None:
        super().__init__(time_left)
        self.task = task
        self.database = database
        self.ruleset = ruleset if options.grafted is None else ruleset.without(ASK.name)
        self.options = options
        self.progress = Progress(task, ruleset)
        self.balance = ruleset.balance(ruleset, ruleset.budget(task.ambiguity_count, options.patience))
        self.documentation = Documentation(
            database, task.hidden_knowledge if ruleset.hides_knowledge else frozenset()
        )
        self.questions = QuestionTally(task, can_ask=self.ruleset.asks_user)
        self.steps: list[Step] = []
        self.warnings: list[str] = []
        self.loop: asyncio.AbstractEventLoop | None = None
        self.unwinds_agent = False
        self.chat: Chat | None = None
        self.last_completion: ModelReply | None = None
        self._pause_clock = pause_clock
        self._state = state
        self._user = user
        self._complete = complete
        self._started = time.monotonic()
        self._turns = Turns()
        self._agent_words = AgentWords()
        self._open_questions = 0
        self._user_phase = 1
        self._enforcing = True
        self._own_usage = Usage()
        self._recorded = False
        self._calls = 0
        self._late_calls = 0

    @property
    def wording(self) -> Wording:
        return self.ruleset.wording

    @property
    def task_database(self) -> TaskDatabase:
        return self._state.database

    @property
    def first_database(self) -> TaskDatabase:
        return self._state.first_database()

    @property
    def clarifications(self) -> list[tuple[str, str]]:
        """The grafted questions and answers about the open phase."""
        grafted = self.options.grafted or ()
        return [(each.question, each.answer) for each in grafted if each.phase == self.progress.number]

    def busy(self, seconds: float) -> bool:
        """Whether a call is still in flight after waiting that long for it."""
        return self._turns.busy(seconds)

    def settle(self) -> None:
        """Wait a while for SQL in flight, whose caller may have been stopped or cancelled."""
        self._turns.settle(_SETTLING_SECONDS)

    def move_user_to_follow_up(self) -> None:
        """For a user that is served apart from the database, and so sees no submission."""
        self._user_phase = len(self.task.phases)

    def call(self, name: str, arguments: Mapping[str, Any], *, enforce: bool = True) -> ToolResult:
        """Play one tool call. A `HarnessError` also ends the episode, whatever the caller does with it.

        Without `enforce`, spending is counted but nothing is refused, and an episode that is over goes on
        answering, though it pays no more. That is how the ADK's services behave.
        """
        tool = self.ruleset.tool(name) or TOOLS.get(name)
        with self._turns.queued():
            # These wait for other people's code, which must not hold a thread of the pool.
            if name == ASK.name or (tool and tool.own):
                return self._call(name, tool, arguments, enforce)
            return self.in_pool(lambda: self._call(name, tool, arguments, enforce))

    def in_pool(self, work: Callable[[], T]) -> T:
        """`waiting.in_pool`. The wait for a thread is other episodes' doing, so the clock stops for it."""

        def timed() -> T:
            self._pause_clock(False)
            return work()

        self._pause_clock(True)
        try:
            return in_pool(timed)
        finally:
            self._pause_clock(False)

    def database_url(self) -> str:
        with self._turns.locked():
            if self._recorded:
                raise self._over()
            with self._faults_end_the_episode():
                return self._state.url or self._state.publish()

    def add_usage(self, usage: Usage) -> None:
        """Count model calls that the agent made with a client of its own."""
        with self._stopping:
            self._own_usage += usage

    def reject(self, problem: str, *, charged: bool = False) -> ToolResult:
        """Answer an action that cannot be read."""
        cost = self.balance.charge(UNREADABLE) if charged and self.balance.allows(UNREADABLE) else 0.0
        result = ToolResult(problem, False, self.balance.footer(None), refused=True)
        self.note(UNREADABLE, result.text, cost=cost, refused=True, footer=result.footer)
        return result

    def ask(self, text: str) -> ToolResult:
        """The work of `ask_user`. Only a tool's code calls this, once the call is paid for."""
        question, reply = self._put_to_user(text)
        terms: tuple[str, ...] = ()
        if question.phase == 1:
            if reply.action in (None, "labeled"):
                terms = own_terms(reply.terms, text, self.task.ambiguities, self.database)
            self.questions.add(reply, terms)
        return ToolResult(
            reply.text, leaks=find_leaks(reply.text, question), action=reply.action, terms=terms
        )

    def _put_to_user(self, text: str) -> tuple[Question, Reply]:
        heard = self._agent_words
        heard.add(text)
        phase = max(self.progress.number, self._user_phase)
        question = Question(text, self.task, phase, self.database, self._complete, heard.text, heard)
        self._open_questions += 1
        try:
            with self._turns.unlocked():
                return question, ask_user(self._user, question, self.loop)
        finally:
            self._open_questions -= 1

    def ask_in_vain(self, text: str) -> None:
        """Put text to the user for a runner that drops the answer. It is free, and is no step."""
        with self._turns.queued(), self._turns.locked(), self._faults_end_the_episode():
            if not self.done:
                self._put_to_user(text)

    def running_own_tool(self) -> AbstractContextManager[None]:
        """Surrounds the code of a tool of one's own, which reads through `read_for_own_tool`."""
        return self._turns.unlocked()

    def read_for_own_tool(self, sql: str) -> SqlResult:
        with self._turns.locked(), self._faults_end_the_episode():
            if not only_reads(self.task_database, sql):
                return SqlResult(error="A tool may run only SQL that reads, such as SELECT.")
            return explore(self.task_database, sql)

    def submit(self, sql: str | Sequence[str], grade: Grade | None = None) -> ToolResult:
        """The work of `submit_sql`. `grade` stands in for the grader, where another process grades."""
        statements = (sql,) if isinstance(sql, str) else tuple(sql)
        self._agent_words.add("\n".join(statements))
        verdict = self.questions.guess() or (grade or self._grade)(statements)
        if self.time_left() <= 0:
            self._stop_at_deadline()
        if not self._answering:
            return ToolResult(self.wording.not_graded(), succeeded=False)
        phase = self.progress.number
        paid, follow_up = 0.0, None
        if not self.done:
            paid = self.progress.add(Attempt(statements, verdict))
            follow_up = self._move_on()
        text = self.wording.submitted(phase, verdict, paid, follow_up)
        message = self.wording.verdict(phase, verdict, paid, opens_follow_up=follow_up is not None)
        return ToolResult(text, verdict.passed, paid=paid, follow_up=follow_up, message=message)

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

    def note_reply(self, reply: ModelReply) -> None:
        """Add a reply of the agent's model to the transcript."""
        self.note("model", reply.content, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)

    def note(self, tool: str, result: str, footer: str = "", **details: Any) -> None:
        """Add a step that is no tool call to the transcript."""
        left = self.balance.left
        self.steps.append(
            Step(self.progress.number, tool, result=result, budget_left=left, footer=footer, **details)
        )

    def expire(self) -> None:
        """End the episode at its deadline, and wait for SQL in flight, which the deadline cuts short."""
        if self._open_questions:
            self.fail(SimulatorError("The simulated user had not answered by the episode's deadline."))
            return
        self._stop_at_deadline()
        self.settle()

    def record(self, item_id: str) -> EpisodeRecord:
        self._recorded = True
        failed = self._error is not None
        of_verdicts = (
            f"phase {number}: {attempt.verdict.warning}"
            for number, phase in enumerate(self.progress.opened, start=1)
            for attempt in phase.attempts
            if attempt.verdict.warning
        )
        # A clear request leaves nothing to ask.
        unchecked = () if self.ruleset.clear_request else self.questions.warnings
        return EpisodeRecord(
            item_id,
            status="error" if failed else "passed" if self.progress.solved else "failed",
            stop_reason=self.stop_reason or "agent_finished",
            reward=0.0 if failed else self.progress.reward,
            error=self._error,
            agent_traceback=self._agent_traceback,
            phases=tuple(self.progress.opened),
            budget=self.balance.record(),
            steps=tuple(self.steps),
            chat=self.chat,
            asking=self.questions.record(),
            usage={} if self._own_usage == Usage() else {"agent": self._own_usage},
            used_database_url=self._state.url is not None,
            warnings=(*self._state.warnings, *self.warnings, *unchecked, *dict.fromkeys(of_verdicts)),
            seconds=round(time.monotonic() - self._started, 6),
        )

    @property
    def _answering(self) -> bool:
        keeps_answering = not self._enforcing and self._calls < MOST_TOOL_CALLS
        return not self.done or (keeps_answering and self._error is None and self.time_left() > 0)

    def _call(self, name: str, tool: Tool | None, arguments: Mapping[str, Any], enforce: bool) -> ToolResult:
        with self._turns.locked():
            self._enforcing = enforce
            if self._calls >= MOST_TOOL_CALLS:
                self.stop("tool_call_limit")
            if self.time_left() <= 0:
                self._stop_at_deadline()
            if not self._answering:
                return self._refuse_late_call()
            self._calls += 1
            if tool is None:
                return self.reject(self.wording.unknown_tool(name))
            if problem := tool.problem_with(arguments):
                return self.reject(problem)
            with self._faults_end_the_episode():
                return self._play(tool, tool.known(arguments))

    def _over(self) -> BaseException:
        return (EpisodeOver if self.unwinds_agent else UsageError)("The episode is over.")

    def _refuse_late_call(self) -> ToolResult:
        self._late_calls += 1
        if self._late_calls > _MOST_LATE_CALLS and self._enforcing and self.unwinds_agent:
            raise EpisodeOver("The episode is over, and the agent went on calling its tools.")
        return ToolResult(self.wording.episode_over(), False, self.balance.footer(None), refused=True)

    def _play(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        phase, cost = self.progress.number, 0.0
        if self._enforcing and (refusal := self._refusal(tool.name)):
            result = ToolResult(refusal, succeeded=False, refused=True)
        else:
            cost = self.balance.charge(tool.name)
            try:
                result = tool.run(self, **arguments)
            except asyncio.CancelledError:
                self.note(tool.name, _NOT_AWAITED, args=arguments, cost=cost)
                raise
            if result.also_charged:
                cost += self.balance.charge(result.also_charged)
        result = replace(result, footer=self.balance.footer(tool.name))
        self.steps.append(
            Step(
                phase,
                tool.name,
                arguments,
                result.text,
                cost,
                self.balance.left,
                result.refused,
                result.leaks,
                footer=result.footer,
                action=result.action,
                terms=result.terms,
            )
        )
        return result

    def _refusal(self, name: str) -> str | None:
        if self.ruleset.tool(name) is None:
            return self.wording.unavailable(name)
        if name == ASK.name and not self.ruleset.asks_after_submitting and self.progress.opened[0].attempts:
            return self.wording.too_late_to_ask()
        if not self.balance.allows(name):
            if self.ruleset.ends_when_refused:
                self.stop("out_of_budget")
            return self.wording.unaffordable(name, self.ruleset.cost(name), self.ruleset.unit)
        return None

    def _grade(self, sql: tuple[str, ...]) -> Verdict:
        return self.ruleset.grader.grade(
            sql,
            self.task,
            self.progress.number,
            self._state.database,
            self.options.grading,
            test_time_limit=lambda: min(self.options.test_seconds, self.time_left()),
        )

    def _move_on(self) -> str | None:
        """After a submission: end the episode, or open the follow-up and return its request."""
        if self.progress.solved:
            self.stop("solved")
        elif self.progress.current.attempts[-1].verdict.cause == GUESSED:
            self.stop(GUESSED)
        elif self._enforcing and self.ruleset.ends_with_budget and self.balance.exhausted:
            self.stop("out_of_budget")
        elif self.progress.current.passed:
            self._state.open_phase_two(self.progress.carried_over)
            if self._state.url:
                self._state.publish()
            return self.progress.open_next()
        elif self._enforcing and self.progress.submissions_left == 0:
            self.stop("out_of_submissions")
        return None
