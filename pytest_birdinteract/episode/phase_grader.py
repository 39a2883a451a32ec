"""How a ruleset has a task's phases graded."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Task
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.gradings import GradingRules


class PhaseGrader:
    """The grader of a task's phases, and the rule for where phase 2 starts. A protocol may override both."""

    def carried_over(self, task: Task, accepted: Sequence[str]) -> Sequence[str]:
        """The SQL that runs before phase 2, once `accepted` has passed phase 1."""
        return accepted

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
