"""Grades one submission."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.engines.survey import Unreadable
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.causes import failure, gold_detail, section
from pytest_birdinteract.grading.gradings import GradingRules, find_grading

# A test may run several SQL strings, each under the SQL time limit.
TEST_TIME_IN_SQL_LIMITS = 2


def grade(
    submission: Sequence[str],
    phase: Phase,
    database: TaskDatabase,
    grading: Grading | GradingRules,
    *,
    test_time_limit: Callable[[], float],
) -> Verdict:
    """The verdict under `grading`, with a note if its second opinion would decide the opposite.

    The database's starting state stays as it is. `test_time_limit()` gives the seconds of a test that
    is about to start. Raises `DatabaseError` if the database fails before the verdict is known.
    """
    try:
        verdict = kind_of(phase).grade(submission, phase, database, find_grading(grading), test_time_limit)
    except Unreadable as error:
        explanation = (
            "The tables could not be read, to see what the SQL changed. If they are large, "
            "raise --birdi-sql-timeout."
        )
        detail = gold_detail(phase.gold, section("The error of reading the tables", str(error)))
        return failure("tables_unreadable", explanation, detail)
    return _blaming_a_broken_gold(verdict, submission, phase)


def _blaming_a_broken_gold(verdict: Verdict, submission: Sequence[str], phase: Phase) -> Verdict:
    """SQL that does not run is the task's fault when it is the gold itself, as the oracle's is."""
    if verdict.sql_error is None or tuple(submission) != phase.gold:
        return verdict
    if verdict.cause == "did_not_run":
        verdict = replace(verdict, cause="gold_does_not_run", explanation="The gold does not run.")
    return replace(verdict, task_at_fault=True)
