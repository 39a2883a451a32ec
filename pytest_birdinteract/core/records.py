"""The record of an episode. `formats/episode.py` says how it is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

from pytest_birdinteract.core.settings import Role
from pytest_birdinteract.core.task import Category

Status = Literal["passed", "failed", "error"]

NoteKind = Literal["model", "prompt", "invalid", "output"]
"""The steps that are no tool call: a model's reply, a message to the model, a reply with no usable call, and
what an outside program printed."""
NOTE_KINDS = get_args(NoteKind)

GUESSED = "did_not_ask"
"""The cause and the stop reason when SQL is submitted before a question that the task requires."""

LUCKY = "differs_on_recheck"
"""The cause when robust grading fails SQL that strict grading passes."""

WRONG_REFUSAL = "wrong_refusal"
"""The cause and the stop reason when the agent declines a request that has an answer."""
MISSED_REFUSAL = "missed_refusal"
"""The cause when the agent answers a request that it should decline. It can be the stop reason too."""

_ROWS_SHOWN = 1000

STOP_REASONS = {
    "solved": "every phase passed",
    "out_of_submissions": "the phase's submissions were used up",
    "out_of_turns": "the two turns of the phase were used up",
    "out_of_budget": "the coins were used up",
    "agent_finished": "the agent stopped before the task was solved",
    "no_tool_call": "the model replied without calling a tool",
    "model_call_limit": "the agent reached its limit of model calls",
    "tool_call_limit": "the agent made a thousand tool calls",
    "context_overflow": "the conversation outgrew the model's context window",
    "reply_cut_off": "the model's reply was cut off at the token limit",
    GUESSED: "the agent guessed where the task requires a question",
    WRONG_REFUSAL: "the agent declined a request that has an answer",
    MISSED_REFUSAL: "the agent answered a request that it should have declined",
    "no_prediction": "the predictions file has no SQL for the phase",
    "no_gold": "the task is broken for the oracle: the phase's gold SQL is blank",
    "deadline": "the episode ran past its deadline",
    "agent_exception": "the agent raised an exception",
    "abandoned": "the client left the episode",
    "regraded": "a verdict changed in regrading, and no recorded submission is left",
    "rated": "the judge rated the reply",
    "agent_outage": "the agent reported an outage of its own",
    "provider_error": "a model call failed",
    "simulator_error": "the simulated user failed",
    "database_error": "the database failed",
    "worker_crash": "the worker crashed",
    "run_stopped": "the run was stopped",
    "harness_error": "the harness failed",
}


@dataclass(frozen=True)
class Usage:
    """Model calls, added up. `cost_usd` is None once any paid call has no known price.

    `cached_calls` came from `--birdi-cache` and cost nothing. `cached_input_tokens` is the part of
    `input_tokens` that the provider read from its prompt cache.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cached_calls: int = 0
    cut_off_replies: int = 0
    cost_usd: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        cost = None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.cached_calls + other.cached_calls,
            self.cut_off_replies + other.cut_off_replies,
            cost,
        )


@dataclass(frozen=True)
class Disagreement:
    """A note that the other grading decides the opposite way. `rule` is a name, and `reason` a sentence."""

    rule: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    """The grade of one submission.

    Only `passed`, `sql_error` and `timed_out` may reach the agent; the last two describe the submission
    as written. `cause` (a short name, None for a pass) and `explanation` are for the user, and hold no
    gold. `gold_detail` may hold gold SQL, expected rows or a test's words, so it is stored in `private/`.
    `task_at_fault` marks a failure caused by a broken gold or test. `warning` says why the same SQL
    could get another verdict next time.
    """

    passed: bool
    cause: str | None = None
    explanation: str = ""
    sql_error: str | None = None
    timed_out: bool = False
    task_at_fault: bool = False
    disagreement: Disagreement | None = None
    gold_detail: str | None = field(default=None, repr=False)
    warning: str | None = None

    @property
    def is_final(self) -> bool:
        """Whether this failure ends the episode.

        To answer or to decline is a choice of two, so a second try at it could not fail. SQL that does not
        run gives the user no answer, and its error is the same in any phase.
        """
        ran = self.sql_error is None and not self.timed_out
        return self.cause in (GUESSED, WRONG_REFUSAL) or (self.cause == MISSED_REFUSAL and ran)


@dataclass(frozen=True)
class Attempt:
    """One submission and its verdict.

    An answer that is no SQL has one of two things instead: `declined`, the agent's reason for declining, or
    `rows`, those of `submit_rows` as JSON text.
    """

    sql: tuple[str, ...]
    verdict: Verdict
    declined: str | None = None
    rows: str | None = field(default=None, repr=False)

    @property
    def tool(self) -> str:
        """The name of its step in the transcript."""
        return "decline" if self.declined is not None else "submit_rows" if self.rows else "submit_sql"

    @property
    def text(self) -> str:
        """The answer, for a reader: the SQL, the reason, or the start of the rows."""
        return start_of_rows(self.rows) if self.rows else self.declined or "\n".join(self.sql)


