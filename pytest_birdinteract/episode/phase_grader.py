"""How a ruleset has a task's phases graded."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.engines.running import too_long
from pytest_birdinteract.episode.state import TaskState
from pytest_birdinteract.grading.causes import failure_to_run
from pytest_birdinteract.grading.grader import TEST_TIME_IN_SQL_LIMITS, grade
from pytest_birdinteract.grading.gradings import GradingRules


class PhaseGrader:
    """The grader of a task's phases, and the rule for where each starts. A protocol may override both."""

    def carried_over(self, phase: Phase, accepted: Sequence[str]) -> Sequence[str]:
        """The SQL that runs before the next phase, once `accepted` has passed `phase`."""
        return accepted

    def verdict(
        self,
        submission: Sequence[str],
        task: Task,
        number: int,
        state: TaskState,
        grading: GradingRules,
        *,
        test_time_limit: Callable[[], float],
    ) -> Verdict:
        """What `grade` gives, and then the recheck, if the grading has one."""
        if refusal := too_long(submission):
            return failure_to_run(refusal, "")
        verdict = self.grade(
            submission, task, number, state.database, grading, test_time_limit=test_time_limit
        )
        if not (verdict.passed and grading.rechecks):
            return verdict
        # Few runs need the recheck, which is slow to import.
        from pytest_birdinteract.grading.recheck.checking import Checker
        from pytest_birdinteract.grading.recheck.robust import after_recheck

        phase, seconds = task.phases[number - 1], test_time_limit() / TEST_TIME_IN_SQL_LIMITS
        checker = Checker(phase, state.database, seconds, tuple(state.carried_over))
        return after_recheck(verdict, submission, checker)

    def grade(
        self,
        submission: Sequence[str],
        task: Task,
        number: int,
        database: TaskDatabase,
        grading: Grading | GradingRules,
        *,
        test_time_limit: Callable[[], float],
    ) -> Verdict:
        """The verdict on a submission to the phase of that number, counted from 1."""
        return grade(submission, task.phases[number - 1], database, grading, test_time_limit=test_time_limit)
