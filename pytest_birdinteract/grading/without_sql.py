"""Grades the answers that are no SQL: a refusal, and rows."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_birdinteract.core.records import WRONG_REFUSAL, Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import OFFICIAL_ROW_LIMIT, SqlResult, TaskDatabase
from pytest_birdinteract.grading.answer_kind import kind_of, with_second_opinion
from pytest_birdinteract.grading.answers.refusal import MISSED
from pytest_birdinteract.grading.causes import failure, gold_detail
from pytest_birdinteract.grading.given_rows import as_result
from pytest_birdinteract.grading.gradings import GradingRules, find_grading
from pytest_birdinteract.grading.rows.verdicts import RowGrader
from pytest_birdinteract.grading.runner import KeptResult, SideName, SqlRunner


def grade_decline(phase: Phase) -> Verdict:
    if kind_of(phase).is_declined:
        return Verdict(True)
    return failure(WRONG_REFUSAL, "The agent declined a request that has an answer.", gold_detail(phase.gold))


def grade_rows(rows: str, phase: Phase, database: TaskDatabase, grading: Grading | GradingRules) -> Verdict:
    """The verdict on SQL that returned these rows, which come from `rows_as_text`."""
    kind, result = kind_of(phase), as_result(rows)
    if kind.is_declined:
        return replace(MISSED, sql_error=result.error)
    if kind.may_write or not kind.compares_rows(None):
        return failure(
            "needs_sql", "This request needs SQL, and the agent gave rows.", gold_detail(phase.gold)
        )
    if find_grading(grading).rechecks:
        explanation = "Robust grading needs SQL to recheck, and the agent gave rows. Grade rows strictly."
        return failure("needs_sql", explanation, gold_detail(phase.gold))
    grader = RowGrader(("",), phase, database, _RowsInPlaceOfSql(result, phase, database))
    verdict = with_second_opinion(grader, find_grading(grading))
    # The only warning is that the server chose the submission's order, which it did not.
    return replace(verdict, warning=None)


class _RowsInPlaceOfSql(SqlRunner):
    """A runner that has the submission's result already."""

    def __init__(self, result: SqlResult, phase: Phase, database: TaskDatabase) -> None:
        super().__init__(database)
        self._result = result
        if result.rows == []:
            # An empty list has no width, so it is as wide as the gold's result.
            self._result = replace(result, columns=self.alone("gold", phase.gold).columns)

    def read_ahead(
        self, written: Sequence[str], rewritten: Sequence[str], gold: Sequence[str], *, every_row: bool
    ) -> None:
        """There is only the gold to run."""

    def _recall(self, side: SideName, sqls: Sequence[str], every_row: bool) -> KeptResult | None:
        if side == "gold":
            return super()._recall(side, sqls, every_row)
        result = self._result
        if not every_row and result.rows and len(result.rows) > OFFICIAL_ROW_LIMIT:
            result = replace(result, rows=result.rows[:OFFICIAL_ROW_LIMIT], cut=True)
        return KeptResult(result, every_row, left_nothing=True)
