"""Checks of each phase's gold and tests. Every finding names the place in the set's files."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from pytest_birdinteract.core.settings import STRICT_GRADINGS, Grading, Settings
from pytest_birdinteract.core.task import Phase, Task
from pytest_birdinteract.engines.interface import Opener, TaskDatabase
from pytest_birdinteract.engines.survey import Unreadable
from pytest_birdinteract.grading.answer_kind import kind_of
from pytest_birdinteract.grading.grader import TEST_TIME_IN_SQL_LIMITS, grade
from pytest_birdinteract.grading.task_tests.running import compile_test
from pytest_birdinteract.sets.checks.findings import Finding
from pytest_birdinteract.sets.checks.gold import cannot_pass, has_oracle
from pytest_birdinteract.sets.draft import Draft
from pytest_birdinteract.sets.problems import Place
from pytest_birdinteract.sql.tokens import tokenize


def faults_in_text(task: Task, draft: Draft) -> Iterator[Finding]:
    """The faults that show without a database."""
    for number, phase in enumerate(task.phases):
        place = draft.places.get((task.instance_id, number, "gold"))
        if cannot_pass(phase, draft.grading):
            text = "it returns no rows, so no answer can match it. Grade it by tests, as a Management task."
            if draft.grading in STRICT_GRADINGS:
                text = "it returns no rows, so no answer can match it. Add `category: Management`."
            yield Finding("problem", "gold", text, place)
        for index, source in enumerate(phase.tests if kind_of(phase).runs_tests else ()):
            if fault := _fault_of_test(source):
                yield Finding("problem", "tests", fault, draft.places[task.instance_id, number, index])


def _each_gold(task: Task, number: int, draft: Draft) -> Iterator[tuple[Phase, Place]]:
    """The phase with each of its golds as the only one, and where that is written."""
    phase = task.phases[number]
    for index, gold in enumerate(phase.golds):
        key = ("also_right", index - 1) if index else ("gold",)
        if gold:  # Otherwise the reader of the file has reported it.
            yield replace(phase, gold=gold, also_right=()), draft.places[task.instance_id, number, *key]


def _fault_of_test(source: str) -> str | None:
    code = compile_test(source)
    if isinstance(code, str):
        return f"the test does not compile: {code}."
    if "test_case" not in code.co_names:
        return "the test defines no test_case(pred_sqls, sol_sqls, db_name, conn), so any SQL would pass it."
    return None


def faults_when_run(task: Task, draft: Draft, opener: Opener, settings: Settings) -> Iterator[Finding]:
    """Runs a YAML task's SQL in order. It stops at the first problem, since later SQL may depend on it."""
    with closing(opener.open(task.database)) as database:
        if task.preprocess_sql and (error := database.advance(task.preprocess_sql).error):
            yield does_not_run("it", error, draft.places[task.instance_id, "preprocess_sql"])
            return
        for number, phase in enumerate(task.phases):
            if not has_oracle(phase):
                return
            findings = list(_faults_of_golds(task, number, draft, database))
            yield from findings
            if any(finding.level == "problem" for finding in findings):
                return
            yield from _passing_rivals(task, number, draft, database, settings)
            clean_up = task.clean_up_sql if number == 0 else ()
            if clean_up or number + 1 < len(task.phases):
                database.advance(phase.gold)
            if clean_up and (error := database.advance(clean_up).error):
                yield does_not_run("it", error, draft.places[task.instance_id, "clean_up_sql"])
                return


def _faults_of_golds(task: Task, number: int, draft: Draft, database: TaskDatabase) -> Iterator[Finding]:
    for phase, place in _each_gold(task, number, draft):
        try:
            finding = _fault_of_gold(phase, database, place, draft.grading)
        except Unreadable as error:
            text = f"strict grading cannot read the tables to see what it changes: {error}"
            finding = Finding("problem", "gold", text, place)
        if finding:
            yield finding


def _passing_rivals(
    task: Task, number: int, draft: Draft, database: TaskDatabase, settings: Settings
) -> Iterator[Finding]:
    """The rivals that pass, and those that do not run, which prove nothing."""
    phase, grading = task.phases[number], draft.grading or settings.grading
    seconds = settings.sql_timeout * TEST_TIME_IN_SQL_LIMITS
    for index, rival in enumerate(phase.rivals):
        place = draft.places[task.instance_id, number, "rivals", index]
        verdict = grade(rival, phase, database, grading, test_time_limit=lambda: seconds)
        if verdict.passed:
            text = (
                "this rival passes, so an agent that misreads the request would too. Add data that tells "
                "it from the gold or, if it is right, move it to `also_right`."
            )
            yield Finding("problem", "gold", text, place)
        elif verdict.sql_error is not None:
            yield does_not_run("the rival", verdict.sql_error, place)


def _fault_of_gold(
    phase: Phase, database: TaskDatabase, place: Place, grading: Grading | None
) -> Finding | None:
    if not any(
        next(tokenize(sql, database.dialect, without=("space", "comment")), None) for sql in phase.gold
    ):
        return Finding("problem", "gold", "it is only a comment. Write the SQL.", place)
    flaw = kind_of(phase).flaw_of_gold(phase, database, grading)
    if flaw is None:
        return None
    if flaw.level == "does_not_run":
        return does_not_run("the gold", flaw.text, place)
    # `faults_in_text` has already said that such a gold returns no rows.
    return None if cannot_pass(phase, grading) else Finding(flaw.level, "gold", flaw.text, place)


def does_not_run(subject: str, error: str, place: Place) -> Finding:
    text = f"{subject} does not run: {error.strip().splitlines()[0].rstrip('.')}."
    return Finding("problem", "tasks", text, place)
