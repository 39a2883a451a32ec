"""The globals that a task's test is written against. They compare officially under every grading."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from types import CodeType
from typing import Any

from pytest_birdinteract.core.dialects import DialectName
from pytest_birdinteract.core.errors import HarnessError
from pytest_birdinteract.core.threads import OutOfTime
from pytest_birdinteract.engines.interface import Row, SqlResult, SqlSession
from pytest_birdinteract.engines.running import not_blank
from pytest_birdinteract.grading.fetching import UNFETCHED, officially_fetched
from pytest_birdinteract.grading.rows.rules import official_rules
from pytest_birdinteract.sql.rewrites import without_comments, without_distinct, without_round


class Helpers:
    """The functions that a task's test can call, bound to one connection.

    `outage` keeps a failure of the database, which the test may have swallowed.

    Once `stopped` is set, a test that is still running can run no more SQL. `met_unfetched` says that some
    string fell under the rule of `fetching.py`, which `unfetched_fails` applies.
    """

    def __init__(
        self,
        session: SqlSession,
        dialect: DialectName,
        submitted_rows: list[Row] | None,
        *,
        unfetched_fails: bool,
    ) -> None:
        self.outage: HarnessError | None = None
        self.stopped = False
        self.met_unfetched = False
        self._unfetched_fails = unfetched_fails
        self._session = session
        self._dialect = dialect
        self._submitted_rows = submitted_rows

    def call_test(self, code: CodeType, arguments: tuple[Any, ...], *, sees_own_names: bool) -> None:
        """Run one test, which fails by raising."""
        names = self.as_globals()
        # Officially the top level has a scope of its own, which the test's functions cannot see.
        top_level = names if sees_own_names else {}
        exec(code, names, top_level)
        if "test_case" in top_level:
            top_level["test_case"](*arguments)

    def as_globals(self) -> dict[str, Any]:
        names: dict[str, Any] = {
            "execute_queries": self._execute_queries,
            "ex_base": self._ex_base,
            "remove_comments": _for_lists(without_comments),
            "remove_distinct": _for_lists(without_distinct),
            "remove_round": _for_lists(without_round),
            "pred_query_result": self._submitted_rows,
        }
        if self._dialect == "sqlite":
            names |= {
                "date": date,
                "preprocess_results": _preprocess_results,
                "check_sql_function_usage": _check_sql_function_usage,
                "perform_query_on_sqlite_databases": self._perform_query,
            }
        return names

    def _execute_queries(
        self, queries: Any, db_name: Any, conn: Any = None
    ) -> tuple[list[Row] | None, str | None, bool]:
        result = self._run(queries)
        return (None, None, True) if result.timed_out else (result.rows, result.error, False)

    def _ex_base(
        self,
        pred_sqls: Any,
        sol_sqls: Any,
        db_name: Any,
        conn: Any,
        conditions: Mapping[str, Any] | None = None,
    ) -> int:
        rules = official_rules(ordered=bool(conditions and conditions.get("order")))
        submitted, expected = self._run(pred_sqls), self._run(sol_sqls)
        return int(submitted.error is None and expected.error is None and rules.same(expected, submitted))

    def _perform_query(self, sql: Any, db_name: Any, conn: Any = None) -> tuple[list[Row] | None, Any]:
        result = self._run(sql)
        if result.error is not None:
            raise sqlite3.OperationalError(result.error)
        return result.rows, self._session.connection

    def _run(self, queries: Any) -> SqlResult:
        if self.stopped:
            raise OutOfTime
        try:
            return self._run_in_turn([queries] if isinstance(queries, str) else list(queries or ()))
        except HarnessError as error:
            self.outage = error
            raise
        except Exception as error:
            # The test passed something that is not SQL, and `execute_queries` never raises.
            return SqlResult(error=str(error))

    def _run_in_turn(self, sqls: list[str]) -> SqlResult:
        """One string at a time, since none may run after one whose rows could not be fetched."""
        result = SqlResult()
        for sql in not_blank(sqls):
            result = self._session.run([sql])
            if officially_fetched(result, self._dialect) is UNFETCHED:
                self.met_unfetched = True
                result = UNFETCHED if self._unfetched_fails else result
            if result.error is not None:
                break
        return result


def _for_lists(rewrite: Callable[[str], str]) -> Callable[[Sequence[str]], list[str]]:
    return lambda sql_list: [rewrite(sql) for sql in sql_list]


def _preprocess_results(rows: Sequence[Row] | None) -> list[Row]:
    return official_rules(ordered=False).normalise(rows or ())


def _check_sql_function_usage(sqls: Sequence[str], keywords: Sequence[str]) -> int:
    text = " ".join(sqls).lower()
    return int(all(keyword.lower() in text for keyword in keywords))
