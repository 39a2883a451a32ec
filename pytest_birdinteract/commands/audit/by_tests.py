"""Audits a phase that its tests decide."""

from collections.abc import Callable, Sequence

from pytest_birdinteract.commands.audit.faults import GRADINGS, PhaseAudit
from pytest_birdinteract.databases.interface import TaskDatabase
from pytest_birdinteract.grading.task_tests.grader import uncompilable_test
from pytest_birdinteract.grading.task_tests.running import (
    FailedTest,
    TestRun,
    compile_test,
    try_tests,
    uses_own_top_level_names,
)
from pytest_birdinteract.values.settings import Grading
from pytest_birdinteract.values.task import Phase

_DOING_NOTHING = ("SELECT 1 WHERE 1 = 0",)


def audit_tests(
    audit: PhaseAudit, phase: Phase, database: TaskDatabase, time_limit: Callable[[], float]
) -> None:
    def under_each_grading(submission: Sequence[str]) -> dict[Grading, TestRun]:
        official = try_tests(submission, phase, database, "official", time_limit)
        if official.written.error is not None or not any(map(uses_own_top_level_names, phase.tests)):
            return dict.fromkeys(GRADINGS, official)
        return {
            "official": official,
            "corrected": try_tests(submission, phase, database, "corrected", time_limit),
        }

    if phase.gold:
        _audit_gold(audit, phase, under_each_grading(phase.gold))
    elif not uncompilable_test(phase):
        # With no gold to try, nothing speaks against a phase whose tests compile.
        audit.passable_under.update(GRADINGS)
    if passing := [grading for grading, trial in under_each_grading(_DOING_NOTHING).items() if trial.passed]:
        audit.passable_under.update(passing)
        detail = f"A submission that does nothing passes every test{_only_under(passing)}."
        audit.add("test_passes_when_nothing_done", detail)


def _audit_gold(audit: PhaseAudit, phase: Phase, trials: dict[Grading, TestRun]) -> None:
    if trials["official"].written.error is not None:
        audit.add_failure_to_run(trials["official"].written)
        return
    audit.answer = phase.gold
    failing = [grading for grading, trial in trials.items() if not trial.passed]
    audit.passable_under.update(set(GRADINGS) - set(failing))
    for failed in filter(None, (trial.failed for trial in trials.values())):
        if not isinstance(compile_test(phase.tests[failed.number - 1]), str):
            detail = f"The gold fails test {failed.number}{_only_under(failing)}{_because(failed)}."
            audit.add("gold_fails_own_test", detail, failed.detail)


def _only_under(gradings: Sequence[Grading]) -> str:
    return f" under {gradings[0]} grading" if len(gradings) == 1 else ""


def _because(failed: FailedTest) -> str:
    if failed.limit is not None:
        return ": the test does not finish"
    return ": the test uses a name that it cannot see" if failed.undefined_name else ""
