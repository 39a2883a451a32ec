"""How a ruleset has a task's phases graded."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.core.records import Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.gradings import GradingRules


class PhaseGrader:
    """The grader of a task's phases, and the rule for where each starts. A protocol may override both."""

    def carried_over(self, phase: Phase, accepted: Sequence[str]) -> Sequence[str]:
        """The SQL that runs before the next phase, once `accepted` has passed `phase`."""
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
