"""Keeps data that changes during a run from failing a right answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from pytest_birdinteract.core.errors import DatabaseError
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import SqlResult, TaskDatabase
from pytest_birdinteract.engines.registry import engine_of
from pytest_birdinteract.grading.comparer.cells import CELL_ERRORS
from pytest_birdinteract.grading.gradings import GradingRules, rules_for
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.rows.ties import tie_ranks
from pytest_birdinteract.grading.runner import SqlRunner

Golds = Sequence[tuple[Sequence[str], RowRules]]


class EarlierResults:
    """The golds' results, on data from before that which an answer rests on. `results` may wait for them."""

    def __init__(self, golds: Golds, results: Callable[[], list[SqlResult]], database: TaskDatabase) -> None:
        self._golds, self._results, self._database = golds, results, database

    def confirmed(self, verdict: Verdict) -> Verdict:
        """The verdict. After a mismatch the golds run again, and one that moved is an error."""
        mismatched = not verdict.passed and verdict.sql_error is None
        if mismatched and any(
            _has_moved(*gold, before, SqlRunner(self._database))
            for gold, before in zip(self._golds, self._results(), strict=True)
        ):
            raise DatabaseError(
                "The gold gave other rows when it ran again, so the submission cannot be judged. The data "
                "changed meanwhile, or the gold rests on the clock or on chance."
            )
        return verdict


def on_steady_data(
    decide: Callable[[], Verdict],
    golds: Callable[[], Golds],
    runner: SqlRunner,
) -> Verdict:
    """The verdict of `decide`, on one snapshot if the engine has them.

    If it has none, the gold runs before the submission, and again after a mismatch. Two runs that both came
    later could agree, though the data changed just after the submission. A gold that moved is an error.
    """
    with engine_of(runner.database).holding_still(runner.database) as still:
        if still:
            return decide()
        before = _results(asked := golds(), runner)
        return EarlierResults(asked, lambda: before, runner.database).confirmed(decide())


def results_at_opening(phase: Phase, database: TaskDatabase, grading: GradingRules) -> EarlierResults | None:
    """For an answer given as rows, which may be read at any time in the phase. None if no gold can move."""
    if not (phase.gold and engine_of(database).reads_in_place):
        return None
    golds = [(gold, rules_for(grading, replace(phase, gold=gold), database)) for gold in phase.golds]
    results = engine_of(database).as_of_now(database, lambda as_it_was: _results(golds, SqlRunner(as_it_was)))
    return EarlierResults(golds, results, database)


def _results(golds: Golds, runner: SqlRunner) -> list[SqlResult]:
    return [_result(gold, rules, runner) for gold, rules in golds]


def _result(gold: Sequence[str], rules: RowRules, runner: SqlRunner) -> SqlResult:
    return runner.alone("gold", rules.rewrite(gold), every_row=rules.every_row)


def _has_moved(gold: Sequence[str], rules: RowRules, before: SqlResult, runner: SqlRunner) -> bool:
    if before.error is None and (after := _result(gold, rules, runner)) != before:
        lenient = replace(rules, ties_forgiven=True, empty_can_pass=True)
        with suppress(*CELL_ERRORS):
            return not lenient.same(after, before, lambda: tie_ranks(rules.rewrite(gold), after, runner))
    return False
