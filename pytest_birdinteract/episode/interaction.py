"""The agent's side of an episode."""

import json
import math
import weakref
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from numbers import Integral
from typing import Any

from pytest_birdinteract.core.chat import Message, ModelReply, ModelRequest
from pytest_birdinteract.core.codec import from_json, to_json
from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.errors import EpisodeOver, UsageError
from pytest_birdinteract.core.records import Chat, Usage, start_of_rows
from pytest_birdinteract.core.waiting import on_loop
from pytest_birdinteract.episode.shared import SharedEpisode
from pytest_birdinteract.episode.templates import fill_template
from pytest_birdinteract.episode.tools import DECLINE, SUBMIT, TOOLS, Tool, ToolResult, submitting
from pytest_birdinteract.grading.given_rows import rows_as_text

# The reasons that only an agent knows. The others are the harness's to give.
_AGENTS_STOP_REASONS = (
    *("agent_finished", "no_tool_call", "out_of_turns", "out_of_submissions"),
    *("reply_cut_off", "model_call_limit", "no_prediction"),
)


@dataclass(frozen=True)
class Submission:
    """The result of an answer. `follow_up` is the next request's exact text, if this opened one."""

    passed: bool
    message: str
    follow_up: str | None = None

    def __str__(self) -> str:
        return self.message


