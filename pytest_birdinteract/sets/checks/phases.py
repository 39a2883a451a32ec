"""Checks of each phase's gold and tests. Every finding names the place in the set's files."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from pytest_birdinteract.core.settings import Grading
from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.engines.interface import Engine, TaskDatabase
from pytest_birdinteract.engines.survey import Unreadable
from pytest_birdinteract.grading.rows.pipeline import clock_hint
from pytest_birdinteract.grading.runner import SqlRunner
from pytest_birdinteract.grading.state import StateComparer
from pytest_birdinteract.grading.task_tests.running import compile_test
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.gold import cannot_pass
from pytest_birdinteract.sets.checks.misjudged import (
    UNGRADED_ORDER,
    USE_STRICT,
    misjudged_by_text,
    misjudged_strictly,
    misjudged_when_run,
    order_is_not_graded,
)
from pytest_birdinteract.sets.draft import Draft
from pytest_birdinteract.sets.problems import Place
from pytest_birdinteract.sql.tokens import code_tokens


def faults_in_text(task: Task, draft: Draft) -> Iterator[Finding]:
    """What can be told without a database."""
    for number, phase in enumerate(task.phases):
        place = draft.places.get((task.instance_id, number, "gold"))
        if cannot_pass(phase, draft.grading):
            text = "it returns no rows, so no answer can match it. Grade it by tests, as a Management task."
            if draft.written_in_yaml:
                text += " Under `grading: strict`, `category: Management` is enough."
            yield Finding("problem", "gold", text, place)
        elif draft.written_in_yaml and draft.grading is None:
            for alone, where in _each_gold(task, number, draft):
                yield from (_misjudged(reason, where) for reason in misjudged_by_text(alone, draft.dialect))
        if draft.written_in_yaml and order_is_not_graded(phase, draft.dialect):
            yield Finding("warning", "gold", f"it {UNGRADED_ORDER}", place)
        for index, source in enumerate(phase.tests if phase.graded_by_tests else ()):
            if fault := _fault_of_test(source):
                yield Finding("problem", "tests", fault, draft.places[task.instance_id, number, index])


def _each_gold(task: Task, number: int, draft: Draft) -> Iterator[tuple[Phase, Place]]:
    """The phase with each of its golds as the only one, and where that is written."""
    phase = task.phases[number]
    for index, gold in enumerate(phase.golds):
        key = ("also_right", index - 1) if index else ("gold",)
        if gold:  # Otherwise the reader of the file has reported it.
            yield replace(phase, gold=gold, also_right=()), draft.places[task.instance_id, number, *key]


def _misjudged(reason: str, place: Place) -> Finding:
    return Finding("warning", "gold", f"official grading can misjudge this: {reason}. {USE_STRICT}", place)


def _fault_of_test(source: str) -> str | None:
    code = compile_test(source)
    if isinstance(code, str):
        return f"the test does not compile: {code}."
    if "test_case" not in code.co_names:
        return "the test defines no test_case(pred_sqls, sol_sqls, db_name, conn), so any SQL would pass it."
    return None


def faults_when_run(task: Task, draft: Draft, engine: Engine) -> Iterator[Finding]:
    """Runs a YAML task's SQL in order. It stops at the first problem, since later SQL may depend on it."""
    first, *later = task.phases
    with closing(engine.open(task.database)) as database:
        if task.preprocess_sql and (error := database.advance(task.preprocess_sql).error):
            yield does_not_run("it", error, draft.places[task.instance_id, "preprocess_sql"])
            return
        if not first.gold:
            return
        findings = list(_faults_of_golds(task, 0, draft, database))
        yield from findings
        if any(finding.level == "problem" for finding in findings):
            return
        if later or task.clean_up_sql:
            database.advance(first.gold)
        if task.clean_up_sql and (error := database.advance(task.clean_up_sql).error):
            yield does_not_run("it", error, draft.places[task.instance_id, "clean_up_sql"])
        elif later:
            yield from _faults_of_golds(task, 1, draft, database)


def _faults_of_golds(task: Task, number: int, draft: Draft, database: TaskDatabase) -> Iterator[Finding]:
    for phase, place in _each_gold(task, number, draft):
        try:
            finding = _fault_of_gold(phase, database, place, draft.grading)
        except Unreadable as error:
            text = f"strict grading cannot read the tables to see what it changes: {error}"
            finding = Finding("problem", "gold", text, place)
        if finding:
            yield finding
        elif draft.grading is None:
            yield from (_misjudged(reason, place) for reason in misjudged_when_run(phase, database))


def _fault_of_gold(
    phase: Phase, database: TaskDatabase, place: Place, grading: Grading | None
) -> Finding | None:
    if not any(code_tokens(sql, database.dialect) for sql in phase.gold):
        return Finding("problem", "gold", "it is only a comment. Write the SQL.", place)
    if grading == "strict" and phase.category != "Query" and not phase.tests:
        return _fault_of_change(phase, database, place)
    runner = SqlRunner(database)
    is_strict_query = grading == "strict" and phase.category == "Query"
    changes = runner.changes("gold", phase.gold) if is_strict_query else []
    result = runner.alone("gold", phase.gold, every_row=is_strict_query)
    if result.error:
        return does_not_run("the gold", result.error, place)
    if is_strict_query and result.rows and not changes:
        reasons = " Also, ".join(misjudged_strictly(phase, result, runner))
        return Finding("warning", "gold", reasons, place) if reasons else None
    if (result.rows and not changes) or phase.graded_by_tests or cannot_pass(phase, grading):
        return None
    if changes:
        text = f"it changes {changes[0]}, and a Query must change nothing. Add `category: Management`."
        return Finding("problem", "gold", text, place)
    if grading in (None, "official"):
        text = "it returns no rows, which official grading never matches."
    elif result.rows is None:
        return Finding("problem", "gold", "its last statement returns no result to compare.", place)
    else:
        text = "it returns no rows, so any empty result with as many columns passes."
    return Finding("warning", "gold", text + clock_hint(phase.gold, database.dialect), place)


def _fault_of_change(phase: Phase, database: TaskDatabase, place: Place) -> Finding | None:
    """For a gold that strict grading judges by the tables that it leaves."""
    comparer = StateComparer(database, repr)
    state = comparer.after(phase.gold)
    if state.result.error:
        return does_not_run("the gold", state.result.error, place)
    if state.survey.relations_unlike(comparer.start):
        return None
    if changes := state.survey.changes_since(comparer.start):
        text = (
            f"it changes {changes[0]} and no table or view, so any change of that kind passes. Add `tests`."
        )
    elif state.result.rows:
        return None
    else:
        text = "it changes nothing, so doing nothing passes."
    return Finding("warning", "gold", text, place)


def does_not_run(subject: str, error: str, place: Place) -> Finding:
    text = f"{subject} does not run: {error.strip().splitlines()[0].rstrip('.')}."
    return Finding("problem", "tasks", text, place)
