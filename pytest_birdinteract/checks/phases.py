"""Checks of each phase's gold and tests. Every finding names the place in the set's files."""

from collections.abc import Iterator
from contextlib import closing

from pytest_birdinteract.checks.findings import Finding
from pytest_birdinteract.checks.gold import cannot_pass
from pytest_birdinteract.databases.interface import Engine, SqlResult, TaskDatabase
from pytest_birdinteract.databases.sql_tokens import code_tokens
from pytest_birdinteract.datasets.draft import Draft
from pytest_birdinteract.datasets.problems import Place
from pytest_birdinteract.grading.task_tests.running import compile_test
from pytest_birdinteract.values.task import Phase, Task


def faults_in_text(task: Task, draft: Draft) -> Iterator[Finding]:
    """What can be told without a database."""
    for number, phase in enumerate(task.phases):
        if cannot_pass(phase):
            text = "it returns no rows, so no answer can match it. Grade it by tests, as a Management task."
            yield Finding("problem", "gold", text, draft.places[task.instance_id, number, "gold"])
        for index, source in enumerate(phase.tests if phase.graded_by_tests else ()):
            if fault := _fault_of_test(source):
                yield Finding("problem", "tests", fault, draft.places[task.instance_id, number, index])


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
        if finding := _fault_of_gold(first, database, draft.places[task.instance_id, 0, "gold"]):
            yield finding
            if finding.level == "problem":
                return
        if later or task.clean_up_sql:
            database.advance(first.gold)
        if task.clean_up_sql and (error := database.advance(task.clean_up_sql).error):
            yield does_not_run("it", error, draft.places[task.instance_id, "clean_up_sql"])
        elif later and (
            finding := _fault_of_gold(later[0], database, draft.places[task.instance_id, 1, "gold"])
        ):
            yield finding


def _fault_of_gold(phase: Phase, database: TaskDatabase, place: Place) -> Finding | None:
    if not phase.gold:
        return None  # The reader of the file has reported it.
    if not any(code_tokens(sql, database.dialect) for sql in phase.gold):
        return Finding("problem", "gold", "it is only a comment. Write the SQL.", place)
    result = _run(database, phase.gold)
    if result.error:
        return does_not_run("the gold", result.error, place)
    if not (result.rows or phase.graded_by_tests or cannot_pass(phase)):
        return Finding("warning", "gold", "it returns no rows, which official grading never matches.", place)
    return None


def does_not_run(subject: str, error: str, place: Place) -> Finding:
    text = f"{subject} does not run: {error.strip().splitlines()[0].rstrip('.')}."
    return Finding("problem", "tasks", text, place)


def _run(database: TaskDatabase, sqls: tuple[str, ...]) -> SqlResult:
    if result := database.read(sqls):
        return result
    with database.fresh_copy() as session:
        return session.run(sqls)