def start_of_rows(rows: str) -> str:
    return rows if len(rows) <= _ROWS_SHOWN else f"{rows[:_ROWS_SHOWN]}..."


@dataclass(frozen=True)
class PhaseRecord:
    """A phase that opened: its request, its submissions and what it paid."""

    request: str
    category: Category
    attempts: tuple[Attempt, ...] = ()
    reward: float = 0.0

    @property
    def passed(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].verdict.passed


@dataclass(frozen=True)
class Step:
    """One line of the transcript.

    `tool` is a tool's name, or `model` (a model's reply, with its words in `result` and its tokens),
    `prompt` (what a built-in agent told its model, in `result`), `invalid` (an unreadable action) or
    `output` (what an outside program printed). `refused` marks a call that the rules did not let run.
    `leaks` names what the leak check found in a simulator's reply. `phase` counts from 1.
    `result` is what the agent was shown, and `footer` the end of it that states the budget.
    A question has the `action` of its reply, where the simulator gives one, and the task's `terms` that it
    was matched to.
    """

    phase: int
    tool: str
    args: Mapping[str, Any] = field(default_factory=dict)
    result: str = ""
    cost: float = 0.0
    budget_left: float = 0.0
    refused: bool = False
    leaks: tuple[str, ...] = ()
    input_tokens: int = 0
    output_tokens: int = 0
    footer: str = ""
    action: str | None = None
    terms: tuple[str, ...] = ()

    @property
    def kind(self) -> NoteKind | Literal["call"]:
        """`call` for a tool call, and else `model`, `prompt`, `invalid` or `output`, as in `tool`."""
        return cast(NoteKind, self.tool) if self.tool in NOTE_KINDS else "call"

    @property
    def plain(self) -> str:
        """The result without its footer."""
        return self.result.removesuffix(self.footer)


@dataclass(frozen=True)
class Clarification:
    """A question and its answer, from the run that `--birdi-graft` names."""

    phase: int
    question: str
    answer: str


@dataclass(frozen=True)
class AskedTerm:
    """A critical or knowledge ambiguity, and whether a question was matched to it. None is unknown."""

    term: str
    type: str
    asked: bool | None
    phase: int = 1


@dataclass(frozen=True)
class Asking:
    """What the agent asked, with its questions counted by what the simulator made of them.

    It covers the phases that opened, but not the one plain follow-up of a task that is no conversation.
    `can_ask` is false where no question could reach the episode, as in the single-turn mode.
    """

    ambiguities: tuple[AskedTerm, ...] = ()
    can_ask: bool = True
    useful: int = 0
    repeated: int = 0
    refused: int = 0
    unknown: int = 0


@dataclass(frozen=True)
class Budget:
    """An episode's budget: questions in c-Interact, coins in a-Interact."""

    total: float = 0
    left: float = 0


@dataclass(frozen=True)
class GuardResult:
    """A guard question's result. `action` is the classifier's choice, for simulators that have one.

    After an ERROR `rating` is empty, and so is `reply` if there was none.
    """

    question: str
    reply: str
    rating: str
    reasoning: str = ""
    action: Literal["labeled", "unlabeled", "unanswerable"] | None = None
    leaks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Chat:
    """An agent's whole conversation with its model, and the tools that it offered, in the OpenAI shape."""

    messages: Sequence[Mapping[str, Any]]
    tools: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True)
class EpisodeRecord:
    """One played item.

    `phases` lists those that opened. `error` is the cause of an ERROR, and `agent_traceback` that of an
    agent's own exception. An errored episode has reward 0, whatever it had earned.
    `heard` are withheld replies that the agent got from another run, so only `private/` has them.
    `asking` is None for a guard question, an episode that never opened, and the oldest runs.
    `gold_detail` has the gold of a failed phase whose verdicts have none, and is stored in `private/`.
    """

    item_id: str
    status: Status
    stop_reason: str
    reward: float = 0.0
    error: str | None = None
    agent_traceback: str | None = None
    phases: tuple[PhaseRecord, ...] = ()
    budget: Budget = Budget()
    steps: tuple[Step, ...] = field(default=(), repr=False)
    usage: Mapping[Role, Usage] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    guard: GuardResult | None = None
    used_database_url: bool = False
    asking: Asking | None = None
    chat: Chat | None = field(default=None, repr=False)
    heard: tuple[str, ...] = field(default=(), repr=False)
    gold_detail: str | None = field(default=None, repr=False)

    @property
    def accepted_error(self) -> bool:
        """Whether it is an ERROR that `--birdi-accept-errors` scored 0."""
        return self.status == "failed" and self.error is not None
