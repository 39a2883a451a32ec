"""Says when a verdict rests on an order of rows that the SQL left to the server.

PostgreSQL reuses a deleted row's place only once no older transaction is open, in any of its databases.
So where an updated row lands depends on other episodes, and no client can rule that out.
"""

from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.core.dialects import DIALECTS
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.grading.rows.pipeline import RowCheck
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.rows.ties import leaves_rows_tied, tie_ranks
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.sql.query import Query

_LUCK = "The order of the rows was luck: {}, so the same SQL may get another verdict in another run."


def luck_in(
    check: RowCheck, submission: Sequence[str], gold: Sequence[str], rules: RowRules, runner: SqlRunner
) -> str | None:
    """A warning, if the server's choice of order may have decided the check. It can cost two queries."""
    dialect, submitted, expected = runner.database.dialect, check.submitted, check.expected
    if DIALECTS[dialect].repeats_row_order:
        return None
    submission, gold = rules.rewrite(submission), rules.rewrite(gold)
    if submission == gold:
        return None
    if not (submitted and submitted.rows and expected and expected.rows):
        return None
    ours, golds = (Query.last_of(sqls[-1], dialect) for sqls in (submission, gold))
    alike = check.passed or (len(submitted.rows), len(submitted.columns)) == _shape(expected)
    if ours.limit is not None and not ours.sort_terms and golds.sort_terms and alike:
        return _LUCK.format("the SQL has a LIMIT and no ORDER BY")
    if not rules.ordered or len(set(map(repr, submitted.rows))) < 2:
        return None
    if not (check.passed or replace(rules, ordered=False).same(expected, submitted)):
        return None
    if not (ours.sort_terms and golds.sort_terms):
        return _LUCK.format(f"the {'gold' if ours.sort_terms else 'SQL'} has no ORDER BY")
    if check.passed:
        tied = _keys(ours) != _keys(golds) and leaves_rows_tied(submission, submitted, runner)
    else:
        forgiving = replace(rules, ties_forgiven=True)
        tied = forgiving.same(expected, submitted, lambda: tie_ranks(gold, expected, runner))
        tied = tied or forgiving.same(submitted, expected, lambda: tie_ranks(submission, submitted, runner))
    return _LUCK.format("an ORDER BY leaves rows tied") if tied else None


def _shape(result: SqlResult) -> tuple[int, int]:
    return len(result.rows or ()), len(result.columns)


def _keys(query: Query) -> list[list[str]]:
    return [[token.key for token in term] for term in query.sort_terms]
