"""The `execute_sql` tool. What it accepts is a rule of the game; a copy is what protects the state."""

import re
from dataclasses import dataclass
from itertools import islice

from pytest_birdinteract.databases.interface import SqlResult, TaskDatabase

_MOST_ROWS = 100
_MOST_CELL_CHARACTERS = 100
_MOST_WORDS = 500

_COMMENTS = r"(?>\s+|--[^\n]*|/\*.*?\*/)*+"
_QUERY = re.compile(rf"{_COMMENTS}(select|with|explain)\b", re.IGNORECASE | re.DOTALL)
# A PRAGMA with a value sets it, except for those whose value names what to describe.
_READING_PRAGMA = re.compile(
    rf"""{_COMMENTS}pragma\s+(\w+\.)?
    ((table_x?info|table_list|index_x?info|index_list|foreign_key_(list|check)|(integrity|quick)_check)\b
     |\w+\s*;?{_COMMENTS}$)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class Exploration:
    text: str
    succeeded: bool


def explore(database: TaskDatabase, sql: str) -> Exploration:
    on_sqlite = database.dialect == "sqlite"
    if not (_QUERY.match(sql) or (on_sqlite and _READING_PRAGMA.match(sql))):
        allowed = "SELECT, WITH, EXPLAIN or a read-only PRAGMA" if on_sqlite else "SELECT, WITH or EXPLAIN"
        return Exploration(f"Refused: execute_sql runs only {allowed}.", succeeded=False)
    outcome = database.read([sql])
    if outcome is None:
        with database.fresh_copy() as session:
            outcome = session.run([sql])
    if outcome.error is not None:
        return Exploration(f"Error: {outcome.error.strip()}", succeeded=False)
    return Exploration(_table(outcome), succeeded=True)


def _table(outcome: SqlResult) -> str:
    if outcome.rows is None:
        return "The statement ran, and returns no result."
    lines = [outcome.columns, *outcome.rows[:_MOST_ROWS]]
    text = "\n".join(" | ".join(map(_cell, line)) for line in lines)
    words = list(islice(re.finditer(r"\S+", text), _MOST_WORDS + 1))
    if len(words) > _MOST_WORDS:
        return text[: words[_MOST_WORDS - 1].end()] + "\n(truncated)"
    if len(outcome.rows) > _MOST_ROWS:
        return text + "\n(truncated)"
    return text if outcome.rows else text + "\n(no rows)"


def _cell(value: object) -> str:
    # A memoryview prints as its address, which would differ in every run.
    shown = bytes(value[:_MOST_CELL_CHARACTERS]) if isinstance(value, memoryview) else value
    return str(shown)[:_MOST_CELL_CHARACTERS]
