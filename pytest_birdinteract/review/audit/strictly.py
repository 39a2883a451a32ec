"""Audits one phase that has no tests under strict grading, where none of the official accidents apply."""

from collections.abc import Callable

from pytest_birdinteract.core.task import Phase
from pytest_birdinteract.engines.interface import TaskDatabase
from pytest_birdinteract.grading.causes import section
from pytest_birdinteract.grading.grader import grade
from pytest_birdinteract.grading.gradings import rules_for
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.review.audit.phases import DOING_NOTHING, PhaseAudit, audit_open_choices


def audit_strictly(
    audit: PhaseAudit, phase: Phase, database: TaskDatabase, time_limit: Callable[[], float]
) -> None:
    runner = SqlRunner(database)
    written = runner.alone("gold", phase.gold, every_row=True)
    if written.error is not None:
        audit.add_failure_to_run(written)
        return
    audit.answer = phase.gold
    verdict = grade(phase.gold, phase, database, "strict", test_time_limit=time_limit)
    if verdict.cause == "changed_the_database":
        detail = "The gold of a Query changes the database. If that is meant, add `category: Management`."
        audit.add("gold_changes_database", detail, section("Its verdict", verdict.explanation))
    elif verdict.task_at_fault:
        audit.add(str(verdict.cause), verdict.explanation, verdict.gold_detail)
    elif not verdict.passed:
        detail = f"Submitted to its own task, the gold fails under strict grading. {verdict.explanation}"
        audit.add("gold_fails_against_itself", detail, verdict.gold_detail)
    if not verdict.passed:
        return
    audit.passable_under.add("strict")
    if phase.category != "Query":
        if grade(DOING_NOTHING, phase, database, "strict", test_time_limit=time_limit).passed:
            audit.add("gold_changes_nothing", "The gold changes nothing, so doing nothing passes.")
    elif written.rows:
        audit_open_choices(audit, phase.gold, written, rules_for("strict", phase, database), runner)
    else:
        audit.add("gold_returns_nothing", "The gold returns no rows, so any empty result as wide passes.")
