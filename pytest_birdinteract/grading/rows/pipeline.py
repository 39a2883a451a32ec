"""The pipeline that the gradings share: run as written, rewrite, run both sides, compare.

When the comparison fails, it finds whose fault that is: the task's, or the submission's and in what way.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pytest_birdinteract.core.dialects import DIALECTS, DialectName
from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.engines.interface import SqlResult
from pytest_birdinteract.grading.causes import (
    diff_text,
    failure,
    failure_to_run,
    gold_detail,
    how_it_stopped,
    section,
)
from pytest_birdinteract.grading.comparer.cells import CELL_ERRORS, official_cell, officially_comparable
from pytest_birdinteract.grading.fetching import officially_fetched
from pytest_birdinteract.grading.rows.chance import Mismatch
from pytest_birdinteract.grading.rows.explanations import describe_difference
from pytest_birdinteract.grading.rows.limits import limit_cuts_a_tie
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.rows.ties import tie_ranks
from pytest_birdinteract.grading.runner import SideName, SqlRunner

_INCOMPARABLE = "a value that official grading cannot compare, such as NaN, a numeric array or a huge number"
_CAUSES_OF_OTHER_ROWS = ("row_count", "value_differs", "type_or_rounding")


@dataclass(frozen=True)
class RowCheck:
    """One comparison of a submission's rows with the gold's.

    `written` is the result of the submission as it was written. `submitted` and `expected` come from the
    rewritten SQL, and are None if an earlier step failed.
    """

    passed: bool
    written: SqlResult
    submitted: SqlResult | None = None
    expected: SqlResult | None = None


def check_rows(
    submission: Sequence[str], gold: Sequence[str], rules: RowRules, runner: SqlRunner
) -> RowCheck:
    rewritten_gold = rules.rewrite(gold)
    steps: list[tuple[SideName, Sequence[str]]] = [
        ("submission", submission),
        ("submission", rules.rewrite(submission)),
        ("gold", rewritten_gold),
    ]
    runner.read_ahead(*(sqls for _, sqls in steps), every_row=rules.isolated and rules.every_row)
    results = _each_alone(steps, rules, runner) if rules.isolated else runner.in_turn(steps)
    results = [_fetched(result, rules, runner) for result in results]
    for count, result in enumerate(results, start=1):
        if result.error is not None:
            return RowCheck(False, *results[:count])
    _, submitted, expected = results
    try:
        passed = matches(rewritten_gold, expected, submission, submitted, rules, runner)
    except CELL_ERRORS:
        # Officially, a value that cannot be normalised fails the phase.
        passed = False
    return RowCheck(passed, *results)


def matches(
    gold: Sequence[str],
    expected: SqlResult,
    submission: Sequence[str],
    submitted: SqlResult,
    rules: RowRules,
    runner: SqlRunner,
) -> bool:
    """Whether `submitted` passes for the gold's result. `submission` is blank for rows that no SQL gave."""
    chance = rules.forgives_chance
    if rules.same(expected, submitted, lambda: tie_ranks(gold, expected, runner, noise_ties=chance)):
        return True
    return chance and Mismatch(gold, expected, submission, submitted, rules, runner).is_chance()


def _fetched(result: SqlResult, rules: RowRules, runner: SqlRunner) -> SqlResult:
    return officially_fetched(result, runner.database.dialect) if rules.unfetched_fails else result


def _alone(side: SideName, sqls: Sequence[str], rules: RowRules, runner: SqlRunner) -> SqlResult:
    return _fetched(runner.alone(side, sqls, every_row=rules.every_row), rules, runner)


def _each_alone(
    steps: Sequence[tuple[SideName, Sequence[str]]], rules: RowRules, runner: SqlRunner
) -> list[SqlResult]:
    results = []
    for side, sqls in steps:
        results.append(runner.alone(side, sqls, every_row=rules.every_row))
        if results[-1].error is not None:
            break
    return results


