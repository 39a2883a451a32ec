"""Says when a verdict of tests rests on an order of rows that the SQL left to the server.

The tests run again and get those rows in another order, which the server was just as free to choose.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.engines.interface import Row, SqlResult, SqlSession
from pytest_birdinteract.engines.running import not_blank
from pytest_birdinteract.sql.query import Query

LUCK = (
    "The order of the rows was luck: the tests read rows that no ORDER BY sorts, and decide otherwise on "
    "another order, so the same SQL may get another verdict in another run."
)

Order = Callable[[list[Row]], list[Row]]


def other_orders(*, passed: bool) -> Sequence[Order]:
    """The order that a failed test wanted is most often the sorted one."""
    return (_reversed,) if passed else (_sorted, _reversed)


class ReorderingSession:
    """A `SqlSession` that gives unsorted rows in `order`, if there is one, and notes that it met some."""

    def __init__(self, session: SqlSession, dialect: DialectName, order: Order | None) -> None:
        self.met_unsorted = False
        self._session = session
        self._dialect = dialect
        self._order = order

    @property
    def connection(self) -> Any:
        return self._session.connection

    def run(self, sqls: Sequence[str], *, every_row: bool = False) -> SqlResult:
        result = self._session.run(sqls, every_row=every_row)
        rows = result.rows or []
        if DIALECTS[self._dialect].repeats_row_order or all(repr(row) == repr(rows[0]) for row in rows[1:]):
            return result
        if Query.last_of(not_blank(sqls)[-1], self._dialect).sort_terms:
            return result
        self.met_unsorted = True
        return replace(result, rows=self._order(rows)) if self._order else result

    def raise_if_fault(self, error: BaseException) -> None:
        self._session.raise_if_fault(error)


def _reversed(rows: list[Row]) -> list[Row]:
    return rows[::-1]


def _sorted(rows: list[Row]) -> list[Row]:
    try:
        return sorted(rows, key=lambda row: [(cell is None, cell) for cell in row])
    except (TypeError, ArithmeticError):
        return sorted(rows, key=repr)