class Interaction:
    """What an agent plays through. It enforces the budget and holds no gold.

    Each tool returns the text that a model should see. A call that the rules do not allow returns a
    refusal and does not raise.
    """

    def __init__(self, episode: SharedEpisode) -> None:
        self.instance_id: str = episode.task.instance_id
        self.database: str = episode.task.database
        self.dialect: DialectName = episode.database.dialect
        self.mode: str = episode.ruleset.name
        self._today = episode.options.today
        # Weak, so that a framework that logs or copies its inputs cannot walk from here to the gold.
        self._episode = weakref.ref(episode)
        self._over: type[BaseException] = EpisodeOver

    def __repr__(self) -> str:
        return f"<Interaction {self.instance_id}>"

    @property
    def request(self) -> str:
        """The current phase's request."""
        return episode_of(self).progress.current.request

    @property
    def phase(self) -> int:
        """The number of the open phase, counted from 1."""
        return episode_of(self).progress.number

    @property
    def today(self) -> date | None:
        """The date to which the set's `clock` or `--birdi-clock` pins the database, if either does."""
        return self._today

    @property
    def done(self) -> bool:
        """Whether the episode is decided."""
        episode = self._episode()
        return episode is None or episode.done

    @property
    def budget_left(self) -> float:
        """Coins in a-Interact, questions in c-Interact."""
        return episode_of(self).balance.left

    @property
    def submissions_left(self) -> int | None:
        """The tries that are left at this phase, or None where only the budget limits them."""
        return episode_of(self).progress.submissions_left

    @property
    def grafted(self) -> bool:
        """Whether the questions were asked in another run, which `--birdi-graft` names."""
        return episode_of(self).options.grafted is not None

    @property
    def clarifications(self) -> list[tuple[str, str]]:
        """With `--birdi-graft`, the questions and answers that the other run had about this phase."""
        return episode_of(self).clarifications

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The tools of this mode, as OpenAI function-calling specs."""
        ruleset = episode_of(self).ruleset
        return ruleset.specs(ruleset.tools)

    @property
    def model_tools(self) -> list[dict[str, Any]]:
        """`tools`, without those that read documentation which `instructions` already holds."""
        ruleset = episode_of(self).ruleset
        return ruleset.specs(ruleset.model_tools)

    @property
    def instructions(self) -> str:
        """The system prompt of the built-in agents."""
        episode = episode_of(self)
        text, notes = self.prompt(episode.ruleset.instructions), []
        if self.today and episode.options.tells_today:
            notes.append(episode.wording.today(self.today))
        if DECLINE in episode.ruleset.tools:
            notes.append(episode.wording.may_decline())
        return "\n\n".join([text.rstrip(), *notes]) + "\n" if notes else text

    @property
    def database_url(self) -> str:
        """A URL with which to read the database as the current phase finds it, outside the budget.

        Reports say that a run used it. When a follow-up changes the data, connect again.
        """
        return episode_of(self).database_url()

    def add_usage(
        self,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cost_usd: float | None = None,
        *,
        calls: int = 1,
        cached_input_tokens: int = 0,
    ) -> None:
        """Count calls that the agent made with its own client. With no `cost_usd`, the cost is unknown."""
        counts = (calls, input_tokens, output_tokens, cached_input_tokens)
        if not all(isinstance(count, Integral) and int(count) >= 0 for count in counts):
            raise ValueError("add_usage takes tokens and calls as whole numbers of at least 0.")
        cost = None if cost_usd is None else float(cost_usd)
        if cost is not None and not 0 <= cost < math.inf:
            raise ValueError("add_usage takes cost_usd as dollars, at least 0, or None if it is not known.")
        episode_of(self).add_usage(replace(Usage(*map(int, counts)), cost_usd=cost))

    def prompt(self, name: str, /, **values: object) -> str:
        """One of the run's `agent_*` templates, filled in for this episode and with `values`."""
        return fill_template(episode_of(self), name, values)

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Play a model's tool call as it came: `arguments` may be JSON text, and need not be valid."""
        try:
            parsed = (
                json.loads(arguments.strip() or "{}", strict=False)
                if isinstance(arguments, str)
                else arguments
            )
        except (ValueError, RecursionError):
            return self.reject(f"The arguments of {name[:80]} are not valid JSON.")
        return episode_of(self).call(name, parsed if isinstance(parsed, Mapping) else {}).text

    def reject(self, problem: str, *, charged: bool = False) -> str:
        """Record an action that cannot be read, and return what to tell the model.

        With `charged`, it costs what the mode charges for that.
        """
        return episode_of(self).reject(str(problem), charged=charged).text

    def record_prompt(self, text: str) -> None:
        """Put what the agent told its model in the transcript."""
        episode_of(self).note("prompt", str(text))

    def record_chat(self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] = ()) -> None:
        """Keep the agent's conversation with its model, for `birdi export --format chat`."""
        chat = from_json(to_json(Chat(list(messages), list(tools))), Chat)
        episode_of(self).chat = chat

    def stop(self, reason: str = "agent_finished") -> None:
        """End the episode as it stands, unless it has already ended. Reports give the reason.

        The other reasons are `no_tool_call`, `out_of_turns`, `out_of_submissions`, `reply_cut_off`,
        `model_call_limit` and `no_prediction`.
        """
        if reason not in _AGENTS_STOP_REASONS:
            raise ValueError(f"An agent stops for one of these reasons: {', '.join(_AGENTS_STOP_REASONS)}.")
        episode_of(self).stop(reason)

    def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[Mapping[str, Any]] = (),
        *,
        in_sequence: bool = False,
        arguments: Mapping[str, Any] | None = None,
    ) -> ModelReply:
        """Call `--birdi-model`, under the run's retries, limits, cache and cost accounts.

        `in_sequence` promises that the agent makes its calls one after another. A resumed episode can then
        replay them by position, even if a query's output has changed since. `arguments`, such as
        `max_tokens` or `stop`, go to litellm unless `--birdi-model-arg` sets them.
        """
        request = ModelRequest(
            "agent", list(messages), list(tools), in_sequence=in_sequence, arguments=dict(arguments or {})
        )
        # Messages that are not JSON raise here, as the agent's own fault and not the harness's.
        return episode_of(self).complete(from_json(to_json(request), ModelRequest))

    async def acall(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """`call`, without blocking the event loop."""
        return await on_loop(self.call, name, arguments)

    async def acomplete(
        self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] = ()
    ) -> ModelReply:
        """`complete`, without blocking the event loop. Several may be awaited at once."""
        return await on_loop(self.complete, messages, tools)

    async def asubmit_rows(self, rows: object) -> Submission:
        """`submit_rows`, without blocking the event loop."""
        return await on_loop(self.submit_rows, rows)

    def execute_sql(self, sql: str) -> str:
        """Run a SELECT, WITH or EXPLAIN query and see its first rows. The database does not change.

        Args:
            sql: The query.
        """
        return self._use("execute_sql", sql=sql).text

    def get_schema(self) -> str:
        """Read the database's schema."""
        return self._use("get_schema").text

    def get_all_column_meanings(self) -> str:
        """Read the meaning of every column."""
        return self._use("get_all_column_meanings").text

    def get_column_meaning(self, table_name: str, column_name: str) -> str:
        """Read the meaning of one column.

        Args:
            table_name: The table.
            column_name: The column.
        """
        return self._use("get_column_meaning", table_name=table_name, column_name=column_name).text

    def get_all_external_knowledge_names(self) -> str:
        """List the names in the knowledge base."""
        return self._use("get_all_external_knowledge_names").text

    def get_knowledge_definition(self, knowledge_name: str) -> str:
        """Read one entry of the knowledge base.

        Args:
            knowledge_name: The entry's exact name.
        """
        return self._use("get_knowledge_definition", knowledge_name=knowledge_name).text

    def get_all_knowledge_definitions(self) -> str:
        """Read the whole knowledge base."""
        return self._use("get_all_knowledge_definitions").text

    def ask_user(self, question: str) -> str:
        """Ask the user one question about what the request means.

        Args:
            question: The question, in plain words.
        """
        return self._use("ask_user", question=question).text

    def submit_sql(self, sql: str | list[str] | tuple[str, ...]) -> Submission:
        """Submit SQL as the answer to the current request.

        Args:
            sql: The complete SQL.
        """
        result = self._use("submit_sql", sql=sql)
        return Submission(result.succeeded, result.text, result.follow_up)

    def submit_rows(self, rows: object) -> Submission:
        """Answer a Query with its result, which is graded and charged as SQL that returned it would be.

        It takes a list of tuples, lists or dicts, a data frame or an array, or one value. A list of single
        values is one column, and a tuple of them is one row. NaN counts as NULL. It is no tool for a model.
        """
        if not episode_of(self).ruleset.takes_rows:
            raise UsageError(
                "The official protocols take only SQL. For submit_rows, use the native protocol."
            )
        text = rows_as_text(rows, DIALECTS[self.dialect])
        return self._answer_with(submitting(text), rows=start_of_rows(text))

    def decline(self, reason: str) -> Submission:
        """Tell the user that the database cannot answer the current request. If it can, the task fails.

        Args:
            reason: Why the request cannot be answered, in plain words.
        """
        return self._answer_with(DECLINE, reason=reason)

    def _answer_with(self, tool: Tool, **arguments: Any) -> Submission:
        if problem := tool.problem_with(arguments):
            raise TypeError(problem)
        result = episode_of(self).call(SUBMIT.name, arguments, instead=tool)
        return Submission(result.succeeded, result.text, result.follow_up)

    def _use(self, name: str, **arguments: Any) -> ToolResult:
        if problem := TOOLS[name].problem_with(arguments):
            raise TypeError(problem)
        return episode_of(self).call(name, arguments)

    def _behind(self) -> SharedEpisode:
        episode = self._episode()
        if episode is None:
            raise self._over("The episode is over.")
        return episode


Agent = Callable[[Interaction], Awaitable[object] | object]


def hand_to_caller(interaction: Interaction) -> None:
    """Say that the agent has returned. Whoever still holds its interaction gets only ordinary exceptions."""
    interaction._over = UsageError


def episode_of(interaction: Interaction) -> SharedEpisode:
    """The episode behind an interaction, gold included. It is for the harness, and never for an agent."""
    return interaction._behind()
