"""What a tool is, the benchmark's nine tools, and `decline`. What each costs is up to the ruleset."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.engines.interface import SqlResult, TaskDatabase
from pytest_birdinteract.engines.running import too_long
from pytest_birdinteract.episode.documentation import Documentation
from pytest_birdinteract.episode.state import TaskState
from pytest_birdinteract.episode.wording import Wording

_COMMENTS = r"(?>\s+|--[^\n]*|/\*.*?\*/)*+"
_FIRST_WORD = re.compile(rf"{_COMMENTS}(\w*)", re.DOTALL)
# A PRAGMA with a value sets it, except for those whose value names what to describe.
_READING_PRAGMA = re.compile(
    rf"""{_COMMENTS}pragma\s+(\w+\.)?
    ((table_x?info|table_list|index_x?info|index_list|foreign_key_(list|check)|(integrity|quick)_check)\b
     |\w+\s*;?{_COMMENTS}$)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)

Grade = Callable[[tuple[str, ...]], Verdict]


@dataclass(frozen=True)
class ToolResult:
    """What one call gives back. Only its text, and what a pass sets, is for the agent.

    `plain` is the result itself, and `footer` says how much of the budget is left. `paid` and `follow_up`
    are set by a submission that passes. `message` is what the database service answers, if not `plain`.
    `also_charged` names a further cost of the ruleset's, which only the result could decide.
    """

    plain: str
    succeeded: bool = True
    footer: str = ""
    refused: bool = False
    leaks: tuple[str, ...] = ()
    action: str | None = None
    terms: tuple[str, ...] = ()
    paid: float = 0.0
    follow_up: str | None = None
    message: str | None = None
    also_charged: str | None = None

    @property
    def text(self) -> str:
        """What a model sees."""
        return self.plain + self.footer


class ToolContext(Protocol):
    """The part of an episode that a tool's code may use."""

    @property
    def documentation(self) -> Documentation: ...

    @property
    def wording(self) -> Wording: ...

    @property
    def task_database(self) -> TaskDatabase: ...

    @property
    def state(self) -> TaskState: ...

    def ask(self, text: str) -> ToolResult: ...

    def submit(self, sql: str | Sequence[str], grade: Grade | None = None) -> ToolResult: ...

    def decline(self, reason: str) -> ToolResult: ...

    def submit_rows(self, rows: str) -> ToolResult: ...


@dataclass(frozen=True)
class Tool:
    """Something that an agent can call. `run` is its code, and takes a `ToolContext` and the arguments.

    `arguments` has each argument's description. They are text, or with `takes_lists` also lists of text.
    `own` marks a tool of the user's own.
    """

    name: str
    description: str
    run: Callable[..., ToolResult]
    arguments: Mapping[str, str] = field(default_factory=dict)
    takes_lists: bool = False
    own: bool = False

    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        properties = {name: {"type": "string", "description": text} for name, text in self.arguments.items()}
        return {"type": "object", "properties": properties, "required": list(properties)}

    def known(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that it takes, out of some that have no problem."""
        return {name: arguments[name] for name in self.arguments}

    def problem_with(self, arguments: Mapping[str, Any]) -> str | None:
        """Why the arguments cannot be used. Extra ones are harmless."""
        for name in self.arguments:
            value = arguments.get(name)
            parts = value if self.takes_lists and isinstance(value, list | tuple) else [value]
            if not all(isinstance(part, str) for part in parts):
                return f"{self.name} needs the argument {name}, as text."
        return None


def submitting(rows: str) -> Tool:
    """What `submit_rows` calls in place of `submit_sql`. Its argument is only for the transcript."""
    return Tool("submit_rows", "", lambda context, **_: context.submit_rows(rows), {"rows": ""})


def explore(database: TaskDatabase, sql: str) -> SqlResult:
    """Run SQL so that it leaves no trace."""
    if (result := too_long([sql]) or database.read([sql], to_show=True)) is not None:
        return result
    with database.fresh_copy() as session:
        return session.run([sql])


def may_be_explored(database: TaskDatabase, sql: str) -> bool:
    """Whether it starts like a query, as the benchmark requires. It may still write: `explore` is safe."""
    dialect, first = DIALECTS[database.dialect], _FIRST_WORD.match(sql)
    if first and first[1].lower() in ("select", "with", "explain", *dialect.own_query_words):
        return True
    return bool(dialect.has_pragmas and _READING_PRAGMA.match(sql))


def _execute_sql(context: ToolContext, sql: str) -> ToolResult:
    database = context.task_database
    if not may_be_explored(database, sql):
        pragmas = DIALECTS[database.dialect].has_pragmas
        return ToolResult(context.wording.not_a_query(pragmas=pragmas), succeeded=False)
    result = explore(database, sql)
    text = database.without_generated_names(context.wording.query_result(result))
    return ToolResult(text, succeeded=result.error is None)


def _get_column_meaning(context: ToolContext, table_name: str, column_name: str) -> ToolResult:
    try:
        return _found(context, context.documentation.column_meaning(table_name, column_name))
    except KeyError:
        return ToolResult(context.wording.no_column_meaning())


def _get_knowledge_definition(context: ToolContext, knowledge_name: str) -> ToolResult:
    try:
        return _found(context, context.documentation.knowledge_entry(knowledge_name))
    except KeyError:
        return ToolResult(context.wording.no_knowledge())


def _found(context: ToolContext, value: Any) -> ToolResult:
    return ToolResult(context.wording.documentation(value))


EXECUTE = Tool(
    "execute_sql",
    "Run a SELECT, WITH or EXPLAIN query and see its first rows. The database does not change.",
    _execute_sql,
    {"sql": "The query."},
)
ASK = Tool(
    "ask_user",
    "Ask the user one question about what the request means.",
    lambda context, question: context.ask(question),
    {"question": "The question, in plain words."},
)
SUBMIT = Tool(
    "submit_sql",
    "Submit SQL as the answer to the current request.",
    lambda context, sql: context.submit(sql),
    {"sql": "The complete SQL."},
    takes_lists=True,
)
DECLINE = Tool(
    "decline",
    "Tell the user that the database cannot answer the current request. If it can, the task fails.",
    lambda context, reason: context.decline(reason),
    {"reason": "Why the request cannot be answered, in plain words."},
)
"""It is no tool of the benchmark's, and only a set with a refusal offers it."""
DOCUMENTATION_TOOLS = (
    Tool(
        "get_schema",
        "Read the database's schema.",
        lambda context: _found(context, context.documentation.schema),
    ),
    Tool(
        "get_all_column_meanings",
        "Read the meaning of every column.",
        lambda context: _found(context, context.documentation.column_meanings()),
    ),
    Tool(
        "get_column_meaning",
        "Read the meaning of one column.",
        _get_column_meaning,
        {"table_name": "The table.", "column_name": "The column."},
    ),
    Tool(
        "get_all_external_knowledge_names",
        "List the names in the knowledge base.",
        lambda context: _found(context, context.documentation.knowledge_names()),
    ),
    Tool(
        "get_knowledge_definition",
        "Read one entry of the knowledge base.",
        _get_knowledge_definition,
        {"knowledge_name": "The entry's exact name."},
    ),
    Tool(
        "get_all_knowledge_definitions",
        "Read the whole knowledge base.",
        lambda context: _found(context, context.documentation.knowledge_entries()),
    ),
)
TOOLS = {tool.name: tool for tool in (EXECUTE, *DOCUMENTATION_TOOLS, ASK, SUBMIT)}
