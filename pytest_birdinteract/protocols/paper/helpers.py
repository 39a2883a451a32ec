"""How each of the paper's runners calls a task's tests, and the globals that it gives them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from io import StringIO
from types import CodeType
from typing import Any, NamedTuple

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import Row, SqlResult, SqlSession
from pytest_birdinteract.grading.rows.rules import official_rules
from pytest_birdinteract.grading.task_tests.helpers import Helpers
from pytest_birdinteract.protocols.paper.sql import error_text

_Outcome = tuple[list[Row] | None, str | bool, bool]


class Raised(NamedTuple):
    """What a test raised. `number` counts from 1, and is None for the comparison of rows."""

    number: int | None
    error: Exception


class NoTestFunction(Exception):
    """The error for a test that leaves nothing to call."""


class _PaperHelpers(Helpers):
    """The helpers for one run of `phase`'s tests. Each failure is added to `raised`."""

    def __init__(
        self,
        session: SqlSession,
        dialect: DialectName,
        submitted_rows: list[Row] | None,
        *,
        unfetched_fails: bool,
        phase: Phase,
        raised: list[Raised],
    ) -> None:
        super().__init__(session, dialect, submitted_rows, unfetched_fails=unfetched_fails)
        self._phase = phase
        self._raised = raised
        self._number = 0
        self._called = False
        self._top_level: dict[str, Any] = {}

    def call_test(self, code: CodeType, arguments: tuple[Any, ...], *, sees_own_names: bool) -> None:
        self._number += 1
        try:
            self._call(code, arguments)
        except Exception as error:
            self._raised.append(Raised(self._number, error))
            raise

    def _call(self, code: CodeType, arguments: tuple[Any, ...]) -> None:
        exec(code, self.as_globals(), self._top_level)
        if not callable(function := self._top_level.get("test_case")):
            raise NoTestFunction("The test defines no test_case.")
        function(*arguments)

    def _on_sqlite(
        self,
        queries: Any,
        db_path: Any,
        conn: Any,
        logger: Any = None,
        section_title: Any = "",
        return_error: bool = False,
    ) -> tuple[Any, ...]:
        result = self._run(queries)
        return (*_flagged(result), result.error or "") if return_error else _flagged(result)

    # Python names the function when a test calls it wrongly, and a-Interact tells the model.
    _on_sqlite.__qualname__ = "execute_queries"


def _flagged(result: SqlResult) -> _Outcome:
    return result.rows, result.error is not None and not result.timed_out, result.timed_out


class UsualHelpers(_PaperHelpers):
    """Our own helpers, for the tests of a YAML set, which were written for no runner."""

    def _call(self, code: CodeType, arguments: tuple[Any, ...]) -> None:
        Helpers.call_test(self, code, arguments, sees_own_names=False)


class ConversationHelpers(_PaperHelpers):
    """The helpers of c-Interact's grader, which calls whatever a test defines that can be called.

    It skips a test whose top level raises, and compares rows if that leaves nothing to call.
    """

    def as_globals(self) -> dict[str, Any]:
        return {
            "execute_queries": self._execute_list,
            "test_case_default": self._compare_rows,
            "pred_query_result": self._submitted_rows,
            "json": json,
            "StringIO": StringIO,
            "redirect_stdout": redirect_stdout,
        }

    def _call(self, code: CodeType, arguments: tuple[Any, ...]) -> None:
        defined: dict[str, Any] = {}
        try:
            exec(code, self.as_globals(), defined)
        except Exception:
            defined = {}
        for function in filter(callable, defined.values()):
            self._called = True
            function(*arguments)
        if self._number == len(self._phase.tests) and not self._called:
            self._compare_rows(
                arguments[0], arguments[1], None, None, {"order": self._phase.conditions.order}
            )

    def _execute_list(
        self, queries: Any, db_name: Any, conn: Any, logger: Any = None, section_title: Any = ""
    ) -> _Outcome:
        """A single string is taken for a list of its characters."""
        return _flagged(self._run(list(queries)))

    def _compare_rows(
        self,
        pred_sqls: Sequence[str],
        sol_sqls: Sequence[str],
        db_name: Any,
        conn: Any,
        conditions: Mapping[str, Any] | None = None,
    ) -> int:
        rewrite = official_rules(ordered=False).rewrite
        if not self._ex_base(rewrite(pred_sqls), rewrite(sol_sqls), db_name, conn, conditions):
            raise AssertionError("The rows differ from the gold's.")
        return 1


class MiniConversationHelpers(_PaperHelpers):
    """The helpers of Mini's c-Interact grader: the usual ones for SQLite, with flags in place of errors."""

    def as_globals(self) -> dict[str, Any]:
        return super().as_globals() | {"execute_queries": self._on_sqlite}

    def _call(self, code: CodeType, arguments: tuple[Any, ...]) -> None:
        self._top_level = {}
        super()._call(code, arguments)


class ReactHelpers(_PaperHelpers):
    """The helpers of both a-Interact graders. The tests of a phase share their top level."""

    def as_globals(self) -> dict[str, Any]:
        execute = self._on_sqlite if self._dialect == "sqlite" else self._execute_past_errors
        return {"execute_queries": execute, "pred_query_result": self._submitted_rows}

    def _execute_past_errors(
        self,
        queries: Any,
        db_name: Any,
        conn: Any = None,
        logger: Any = None,
        section_title: Any = "",
        is_solution: bool = True,
    ) -> _Outcome:
        """Run every query. Return the last rows and, with `is_solution`, the last error."""
        rows, timed_out = None, False
        error: str | bool = False
        for sql in [queries] if isinstance(queries, str) else queries:
            result = self._run([sql])
            if result.error is None:
                rows = result.rows
            elif is_solution and result.timed_out:
                timed_out = True
            elif is_solution:
                error = error_text(result.error, self._dialect)
        return rows, error, timed_out

    _execute_past_errors.__qualname__ = "execute_queries"
