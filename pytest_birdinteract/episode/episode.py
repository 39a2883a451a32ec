"""One episode. Budgets, rewards and the secrecy of the gold hold here, whoever calls."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pytest_birdinteract.episode.asking import ask
from pytest_birdinteract.episode.budget import Purse
from pytest_birdinteract.episode.documentation import Documentation
from pytest_birdinteract.episode.exploration import explore
from pytest_birdinteract.episode.progress import Progress
from pytest_birdinteract.episode.results import ToolResult, describe_failure, describe_pass
from pytest_birdinteract.episode.rules import Rules
from pytest_birdinteract.episode.states import TaskState
from pytest_birdinteract.episode.tools import ASK, EXECUTE, SUBMIT, TOOLS, UNREADABLE_ACTION, Tool
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.simulator.leaks import find_leaks
from pytest_birdinteract.simulator.question import Question, User
from pytest_birdinteract.values.chat import Complete, ModelReply, ModelRequest
from pytest_birdinteract.values.errors import (
    ContextOverflow,
    EpisodeOver,
    HarnessError,
    SimulatorError,
    as_harness_error,
)
from pytest_birdinteract.values.records import Attempt, EpisodeRecord, Step, Verdict
from pytest_birdinteract.values.task import Database, Task

# Free and refused calls cost nothing, so only this keeps a looping agent's transcript small.
MOST_TOOL_CALLS = 1000
# An agent may well make a few more calls before it looks at `done`.
_MOST_LATE_CALLS = 25
_SETTLING_SECONDS = 10


class Episode:
    """Tool calls may come from any thread, and take turns. The first reason to stop counts."""

    def __init__(
        self,
        task: Task,
        database: Database,
        state: TaskState,
        rules: Rules,
        *,
        user: User,
        complete: Complete,
        time_left: Callable[[], float],
    ) -> None:
        self.task = task
        self.database = database
        self.rules = rules
        self.time_left = time_left
        self.progress = Progress(task, rules.mode)
        self.purse = Purse(rules.mode, task.ambiguity_count, rules.patience)
        self.documentation = Documentation(
            database, frozenset() if rules.mode == "single" else task.hidden_knowledge
        )
        self.steps: list[Step] = []
        self.warnings: list[str] = []
        self.stop_reason: str | None = None
        self._state = state
        self._user = user
        self._complete = complete
        self._started = time.monotonic()
        self._turn = threading.Lock()
        self._stopping = threading.Lock()
        self._awaiting_user = False
        self._user_phase = 1
        self._calls = 0
        self._late_calls = 0
        self._error: str | None = None
        self._agent_traceback: str | None = None

    @property
    def done(self) -> bool:
        return self.stop_reason is not None

    @property
    def error(self) -> str | None:
        """The cause, if the episode ended as an ERROR."""
        return self._error

    def busy(self, seconds: float) -> bool:
        """Whether a call is still in flight after waiting that long for it."""
        if not self._turn.acquire(timeout=seconds):
            return True
        self._turn.release()
        return False

    def brief_user_on_follow_up(self) -> None:
        """For a user that is served apart from the database, and so sees no submission."""
        self._user_phase = len(self.task.phases)

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Play one tool call. A `HarnessError` also ends the episode, whatever the caller does with it."""
        with self._turn:
            if self._calls >= MOST_TOOL_CALLS:
                self.stop("tool_call_limit")
            if self.time_left() <= 0:
                self.stop("deadline")
            if not self._answering:
                return self._refuse_late_call()
            self._calls += 1
            tool = TOOLS.get(name)
            if tool is None:
                return self.reject(f"There is no tool named {name[:80]!r}.")
            if problem := tool.problem_with(arguments):
                return self.reject(problem)
            with self._faults_end_the_episode():
                return self._play(tool, {argument: arguments[argument] for argument in tool.arguments})

    def reject(self, problem: str, *, charged: bool = False) -> ToolResult:
        """Answer an action that cannot be read."""
        cost = 0.0
        if charged and self.purse.refusal(UNREADABLE_ACTION) is None:
            cost = self.purse.charge(UNREADABLE_ACTION)
        result = ToolResult(problem, False, self.purse.statement(None), refused=True)
        self.note(UNREADABLE_ACTION.name, result.text, cost=cost, refused=True)
        return result

    def complete(self, request: ModelRequest) -> ModelReply:
        """Make a model call for the agent."""
        if not self._answering:
            raise EpisodeOver
        with self._faults_end_the_episode():
            reply = self._complete(request)
        self.note("model", reply.content, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        return reply

    def note(self, tool: str, result: str, **details: Any) -> None:
        self.steps.append(
            Step(self.progress.number, tool, result=result, budget_left=self.purse.left, **details)
        )

    def stop(self, reason: str, *, error: str | None = None, agent_traceback: str | None = None) -> None:
        with self._stopping:
            if not self.done:
                self.stop_reason, self._error = reason, error
            self._agent_traceback = self._agent_traceback or agent_traceback

    def fail(self, fault: HarnessError) -> None:
        self.stop(fault.stop_reason, error=str(fault) or type(fault).__name__)

    def expire(self) -> None:
        """End the episode at its deadline, and wait for SQL in flight, which the deadline cuts short."""
        if self._awaiting_user:
            self.fail(SimulatorError("The simulated user had not answered by the episode's deadline."))
            return
        self.stop("deadline")
        self.busy(_SETTLING_SECONDS)

    def record(self, item_id: str) -> EpisodeRecord:
        failed = self._error is not None
        return EpisodeRecord(
            item_id,
            status="error" if failed else "passed" if self.progress.solved else "failed",
            stop_reason=self.stop_reason or "agent_finished",
            reward=0.0 if failed else self.progress.reward,
            error=self._error,
            agent_traceback=self._agent_traceback,
            phases=tuple(self.progress.opened),
            budget=self.purse.record(),
            steps=tuple(self.steps),
            warnings=(*self._state.warnings, *self.warnings),
            seconds=round(time.monotonic() - self._started, 6),
        )

    @property
    def _answering(self) -> bool:
        keeps_answering = not self.rules.enforced and self._calls < MOST_TOOL_CALLS
        return not self.done or (keeps_answering and self._error is None and self.time_left() > 0)

    def _refuse_late_call(self) -> ToolResult:
        self._late_calls += 1
        if self._late_calls > _MOST_LATE_CALLS and self.rules.enforced:
            raise EpisodeOver("The episode is over, and the agent went on calling its tools.")
        return ToolResult("Refused: the episode is over.", False, self.purse.statement(None), refused=True)

    @contextmanager
    def _faults_end_the_episode(self) -> Iterator[None]:
        # Even a bug of ours must not pass through the agent's code and come out as the agent's failure.
        try:
            yield
        except ContextOverflow:
            raise
        except Exception as error:
            fault = as_harness_error(error)
            self.fail(fault)
            raise fault from None

    def _play(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        phase, cost = self.progress.number, 0.0
        if self.rules.enforced and (refusal := self.rules.refusal(tool) or self.purse.refusal(tool)):
            result = ToolResult(refusal, succeeded=False, refused=True)
        else:
            cost = self.purse.charge(tool)
            result = self._run(tool, arguments)
        result = replace(result, statement=self.purse.statement(tool))
        self.steps.append(
            Step(
                phase, tool.name, arguments, result.text, cost, self.purse.left, result.refused, result.leaks
            )
        )
        return result

    def _run(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        if tool is SUBMIT:
            return self._submit(_statements(arguments["sql"]))
        if tool is ASK:
            return self._ask(arguments["question"])
        if tool is EXECUTE:
            exploration = explore(self._state.database, arguments["sql"])
            return ToolResult(exploration.text, exploration.succeeded)
        return ToolResult(getattr(self.documentation, tool.name)(**arguments))

    def _ask(self, text: str) -> ToolResult:
        earlier = (
            str(value) for s in self.steps if s.tool in (ASK.name, SUBMIT.name) for value in s.args.values()
        )
        words = "\n".join([*earlier, text])
        phase = max(self.progress.number, self._user_phase)
        question = Question(text, self.task, phase, self.database, self._complete, words)
        self._awaiting_user = True
        try:
            reply = ask(self._user, question)
        finally:
            self._awaiting_user = False
        return ToolResult(reply.text, leaks=find_leaks(reply.text, question))

    def _grade(self, sql: tuple[str, ...]) -> Verdict:
        return grade(
            sql,
            self.progress.phase,
            self._state.database,
            self.rules.grading,
            test_time_limit=lambda: min(self.rules.test_seconds, self.time_left()),
        )

    def _submit(self, sql: tuple[str, ...]) -> ToolResult:
        verdict = self._grade(sql)
        if self.time_left() <= 0:
            self.stop("deadline")
        if not self._answering:
            return ToolResult("The episode ended before this submission was graded.", succeeded=False)
        phase = self.progress.number
        paid, follow_up = 0.0, None
        if not self.done:
            paid = self.progress.add(Attempt(sql, verdict))
            follow_up = self._move_on()
        if verdict.passed:
            return ToolResult(describe_pass(phase, paid, follow_up), paid=paid, follow_up=follow_up)
        return ToolResult(describe_failure(verdict), succeeded=False)

    def _move_on(self) -> str | None:
        """After a submission: end the episode, or open the follow-up and return its request."""
        if self.progress.solved:
            self.stop("solved")
        elif self.rules.enforced and self.purse.out_of_coins:
            self.stop("out_of_budget")
        elif self.progress.current.passed:
            self._state.open_phase_two(self.progress.accepted_sql)
            return self.progress.open_next()
        elif len(self.progress.current.attempts) == self.rules.submissions_per_phase:
            self.stop("out_of_submissions")
        return None


def _statements(sql: str | list[str] | tuple[str, ...]) -> tuple[str, ...]:
    return (sql,) if isinstance(sql, str) else tuple(sql)
