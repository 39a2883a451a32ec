"""The graders of the paper's runners: which phases tests decide, and where phase 2 starts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pytest_birdinteract.core.records import Disagreement, Verdict
from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.episode.phase_grader import PhaseGrader
from pytest_birdinteract.grading.comparer.cells import CELL_ERRORS
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.gradings import GRADINGS, GradingRules, rules_for
from pytest_birdinteract.grading.rows.pipeline import check_rows
from pytest_birdinteract.grading.rows.rules import RowRules
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.grading.task_tests.helpers import Helpers
from pytest_birdinteract.grading.task_tests.running import FILE_NAME, compile_test
from pytest_birdinteract.protocols.paper.helpers import (
    ConversationHelpers,
    MiniConversationHelpers,
    Raised,
    ReactHelpers,
    UsualHelpers,
)
from pytest_birdinteract.protocols.paper.sql import as_the_runners_use
from pytest_birdinteract.sql.rewrites import without_distinct

_OFFICIAL = GRADINGS["official"]
_RUNNERS_RULE = Disagreement(
    "paper_runner", "The paper's runner has a rule of its own for this phase's tests, conditions or SQL."
)
_ODD_RESULTS = ("no_result", "not_comparable", "broke_the_gold")
_ALWAYS_PASSES = "def test_case(*arguments):\n    pass\n"
# Like the test that the runner writes for a task with none, it needs a helper that the runner lacks.
_NEEDS_EX_BASE = "def test_case(*arguments):\n    assert ex_base(*arguments)\n"


class _PaperGrader(PhaseGrader):
    """What the runners' graders share. They stand in for official grading, and for no other.

    `raised` is what failed the last submission, if that was an exception. It may hold gold.
    """

    helpers: Callable[..., Helpers]
    rules = _OFFICIAL
    raised: Raised | None = None

    def as_graded(self, task: Task, number: int) -> Phase:
        """The phase with the category, tests and conditions by which the runner grades it."""
        raise NotImplementedError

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
        usual = partial(super().grade, submission, task, number, test_time_limit=test_time_limit)
        self.raised = None
        if grading not in ("official", _OFFICIAL):
            return usual(database, grading)
        raised: list[Raised] = []
        if task.written_in_yaml and (phase := task.phases[number - 1]).expects == "tests":
            verdict = usual(
                database, replace(_OFFICIAL, helpers=partial(UsualHelpers, phase=phase, raised=raised))
            )
            self.raised = None if verdict.passed else next(iter(raised), None)
            return verdict
        phase, as_used = self.as_graded(task, number), as_the_runners_use(database)
        if self.rules is _OFFICIAL and phase == task.phases[number - 1] and phase.expects != "tests":
            return usual(as_used, grading)
        helpers = partial(self.helpers, phase=phase, raised=raised)
        rules = replace(self.rules, helpers=helpers, second_opinion=None)
        verdict = grade(submission, phase, as_used, rules, test_time_limit=test_time_limit)
        if verdict.timed_out or verdict.cause == "test_timed_out":
            return verdict
        self.raised = next(iter(raised), None) if not verdict.passed else None
        # The second opinion is a note, and must not cost the user a verdict that is already known.
        with suppress(Exception):
            verdict = replace(verdict, disagreement=_disagreement(verdict, usual(database, grading)))
        return verdict


def _disagreement(verdict: Verdict, usual: Verdict) -> Disagreement | None:
    """Whether corrected grading decides otherwise. `usual` is the ADK's verdict, which has that note."""
    if verdict.passed == usual.passed:
        return usual.disagreement
    return None if usual.disagreement else _RUNNERS_RULE


class ConversationGrader(_PaperGrader):
    """The grader of c-Interact and single-turn runs. It knows a Management task by the `_M_` in its id."""

    helpers = ConversationHelpers

    def carried_over(self, phase: Phase, accepted: Sequence[str]) -> Sequence[str]:
        return phase.gold

    def as_graded(self, task: Task, number: int) -> Phase:
        phase = replace(task.phases[number - 1], conditions=task.phases[0].conditions)
        if "_M_" not in task.instance_id:
            return replace(phase, category="Query")
        given = phase.tests or (_NEEDS_EX_BASE,) * (number == 1)
        tests = tuple(test for test in given if not isinstance(compile_test(test), str))
        return replace(phase, category="Management" if tests else "Query", tests=tests)


def _mini_rows(phase: Phase, database: TaskDatabase) -> RowRules:
    return RowRules(ordered=False, rewrites=() if phase.conditions.distinct else (without_distinct,))


class MiniConversationGrader(_PaperGrader):
    """The grader of Mini's c-Interact. Tests decide whenever there are any, and else a set of rows does."""

    helpers = MiniConversationHelpers
    rules = replace(_OFFICIAL, row_rules=_mini_rows)

    def carried_over(self, phase: Phase, accepted: Sequence[str]) -> Sequence[str]:
        return phase.gold

    def as_graded(self, task: Task, number: int) -> Phase:
        phase = task.phases[number - 1]
        return replace(phase, category="Management" if phase.tests else "Query")


class ReactGrader(_PaperGrader):
    """The grader of both a-Interact runners. A Management phase with no tests passes if its SQL runs."""

    helpers = ReactHelpers

    def carried_over(self, phase: Phase, accepted: Sequence[str]) -> Sequence[str]:
        return accepted if phase.category == "Management" else ()

    def as_graded(self, task: Task, number: int) -> Phase:
        phase = task.phases[number - 1]
        return phase if phase.category == "Query" else replace(phase, tests=phase.tests or (_ALWAYS_PASSES,))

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
        verdict = super().grade(submission, task, number, database, grading, test_time_limit=test_time_limit)
        phase = task.phases[number - 1]
        if phase.category == "Query" and (verdict.task_at_fault or verdict.cause in _ODD_RESULTS):
            self.raised = _raised_by_rows(submission, phase, as_the_runners_use(database))
        elif verdict.cause == "test_broken" and self.raised is None:
            self.raised = _raised_by_compiling(phase.tests)
        return verdict


def _raised_by_compiling(tests: Sequence[str]) -> Raised | None:
    for number, error in enumerate(map(compile_test, tests), start=1):
        if isinstance(error, str):
            return Raised(number, SyntaxError(error.partition(": ")[2].replace(FILE_NAME, "<string>")))
    return None


def _raised_by_rows(submission: Sequence[str], phase: Phase, database: TaskDatabase) -> Raised | None:
    """What the runner's comparison raises where it cannot normalise a result, which the model is told."""
    rules = rules_for(_OFFICIAL, phase, database)
    check = check_rows(submission, phase.gold, rules, SqlRunner(database))
    if check.submitted is None or check.expected is None or check.expected.error is not None:
        return None
    for rows in (check.submitted.rows, check.expected.rows):
        if rows is None:
            return Raised(None, TypeError("'NoneType' object is not iterable"))
        try:
            rules.normalise(rows)
        except CELL_ERRORS as error:
            return Raised(None, error)
    return None