def explain_failure(
    check: RowCheck, submission: Sequence[str], gold: Sequence[str], rules: RowRules, runner: SqlRunner
) -> Verdict:
    if check.submitted is None:
        return failure_to_run(check.written, gold_detail(gold))
    if fault := gold_fault(gold, rules, runner):
        return fault
    if check.expected is None:
        return _failure_of_second_run(check.submitted, submission, gold, rules, runner)
    if check.expected.error is not None or not (check.expected.rows or rules.empty_can_pass):
        return failure(
            "broke_the_gold",
            "The gold works alone, but not after the submission, which ran before it on the same connection.",
            gold_detail(gold, section("Its error", check.expected.error)),
        )
    if check.submitted.rows is None:
        return failure("no_result", "The last statement returns no result to compare.", gold_detail(gold))
    for result in (check.submitted, check.expected):
        if column := _incomparable_column(result, rules):
            return failure("not_comparable", f"Column {column} holds {_INCOMPARABLE}.", gold_detail(gold))
    found = rules.difference(check.expected, check.submitted)
    expected, submitted = found.expected, found.submitted
    cause, explanation = describe_difference(found, rules)
    if not expected.rows:
        explanation += clock_hint(gold, runner.database.dialect)
    elif cause in _CAUSES_OF_OTHER_ROWS and submitted.rows:
        explanation += _limit_hint(gold, expected, rules, runner)
    diff = section("Rows (- expected, + submitted)", diff_text(found))
    return failure(cause, explanation, gold_detail(gold, diff))


def clock_hint(gold: Sequence[str], dialect: DialectName) -> str:
    """For a gold that returns no rows. It starts with a space, unless it is empty."""
    if not any(DIALECTS[dialect].reads_clock(sql) for sql in gold):
        return ""
    return " The gold reads the clock: try --birdi-clock=YYYY-MM-DD, with a day that the data covers."


def _limit_hint(gold: Sequence[str], expected: SqlResult, rules: RowRules, runner: SqlRunner) -> str:
    # The rows beyond the LIMIT may hold a value that official grading cannot compare.
    with suppress(*CELL_ERRORS):
        if limit_cuts_a_tie(rules.rewrite(gold), expected, rules, runner):
            return " The gold's LIMIT cuts a tie, so other rows may be just as right."
    return ""


def gold_fault(gold: Sequence[str], rules: RowRules, runner: SqlRunner) -> Verdict | None:
    """The verdict on every submission, if the gold is such that no answer can match it."""
    expected = _alone("gold", rules.rewrite(gold), rules, runner)
    detail = gold_detail(gold, section("Its error", expected.error))
    if expected.error is not None:
        if _alone("gold", gold, rules, runner).error is not None:
            return failure("gold_does_not_run", f"The gold {how_it_stopped(expected)}.", detail)
        explanation = f"The gold {how_it_stopped(expected)} once the grader has rewritten it."
        return failure("gold_breaks_when_rewritten", explanation, detail)
    if expected.rows is None:
        return failure("gold_returns_nothing", "The gold returns no result to compare.", detail)
    if not (expected.rows or rules.empty_can_pass):
        explanation = "The gold returns no rows, and official grading fails every empty result."
        return failure(
            "gold_returns_nothing", explanation + clock_hint(gold, runner.database.dialect), detail
        )
    if column := _incomparable_column(expected, rules):
        return failure("gold_not_comparable", f"Column {column} of the gold holds {_INCOMPARABLE}.", detail)
    return None


def _failure_of_second_run(
    submitted: SqlResult, submission: Sequence[str], gold: Sequence[str], rules: RowRules, runner: SqlRunner
) -> Verdict:
    detail = gold_detail(gold, section("The error of the rewritten submission", submitted.error))
    if _alone("submission", rules.rewrite(submission), rules, runner).error is None:
        explanation = "The SQL runs once, but official grading runs it again on the same connection."
        return failure("cannot_run_twice", explanation, detail)
    explanation = (
        f"The SQL runs as written, but {how_it_stopped(submitted)} once the grader has rewritten it."
    )
    return failure("breaks_when_rewritten", explanation, detail)


def _incomparable_column(result: SqlResult, rules: RowRules) -> int | None:
    if rules.cell is official_cell:
        for number, column in enumerate(zip(*result.rows or (), strict=True), start=1):
            if not all(
                value is None or isinstance(value, str | int) or officially_comparable(value)
                for value in column
            ):
                return number
    return None
