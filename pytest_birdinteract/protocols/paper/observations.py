"""What the paper's a-Interact shows a model of a query's result, the documentation and a failure."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.task import Database
from pytest_birdinteract.engines.interface import Row, SqlResult
from pytest_birdinteract.episode.documentation import Documentation
from pytest_birdinteract.protocols.paper.helpers import NoTestFunction, Raised
from pytest_birdinteract.protocols.paper.prompt import written_knowledge
from pytest_birdinteract.protocols.paper.sql import error_text, taken_for_timeout

_MOST_WORDS = 500
_MOST_CELL_CHARACTERS = 100
_CUT = "..."
_VISIBLE = ("id", "knowledge", "description", "definition")


@dataclass(frozen=True)
class Observations:
    """The observations of one episode. `say` fills one of the runner's templates."""

    say: Callable[..., str]
    database: Database
    documentation: Documentation

    def result(self, result: SqlResult) -> str:
        if result.timed_out or taken_for_timeout(result.error, self.database.dialect):
            return self.say("sql_timed_out")
        if result.error is not None:
            return self.say("sql_error", error=error_text(result.error, self.database.dialect))
        if result.rows is None:
            return self.say("no_result")
        text = self._rows([tuple(map(_printable, row)) for row in result.rows])
        words = text.split(maxsplit=_MOST_WORDS)
        return " ".join(words[:_MOST_WORDS]) + _CUT if len(words) > _MOST_WORDS else text

    def listing(self, tool: str) -> str:
        """The result of a documentation tool that takes no argument."""
        names = self.documentation.knowledge_names()
        if tool == "get_all_column_meanings":
            meanings = self.documentation.column_meanings()
            return json.dumps({key.lower(): meaning for key, meaning in meanings.items()}, indent=2)
        if tool == "get_all_knowledge_definitions":
            return json.dumps([self._entry(name) for name in names], indent=2)
        return str(names) if tool == "get_all_external_knowledge_names" else self.documentation.schema

    def meaning(self, table: str, column: str) -> str:
        try:
            return str(self.documentation.column_meaning(table, column))
        except KeyError:
            return self.say("no_meaning")

    def knowledge(self, name: str) -> str:
        try:
            return json.dumps(self._entry(name), indent=2)
        except KeyError:
            return self.say("no_knowledge")

    def failure(self, phase: int, verdict: Verdict, raised: Raised | None) -> str:
        return self.say("failed", phase=phase, reason=self._reason(verdict, raised))

    def _reason(self, verdict: Verdict, raised: Raised | None) -> str:
        late = verdict.timed_out or verdict.cause == "test_timed_out"
        if late or taken_for_timeout(verdict.sql_error, self.database.dialect):
            return self.say("timed_out")
        if verdict.sql_error is not None:
            return self.say("did_not_run", error=error_text(verdict.sql_error, self.database.dialect))
        if raised is None:
            return self.say("rows_failed", error=self.say("rows_differ", result=0))
        number, error = raised
        if number is None:
            return self.say("rows_raised", error=error)
        text = self.say("no_test_function", number=number) if isinstance(error, NoTestFunction) else error
        name = "test_failed" if isinstance(error, AssertionError) else "test_raised"
        return self.say("tests_failed") + self.say(name, number=number, error=text)

    def _rows(self, rows: list[Row]) -> str:
        """Neither runner shows the columns' names."""
        if not rows:
            return self.say("no_rows")
        if self.database.dialect == "sqlite":
            return "\n".join(" | ".join(map(_cell, row)) for row in rows)
        return self.say("one_value", value=rows[0][0]) if len(rows) == len(rows[0]) == 1 else str(rows)

    @cached_property
    def _written(self) -> dict[int, dict[str, Any]]:
        return written_knowledge(self.database)

    def _entry(self, name: str) -> dict[str, Any]:
        number = self.documentation.knowledge_entry(name)["id"]
        written = self._written[number]
        return {key: written[key] for key in _VISIBLE if key in written}


def _printable(value: object) -> object:
    # A memoryview prints as its address, which would differ in every run.
    return bytes(value) if isinstance(value, memoryview) else value


def _cell(value: object) -> str:
    text = str(value)
    return text if len(text) <= _MOST_CELL_CHARACTERS else text[: _MOST_CELL_CHARACTERS - len(_CUT)] + _CUT
