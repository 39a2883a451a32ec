"""The rules of one episode. Budgets, rewards and the secrecy of the gold hold here, whoever calls."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from pytest_birdinteract.core.chat import Complete, ModelReply
from pytest_birdinteract.core.records import (
    Attempt,
    Chat,
    Clarification,
    EpisodeRecord,
    Step,
    Verdict,
)
from pytest_birdinteract.core.task import Database, Task
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.engines.running import LONGEST_SQL
from pytest_birdinteract.episode.asking import Dialogue, QuestionTally
from pytest_birdinteract.episode.documentation import Documentation
from pytest_birdinteract.episode.progress import Progress
from pytest_birdinteract.episode.prompts.library import Prompts
from pytest_birdinteract.episode.ruleset import UNREADABLE, Ruleset
from pytest_birdinteract.episode.simulator.leaks import find_leaks
from pytest_birdinteract.episode.simulator.question import Question, Reply, User, ask_user
from pytest_birdinteract.episode.state import TaskState
from pytest_birdinteract.episode.stopping import Stoppable
from pytest_birdinteract.episode.tools import ASK, TOOLS, Grade, Tool, ToolResult
from pytest_birdinteract.episode.wording import Wording
from pytest_birdinteract.grading.gradings import GradingRules
from pytest_birdinteract.grading.rows.moving import EarlierResults, results_at_opening
from pytest_birdinteract.grading.without_sql import grade_decline, grade_rows

# Free and refused calls cost nothing, so only this keeps a looping agent's transcript small.
MOST_TOOL_CALLS = 1000
_NOT_AWAITED = "(The call was cancelled before its result came.)"


@dataclass(frozen=True)
class EpisodeOptions:
    """What a run's options decide about one episode, besides its ruleset.

    `grafted` is None unless the dialogue comes from another run. `today` is the databases' pinned date, and
    `tells_today` says that the instructions state it. `most_ambiguities` is the most of any task in the set.
    """

    patience: int
    grading: GradingRules
    test_seconds: float
    prompts: Prompts
    grafted: tuple[Clarification, ...] | None = None
    today: date | None = None
    tells_today: bool = False
    most_ambiguities: int = 0
    any_mention_counts: bool = False
    """The rule for `must_ask` of runs that began under 0.2."""
    echo_is_answered: bool = False
    """Whether the offline user answers an echo of the request, as in official protocols and under 0.2."""
    may_give_rows: bool = True
    """False for an agent that is known to answer only with SQL, which saves a live database a query."""


class Limits:
    """The limits that a ruleset states. A runner that applies them in another way subclasses this."""

    stops_late_callers = True
    """Whether an agent that goes on calling after the end is stopped."""

    def takes_calls(self, episode: "Episode") -> bool:
        return not episode.done

    def refusal(self, episode: "Episode", name: str) -> str | None:
        """Why the tool may not be called now, if it may not. Some refusals also end the episode."""
        ruleset, wording = episode.ruleset, episode.wording
        if ruleset.tool(name) is None:
            return wording.unavailable(name)
        if name == ASK.name and not ruleset.asks_after_submitting and episode.progress.opened[0].attempts:
            return wording.too_late_to_ask()
        if not episode.balance.allows(name):
            if ruleset.ends_when_refused:
                episode.stop("out_of_budget")
            return wording.unaffordable(name, ruleset.cost(name), ruleset.unit)
        return None

    def reason_to_stop(self, episode: "Episode") -> str | None:
        """The limit that the last submission reached, if any."""
        if episode.ruleset.ends_with_budget and episode.balance.exhausted:
            return "out_of_budget"
        if not episode.progress.current.passed and episode.progress.submissions_left == 0:
            return "out_of_submissions"
        return None


ENFORCED = Limits()


class Episode(Stoppable):
    """One play of one task, for one caller at a time. It is also the `ToolContext` of its tools.

    `SharedEpisode` adds what threads and event loops need.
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
    ) -> None:
        super().__init__(time_left)
        self.task = task
        self.database = database
        self.ruleset = ruleset if options.grafted is None else ruleset.without(ASK.name)
        self.options = options
        self.progress = Progress(task, ruleset)
        self.balance = ruleset.balance(ruleset, ruleset.budget_for(task, options.patience))
        self.documentation = Documentation(
            database, task.hidden_knowledge if ruleset.hides_knowledge else frozenset()
        )
        self.questions = QuestionTally(task, can_ask=self.ruleset.asks_user)
        self.steps: list[Step] = []
        self.warnings: list[str] = []
        self.dialogue = Dialogue(
            task, database, complete, options.any_mention_counts, options.echo_is_answered
        )
        self.state = state
        self.calls = 0
        self.chat: Chat | None = None
        self._user = user
        self._limits = ENFORCED
        self._at_opening = self._read_golds()
        self._started = time.monotonic()

    @property
    def wording(self) -> Wording:
        return self.ruleset.wording

    @property
    def task_database(self) -> TaskDatabase:
        return self.state.database

    @property
    def clarifications(self) -> list[tuple[str, str]]:
        """The grafted questions and answers about the open phase."""
        grafted = self.options.grafted or ()
        return [(each.question, each.answer) for each in grafted if each.phase == self.progress.number]

    def call(
        self, name: str, arguments: Mapping[str, Any], limits: Limits = ENFORCED, instead: Tool | None = None
    ) -> ToolResult:
        """Play one tool call. A `HarnessError` also ends the episode, whatever the caller does with it.

        `instead` does the work in place of the named tool, at that one's cost and under its limits.
        """
        self._limits = limits
        if self.calls >= MOST_TOOL_CALLS:
            self.stop("tool_call_limit")
        if self.time_left() <= 0:
            self._stop_at_deadline()
        if not limits.takes_calls(self):
            return self._refuse_late_call()
        self.calls += 1
        tool = instead or self.ruleset.tool(name) or TOOLS.get(name)
        if tool is None:
            return self.reject(self.wording.unknown_tool(name))
        if problem := tool.problem_with(arguments):
            return self.reject(problem)
        with self._faults_end_the_episode():
            return self._play(name, tool, tool.known(arguments))

    def reject(self, problem: str, *, charged: bool = False) -> ToolResult:
        """Answer an action that cannot be read."""
        cost = self.balance.charge(UNREADABLE) if charged and self.balance.allows(UNREADABLE) else 0.0
        result = ToolResult(problem, False, self.balance.footer(None), refused=True)
        self.note(UNREADABLE, result.text, cost=cost, refused=True, footer=result.footer)
        return result

    def ask(self, text: str) -> ToolResult:
        """The work of `ask_user`. Only a tool's code calls this, once the call is paid for."""
        question = self.dialogue.question(text)
        reply = self.reply_to(question)
        counted = question.phase == 1 or self.task.is_conversation
        terms = self.questions.add(question, reply) if counted else ()
        return ToolResult(
            reply.text, leaks=find_leaks(reply.text, question), action=reply.action, terms=terms
        )

    def reply_to(self, question: Question) -> Reply:
        """The simulated user's reply. This alone costs nothing, and is no step."""
        return ask_user(self._user, question, None)

    def submit(self, sql: str | Sequence[str], grade: Grade | None = None) -> ToolResult:
        """The work of `submit_sql`. `grade` stands in for the grader, where another process grades."""
        statements = (sql,) if isinstance(sql, str) else tuple(sql)
        self.dialogue.hear("\n".join(statements)[:LONGEST_SQL])
        return self._answer(Attempt(statements, self._guess() or (grade or self._grade)(statements)))

    def submit_rows(self, rows: str) -> ToolResult:
        """The work of `Interaction.submit_rows`, on the text that `rows_as_text` gives."""
        phase, grading = self.task.phases[self.progress.number - 1], self.options.grading
        if not (verdict := self._guess()):
            verdict = grade_rows(rows, phase, self.state.database, grading)
            verdict = self._at_opening.confirmed(verdict) if self._at_opening else verdict
        return self._answer(Attempt((), verdict, rows=rows))

    def decline(self, reason: str) -> ToolResult:
        """The work of `decline`. A wrong one ends the episode, or it would be a free test of each request."""
        self.dialogue.hear(reason)
        verdict = grade_decline(self.task.phases[self.progress.number - 1])
        return self._answer(Attempt((), (verdict.passed and self._guess()) or verdict, declined=reason))

    def _read_golds(self) -> EarlierResults | None:
        if not (self.ruleset.takes_rows and self.options.may_give_rows):
            return None
        phase = self.task.phases[self.progress.number - 1]
        return results_at_opening(phase, self.state.database, self.options.grading)

    def _guess(self) -> Verdict | None:
        return self.questions.guess(self.progress.number)

    def _answer(self, attempt: Attempt) -> ToolResult:
        verdict = attempt.verdict
        if self.time_left() <= 0:
            self._stop_at_deadline()
        if not self._limits.takes_calls(self):
            return ToolResult(self.wording.not_graded(), succeeded=False)
        phase = self.progress.number
        paid, follow_up = 0.0, None
        if not self.done:
            paid = self.progress.add(attempt)
            follow_up = self._move_on()
        text = self.wording.submitted(phase, verdict, round(paid, 6), follow_up)
        message = self.wording.verdict(phase, verdict, round(paid, 6), opens_follow_up=follow_up is not None)
        return ToolResult(text, verdict.passed, paid=paid, follow_up=follow_up, message=message)

    def note_reply(self, reply: ModelReply) -> None:
        """Add a reply of the agent's model to the transcript."""
        self.note("model", reply.content, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)

    def note(self, tool: str, result: str, footer: str = "", **details: Any) -> None:
        """Add a step that is no tool call to the transcript."""
        left = self.balance.left
        self.steps.append(
            Step(self.progress.number, tool, result=result, budget_left=left, footer=footer, **details)
        )

    def record(self, item_id: str) -> EpisodeRecord:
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
            asking=self.questions.record(self.progress.number),
            used_database_url=self.state.url is not None,
            warnings=(*self.state.warnings, *self.warnings, *unchecked, *dict.fromkeys(of_verdicts)),
            seconds=round(time.monotonic() - self._started, 6),
        )

    def _refuse_late_call(self) -> ToolResult:
        return ToolResult(self.wording.episode_over(), False, self.balance.footer(None), refused=True)

    def _play(self, name: str, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        phase, cost = self.progress.number, 0.0
        if refusal := self._limits.refusal(self, name):
            result = ToolResult(refusal, succeeded=False, refused=True)
        else:
            cost = self.balance.charge(name)
            try:
                result = tool.run(self, **arguments)
            except asyncio.CancelledError:
                self.note(tool.name, _NOT_AWAITED, args=arguments, cost=cost)
                raise
            if result.also_charged:
                cost += self.balance.charge(result.also_charged)
        result = replace(result, footer=self.balance.footer(name))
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

    def _grade(self, sql: tuple[str, ...]) -> Verdict:
        return self.ruleset.grader.verdict(
            sql,
            self.task,
            self.progress.number,
            self.state,
            self.options.grading,
            test_time_limit=lambda: min(self.options.test_seconds, self.time_left()),
        )

    def _move_on(self) -> str | None:
        """After a submission: end the episode, or open the next phase and return its request."""
        if self.progress.solved:
            self.stop("solved")
        elif (verdict := self.progress.current.attempts[-1].verdict).is_final:
            self.stop(str(verdict.cause))
        elif reason := self._limits.reason_to_stop(self):
            self.stop(reason)
        elif self.progress.current.passed:
            request = self.progress.open_next(self.state)
            self.dialogue.move_to(self.progress.number)
            self._at_opening = self._read_golds()
            if self.state.url:
                self.state.publish()
            return request
        return None
