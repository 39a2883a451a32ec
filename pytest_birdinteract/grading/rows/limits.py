"""Finds a LIMIT or an OFFSET in the gold that keeps some tied rows and drops others."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.query import Query
from pytest_birdinteract.sql.tokens import statements_in, with_replacements

_MOST_COLUMNS = 255


def limit_cuts_a_tie(gold: Sequence[str], expected: SqlResult, rules: RowRules, runner: SqlRunner) -> bool:
    """Break the ties before each LIMIT in two opposite ways, and see whether the result changes.

    Rules that forgive chance accept any rows of a tie at the outer LIMIT, so that one is left out.
    """
    dialect = runner.database.dialect
    as_sets = replace(rules, ordered=False, duplicates_count=False, columns="exact", empty_can_pass=True)
    for number, sql in enumerate(gold):
        statements = statements_in(sql, dialect)
        for statement in statements:
            outer = Query(sql, statement, dialect)
            gives_result = number == len(gold) - 1 and statement is statements[-1]
            is_forgiven = gives_result and rules.forgives_chance
            for query in filter(_cuts_rows, [*[outer] * (not is_forgiven), *outer.subqueries()]):
                limited = _LimitedQuery(gold[:number], query, gold[number + 1 :], as_sets, runner)
                if limited.cuts_a_tie(
                    len(expected.columns) if gives_result and query is outer else limited.width()
                ):
                    return True
    return False


def _cuts_rows(query: Query) -> bool:
    return query.limit is not None and all(token.key != "ties" for token in query.tokens[query.limit :])


@dataclass(frozen=True)
class _LimitedQuery:
    """A query with a LIMIT, and the gold's strings before and after the one that holds it."""

    before: Sequence[str]
    query: Query
    after: Sequence[str]
    rules: RowRules
    runner: SqlRunner

    def width(self) -> int:
        items = next(self.query.select_lists, [])
        if all(item[-1].text != "*" for item in items):
            return len(items)
        # Only the database knows what a star stands for. It refuses to sort by a column past the last.
        columns = range(1, _MOST_COLUMNS + 1)
        return bisect_left(columns, True, key=lambda column: self._run([column], "ASC").rows is None)

    def cuts_a_tie(self, width: int) -> bool:
        columns = range(1, width + 1)
        if (ascending := self._run(columns, "ASC")).rows is None:
            # Some types, such as json, cannot be sorted. The other columns still tell.
            return any(self._changes([column]) for column in columns)
        return self._differ(ascending, self._run(columns, "DESC")) or self._keeps_the_middle_of_a_tie(columns)

    def _keeps_the_middle_of_a_tie(self, columns: Sequence[int]) -> bool:
        """An OFFSET that keeps the very middle of a tie gives the same rows in both directions.

        It shows when the OFFSET moves: one row earlier in one direction is one row later in the other.
        """
        return (
            self.query.offset is not None
            and int(self.query.offset.text) > 0
            and self._changes(columns, -1)
            and self._changes(columns, +1)
            and not self._differ(self._run(columns, "ASC", -1), self._run(columns, "DESC", +1))
        )

    def _changes(self, columns: Sequence[int], shift: int = 0) -> bool:
        return self._differ(self._run(columns, "ASC", shift), self._run(columns, "DESC", shift))

    def _differ(self, first: SqlResult, second: SqlResult) -> bool:
        both_ran = first.rows is not None and second.rows is not None
        return both_ran and not self.rules.same(first, second)

    def _run(self, columns: Sequence[int], direction: str, shift: int = 0) -> SqlResult:
        """The gold's result with the ties broken by `columns`, and the OFFSET moved by `shift`."""
        query, sql = self.query, self.query.sql
        terms = ", ".join(f"{column} {direction}" for column in columns)
        if query.sort_terms:
            position, opening = query.sort_terms[-1][-1].end, ","
        else:
            position, opening = query.tokens[query.limit or 0].start, " ORDER BY"
        edits = [(position, position, f"{opening} {terms} ")]
        if shift and (offset := query.offset):
            edits.append((offset.start, offset.end, str(int(offset.text) + shift)))
        changed = with_replacements(sql, sorted(edits))
        return self.runner.alone("gold", [*self.before, changed, *self.after], every_row=True)
