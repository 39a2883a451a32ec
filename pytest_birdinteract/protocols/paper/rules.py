"""The rules of the paper's runners, as changes to our own modes."""

from dataclasses import dataclass, field, replace

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import Mode
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.episode.modes import find_ruleset
from pytest_birdinteract.episode.rewards import as_if_followed_up
from pytest_birdinteract.episode.ruleset import UNREADABLE, Balance, Ruleset
from pytest_birdinteract.episode.state import TaskState
from pytest_birdinteract.episode.tools import EXECUTE, SUBMIT, ToolContext, ToolResult, explore
from pytest_birdinteract.episode.wording import Wording
from pytest_birdinteract.grading.fetching import officially_fetched
from pytest_birdinteract.protocols.paper.graders import (
    ConversationGrader,
    MiniConversationGrader,
    ReactGrader,
)
from pytest_birdinteract.protocols.paper.instructions import AGENT_INSTRUCTIONS, conversation_instructions
from pytest_birdinteract.protocols.paper.sql import as_the_runners_use

_INSTRUCTIONS = "agent_paper"
_ANY_SQL = "Run any SQL on a copy of the database and see its first rows. The copy is thrown away."


def paper_rules(mode: Mode, dialect: DialectName) -> Ruleset:
    """Mini pays a task's one phase in full. The paper's runners pay it as a first phase."""
    native, mini = find_ruleset(mode), dialect == "sqlite"
    rules = native if mini else replace(native, rewards=as_if_followed_up(native.reward))
    if mode == "a":
        execute = replace(EXECUTE, description=_ANY_SQL, run=_AnySql())
        tools = tuple(execute if tool is EXECUTE else tool for tool in rules.tools)
        rules = replace(rules, instructions=_INSTRUCTIONS, templates={_INSTRUCTIONS: AGENT_INSTRUCTIONS})
        return replace(rules, tools=tools, balance=Overdraft, ends_when_refused=True, grader=ReactGrader())
    rules = replace(rules, grader=MiniConversationGrader() if mini else ConversationGrader())
    if mode == "single":
        return rules
    submissions = 1 if mini else 2
    return replace(
        rules,
        # The last of the turns is for the SQL.
        budget=lambda ambiguities, patience: max(ambiguities + patience - 1, 0),
        asks_after_submitting=False,
        submissions=submissions,
        instructions=_INSTRUCTIONS,
        templates={_INSTRUCTIONS: conversation_instructions(submissions)},
        wording=_WithoutErrors(),
    )


class _WithoutErrors(Wording):
    """c-Interact's wording, which says that SQL did not run but not why."""

    def failed(self, verdict: Verdict) -> str:
        return super().failed(
            verdict if verdict.sql_error is None else replace(verdict, sql_error="it failed.")
        )


class Overdraft(Balance):
    """a-Interact's budget. Any action may overdraw it, and once it is `spent` only a submission may follow.

    `coins` is a float, as in the runner, because its rounding decides when five costs of 0.2 leave nothing.
    """

    def reset(self, total: float) -> None:
        super().reset(total)
        self.coins = float(total)
        self.spent = False

    @property
    def exhausted(self) -> bool:
        return self.spent

    def allows(self, name: str) -> bool:
        return name == SUBMIT.name or not self.spent

    def charge(self, name: str) -> float:
        cost = super().charge(name)
        self.coins -= cost
        self.spent = self.spent or self.coins <= 0
        return cost

    def charge_for_silence(self) -> float:
        """A blank action is charged for, but the runner does not then look at what is left."""
        cost = super().charge(UNREADABLE)
        self.coins -= cost
        return cost


@dataclass(frozen=True)
class Explored(ToolResult):
    """The result of `execute_sql`, with the rows for the runner's own way of showing them."""

    raw: SqlResult = field(default=SqlResult(), repr=False)


class _AnySql:
    """One episode's `execute_sql`. The runner explores the state that phase 1 started from, in any phase."""

    def __init__(self) -> None:
        self._first: TaskState | None = None

    def __call__(self, context: ToolContext, sql: str) -> ToolResult:
        if context.state.changed and self._first is None:
            self._first = context.state.another_at(())
        database = as_the_runners_use((self._first or context.state).database)
        result = officially_fetched(explore(database, sql), database.dialect)
        text = database.without_generated_names(context.wording.query_result(result))
        return Explored(text, succeeded=result.error is None, raw=result)
