"""Grades one submission."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_birdinteract.databases.interface import TaskDatabase
from pytest_birdinteract.grading.rows.grader import RowGrader
from pytest_birdinteract.grading.task_tests.grader import TestGrader
from pytest_birdinteract.values.records import Verdict
from pytest_birdinteract.values.settings import Grading
from pytest_birdinteract.values.task import Phase

# A test may run several SQL strings, each under the SQL time limit.
TEST_TIME_IN_SQL_LIMITS = 2


def grade(
    submission: Sequence[str],
    phase: Phase,
    database: TaskDatabase,
    grading: Grading,
    *,
    test_time_limit: Callable[[], float],
) -> Verdict:
    """The verdict under `grading`, with a note if the other grading would decide the opposite.

    The database's starting state stays as it is. `test_time_limit()` gives the seconds of a test that
    is about to start. Raises `DatabaseError` if the database fails before the verdict is known.
    """
    grader = (
        TestGrader(submission, phase, database, test_time_limit)
        if phase.graded_by_tests
        else RowGrader(submission, phase, database)
    )
    verdict = grader.verdict(grading)
    try:
        disagreement = grader.disagreement(verdict, "corrected" if grading == "official" else "official")
    except Exception:
        # The second opinion is a note, and must not cost the user a verdict that is already known.
        return verdict
    return replace(verdict, disagreement=disagreement)
